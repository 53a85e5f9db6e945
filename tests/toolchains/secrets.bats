#!/usr/bin/env bats
# Real clients trust the proxy with no step by the user, and get a secret to its host: Debian's in an image and
# in the default root, and conda-forge's Python and rustup's cargo under --tools.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load ../e2e/helpers
load ../e2e/do
load ../e2e/internet
load ../e2e/secrets

TIME_LIMIT=(timeout --foreground --kill-after=5 600)
export URL=https://$API/private

setup() {
    api_start
    call_as user
    SECRET+=(--env URL)
}

teardown() {
    api_stop
}

# in_image SCRIPT: as root, since the tests' cache may be closed to other users.
in_image() {
    call_as root
    run_shell "cd /tmp; $1" "${SECRET[@]}" --rootfs "$("$REPOSITORY/rootfs-tools/debian-rootfs")"
}

JAVA='cat >Get.java <<END
import java.net.http.*;
class Get { public static void main(String[] arguments) throws Exception {
    var request = HttpRequest.newBuilder(java.net.URI.create("$URL/hello")).header("Authorization", "$TOKEN").build();
    System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
} }
END
java Get.java'

@test "Java, in an image and in the default root" {
    run_shell "$JAVA" "${SECRET[@]}"
    assert_output hello
    in_image "$JAVA"
    assert_output hello
}

@test "Node and npm, in an image" {
    mkdir -p "$WEB_ROOT/npm"
    echo '{"name": "answer", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"version": "1.2.3"}}}' \
        >"$WEB_ROOT/npm/answer"
    in_image 'node -e "fetch(\"$URL/hello\", {headers: {authorization: \"$TOKEN\"}}).then(r => r.text()).then(console.log)"
        npm view --no-update-notifier --registry "$URL/npm/" "--${URL#https:}/npm/:_authToken=$TOKEN" answer version'
    assert_output hello "" 1.2.3
}

@test "Go, in an image" {
    mkdir -p "$WEB_ROOT/go/example.test/answer/@v"
    echo v1.2.3 >"$WEB_ROOT/go/example.test/answer/@v/list"
    echo '{"Version": "v1.2.3"}' >"$WEB_ROOT/go/example.test/answer/@v/v1.2.3.info"
    echo 'module example.test/answer' >"$WEB_ROOT/go/example.test/answer/@v/v1.2.3.mod"
    in_image 'GOSUMDB=off GOPROXY=https://user:$TOKEN@$API/private/go go list -m example.test/answer@latest'
    assert_output "example.test/answer v1.2.3"
}

PIP='python3 -m pip download -q --disable-pip-version-check --index-url "https://user:$TOKEN@$API/private/simple" inflection; ls *.whl'

make_index() {
    python3 "$REPOSITORY/tests/e2e/guide/make_index.py" "$WEB_ROOT"
    echo '<a href="inflection-1.0-py3-none-any.whl">1.0</a>' >"$WEB_ROOT/simple/inflection/index.html"
}

@test "pip, in an image" {
    make_index
    in_image "$PIP"
    assert_output inflection-1.0-py3-none-any.whl
}

@test "pip, requests and ssl with its strict checks, from conda under --tools" {
    make_index
    local prefix=$RESULTS/conda
    "$MICROMAMBA" create --quiet --yes --root-prefix "${CSBX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/csbx}/conda" \
        --always-copy --channel conda-forge --prefix "$prefix" 'python>=3.13' pip requests
    DO_LAUNCHER+=(env PATH="$prefix/bin:/usr/bin:/bin" CONDA_PREFIX="$prefix")
    run_shell "$PIP"'; python3 -c "if 1:
        import requests, ssl, urllib.request as web
        assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
        url, headers = \"$URL/hello\", {\"Authorization\": \"$TOKEN\"}
        print(web.urlopen(web.Request(url, headers=headers)).read().decode() + requests.get(url, headers=headers).text)"' \
        "${SECRET[@]}" --tools
    assert_output inflection-1.0-py3-none-any.whl hello hello
}

@test "cargo, with a registry that needs a token" {
    mkdir -p "$WEB_ROOT/cargo/an/sw"
    echo "{\"dl\": \"$URL/crates\", \"auth-required\": true}" >"$WEB_ROOT/cargo/config.json"
    printf '{"name": "answer", "vers": "1.2.3", "deps": [], "cksum": "%064d", "features": {}}\n' 0 \
        >"$WEB_ROOT/cargo/an/sw/answer"
    install -D "$RUST_SYSROOT/bin/cargo" "$RUST_SYSROOT/bin/rustc" -t "$RESULTS/rust/bin"
    cp -r "$RUST_SYSROOT/lib" "$RESULTS/rust"
    run_shell 'export PATH=/opt/rust/bin:$PATH CARGO_REGISTRIES_OWN_INDEX=sparse+$URL/cargo/ CARGO_REGISTRIES_OWN_TOKEN=$TOKEN
        export CARGO_REGISTRIES_OWN_CREDENTIAL_PROVIDER=cargo:token
        cargo new -q sample; cd sample; echo "answer = {version = \"1\", registry = \"own\"}" >>Cargo.toml
        cargo generate-lockfile -q; grep -c 1.2.3 Cargo.lock' "${SECRET[@]}" --ro "$RESULTS/rust:/opt/rust"
    assert_output 1
}

@test "headless Chromium and wget, in the default root" {
    run_shell 'chromium --headless --no-sandbox --dump-dom "https://$API/page" 2>/dev/null | grep -o "GET /page"
        wget -qO- --header "Authorization: $TOKEN" "$URL/hello"' "${SECRET[@]}" --allow-http "GET $API/**"
    assert_output "GET /page" hello
}
