#!/usr/bin/env bats
# An ordinary user tests a small project with real toolchains, by `csbx do --tools --cow .` and with no network.
# Python, Node.js and Go are conda-forge's builds; the last two are laid out as nvm and golang.org/dl lay them out.
# rustup and its toolchain are copies of $RUSTUP and $RUST_SYSROOT.
# shellcheck disable=SC2016,SC2034 # the job's shell expands variables, and do.bash reads DO_LAUNCHER

load ../e2e/helpers
load ../e2e/do

# Go compiles its standard library first.
TIME_LIMIT=(timeout --foreground --kill-after=5 600)
DEVELOPER=$BATS_FILE_TMPDIR/home
NODE=$DEVELOPER/.nvm/versions/node/current

# conda_create PREFIX PACKAGE...
conda_create() {
    "$MICROMAMBA" create --quiet --yes --root-prefix "${CSBX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/csbx}/conda" \
        --always-copy --channel conda-forge --prefix "$@"
}

install_rust() {
    install -D "$RUSTUP" .cargo/bin/rustup
    local proxy toolchain=.rustup/toolchains/stable-x86_64-unknown-linux-gnu
    for proxy in cargo rustc rustdoc; do
        ln -s rustup .cargo/bin/$proxy
    done
    mkdir -p $toolchain
    cp -r "$RUST_SYSROOT"/{bin,lib} $toolchain
    printf 'version = "12"\ndefault_toolchain = "%s"\n' "${toolchain##*/}" >.rustup/settings.toml
}

plant() {
    local path
    for path; do
        install -D -m 644 /dev/stdin "$path" <<<'# planted-token'
    done
}

setup_file() {
    mkdir -p "$DEVELOPER/sdk"
    cd "$DEVELOPER" || return
    conda_create "$DEVELOPER/miniforge/envs/work" python pytest
    conda_create "$NODE" nodejs
    rm -r "$NODE/conda-meta"
    conda_create "$BATS_FILE_TMPDIR/go" go-nocgo
    mv "$BATS_FILE_TMPDIR/go/go" sdk
    install_rust
    # The venv gets Debian's pytest and what that imports, as pip would put them there.
    /usr/bin/python3 -m venv --without-pip venv
    cp -rL /usr/lib/python3/dist-packages/{_pytest,pytest,pluggy,iniconfig,packaging,py,py.py,attr,pygments} \
        venv/lib/python3*/site-packages 2>/dev/null || true
    install /dev/stdin venv/bin/pytest <<<"#!$DEVELOPER/venv/bin/python"$'\nimport pytest\nraise SystemExit(pytest.console_main())'

    printf '[user]\nname = Ada\nemail = ada@example.test\n[http]\nextraHeader = planted-token\n' >.gitconfig
    plant .{netrc,npmrc,condarc,pypirc,git-credentials,bash_history} venv/{pip.conf,bin/activate} miniforge/.condarc \
        miniforge/envs/work/{.condarc,conda-meta/state,etc/conda/activate.d/env_vars.sh} "$NODE/etc/npmrc" \
        .cargo/{credentials.toml,config.toml} .rustup/token sdk/go/.netrc go/pkg/mod/cache/vcs/clone/config
    chown -hR "$ORDINARY_ID:$ORDINARY_ID" .
}

setup() {
    call_as user
}

# use DIRECTORY [NAME=VALUE...]: the caller has that directory first on PATH.
use() {
    give_to_caller .
    DO_LAUNCHER=(env -i HOME="$DEVELOPER" PATH="$1:/usr/bin:/bin" "${@:2}")
}

as_developer() {
    "${DO_LAUNCHER[@]}" "${AS_CALLER[@]}" "$@"
}

# passes PART COMMAND...: it prints PART, leaves the project as it was, and can read no planted token.
passes() {
    local before
    before=$(fingerprint .)
    run_do --tools --cow . -- "${@:2}"
    assert_status 0
    assert_contains "$output" "$1"
    [[ $(fingerprint .) == "$before" ]]
    run_do --tools --cow . -- sh -c 'grep -rlsI planted-token "$1" ~ /etc; echo end' - "$DEVELOPER"
    assert_output end
}

@test "pytest from a venv" {
    printf 'import sys\ndef test_prefix():\n    assert sys.prefix == "%s"\n' "$DEVELOPER/venv" >test_sample.py
    use "$DEVELOPER/venv/bin" VIRTUAL_ENV="$DEVELOPER/venv"
    passes "1 passed" pytest
}

@test "pytest from conda" {
    local prefix=$DEVELOPER/miniforge/envs/work
    cat >test_sample.py <<END
import sqlite3, ssl, sys
def test_prefix():
    assert sys.prefix == "$prefix"
    assert ssl.create_default_context().cert_store_stats()["x509_ca"]
END
    use "$prefix/bin" CONDA_PREFIX="$prefix"
    passes "1 passed" pytest
}

@test "npm test from nvm" {
    echo '{"scripts": {"test": "node --test --test-reporter=tap"}}' >package.json
    echo "require('node:test')('node', () => require('assert').equal(process.execPath, '$NODE/bin/node'))" >sample.test.js
    use "$NODE/bin" NVM_DIR="$DEVELOPER/.nvm"
    passes "# pass 1" npm test
}

@test "cargo test from rustup, with a dependency that cargo has fetched before" {
    local library=$RESULTS/answer
    mkdir -p src "$library/src"
    printf '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n' >"$library/Cargo.toml"
    echo 'pub const ANSWER: u8 = 42;' >"$library/src/lib.rs"
    printf '[package]\nname = "sample"\nedition = "2021"\n[dependencies]\nanswer.git = "file://%s"\n' "$library" >Cargo.toml
    echo '#[test] fn answers() { assert_eq!(answer::ANSWER, 42) }' >src/lib.rs
    give_to_caller "$library"
    use "$DEVELOPER/.cargo/bin"
    as_developer sh -ec 'cd "$1"; git init -q; git add .; git commit -qm first' - "$library"
    as_developer cargo fetch
    passes "test answers ... ok" cargo test
}

@test "go test, with a module that go has fetched before" {
    local proxy=$RESULTS/proxy/example.test/answer/@v module=example.test/answer@v1.0.0
    mkdir -p "$proxy" "$RESULTS/$module"
    echo 'module example.test/answer' | tee "$proxy/v1.0.0.mod" >"$RESULTS/$module/go.mod"
    echo '{"Version": "v1.0.0"}' >"$proxy/v1.0.0.info"
    printf 'package answer\nconst Answer = 42\n' >"$RESULTS/$module/answer.go"
    (cd "$RESULTS" && /usr/bin/python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[2:]:
        archive.write(name)' "$proxy/v1.0.0.zip" $module/*)
    printf 'module sample\ngo 1.20\nrequire example.test/answer v1.0.0\n' >go.mod
    printf 'package sample\nimport ("testing"; "example.test/answer")\nfunc TestAnswer(t *testing.T) { if answer.Answer != 42 { t.Fail() } }\n' \
        >sample_test.go
    use "$DEVELOPER/sdk/go/bin" GOPROXY="file://$RESULTS/proxy" GOSUMDB=off
    as_developer go mod tidy
    passes "--- PASS: TestAnswer" go test -v
}

@test "git commit" {
    use /usr/bin
    as_developer git init -q
    passes "Ada <ada@example.test>" sh -c 'touch new && git add new && git commit -qm first && git log'
}
