#!/usr/bin/env bats
# A developer's project: --tools with mock toolchains, git worktrees, and paths in the home.
# tests/toolchains has the real toolchains.
# shellcheck disable=SC2034 # do.bash reads DO_LAUNCHER

load helpers
load 'do'

# script PATH TEXT
script() {
    install -D /dev/stdin "$1" <<<$'#!/bin/sh\n'"$2"
}

# put TEXT PATH...
put() {
    local path
    for path in "${@:2}"; do
        install -D -m 644 /dev/stdin "$path" <<<"$1"
    done
}

# at_home [NAME=VALUE...]: the caller owns $WORK, and has $WORK/home and these variables. $WORK/opt is its /opt.
at_home() {
    mkdir -p "$WORK"/{home,opt}
    give_to_caller "$WORK"
    DO_LAUNCHER=(unshare --mount sh -c 'mount --bind "$0/opt" /opt && exec "$@"' "$WORK"
        env -i HOME="$WORK/home" XDG_CACHE_HOME="$BATS_FILE_TMPDIR/cache-$CALLER" GIT_CONFIG_NOSYSTEM=1
        PATH=/usr/bin:/bin "$@")
    install -d -o "$CALLER_ID" "$BATS_FILE_TMPDIR/cache-$CALLER"
}

# Each program prints a file of its toolchain. Sets $TOOLS_PATH.
make_toolchains() {
    local home=$WORK/home node=.nvm/versions/node/v20 java=.sdkman/candidates/java
    mkdir -p home opt
    cd home || return
    script .pyenv/versions/3.12/bin/python3 'cat "$(dirname "$(realpath "$0")")/../lib/data"'
    script .pyenv/shims/python3 'exec "$PYENV_ROOT/versions/$(cat "$PYENV_ROOT/version")/bin/python3"'
    put 3.12 .pyenv/version
    put pyenv .pyenv/versions/3.12/lib/data
    script uv/cpython/bin/python3 "cat $home/uv/cpython/lib/data $home/venv/lib/data"
    put base uv/cpython/lib/data
    put "home = $home/uv/cpython/bin" venv/pyvenv.cfg
    put venv venv/lib/data
    script conda/bin/conda-tool "cat $home/conda/lib/libhistory.a"
    put conda conda/lib/libhistory.a
    script $node/lib/node_modules/npm/bin/npm-cli.js "cat $home/$node/lib/node_modules/npm/data"
    put npm $node/lib/node_modules/npm/data
    script .cargo/bin/rustup 'cat "$RUSTUP_HOME/settings.toml" "$RUSTUP_HOME"/toolchains/*/lib/data "$CARGO_HOME/registry/src/crate"
        touch "$CARGO_HOME/.lock" "$CARGO_HOME/registry/src/new"'
    script .rustup/toolchains/stable/bin/rustc true
    put rust .rustup/settings.toml .rustup/toolchains/stable/lib/data .cargo/registry/src/crate
    script sdk/go/bin/go "cat $home/sdk/go/src/data \$GOMODCACHE/example.test/module/data"
    put go sdk/go/src/data sdk/go/pkg/tool/compile go/pkg/mod/example.test/module/data
    script $java/21/bin/java 'cat "$JAVA_HOME/conf/security/data"'
    put java $java/21/{release,conf/security/data}
    script ../opt/suite/bin/suite 'cat /opt/suite/plugins/data'
    script ../opt/flat/flat 'cat /opt/flat/data'
    put opt ../opt/suite/plugins/data ../opt/flat/data
    script .local/bin/own 'cat "$PYTHONUSERBASE"/lib/python3.12/site-packages/data'
    put user .local/lib/python3.12/site-packages/data
    mkdir venv/bin $node/bin
    ln -s "$home/uv/cpython/bin/python3" venv/bin/python
    ln -s ../lib/node_modules/npm/bin/npm-cli.js $node/bin/npm
    ln -s rustup .cargo/bin/cargo
    ln -s 21 $java/current

    put planted notes .{bash_history,netrc,npmrc,condarc,git-credentials} .ssh/id_rsa .cache/file .config/go/env \
        .pyenv/{notes,.git/config,versions/3.12/pip.conf} venv/{notes,pip.conf,src/app/file,bin/{activate,.env}} \
        conda/{.condarc,conda-meta/history,pkgs/urls.txt,envs/other/file,etc/conda/activate.d/env_vars.sh} \
        .nvm/.npmrc $node/{etc/npmrc,lib/node_modules/npm/npmrc} \
        .cargo/{credentials.toml,config.toml,bin/notes,git/db/repository/FETCH_HEAD} .rustup/notes \
        sdk/go/notes go/{src/app/file,pkg/mod/cache/vcs/clone/config} \
        .sdkman/etc/config $java/21/conf/{settings.xml,management/jmxremote.password} \
        ../opt/suite/{notes,etc/settings,.token,bin/token.txt,plugins/deep/closed} ../opt/flat/{credentials.json,conf/file} \
        .local/{bin/notes,share/keyrings/login}
    chmod 600 ../opt/suite/plugins/deep/closed
    ln -s "$home/.ssh" venv/share
    ln -s "$home/.ssh/id_rsa" .local/bin/key
    cd ..
    TOOLS_PATH=$(printf "$home/%s:" .pyenv/shims {venv,conda,$node,.cargo,sdk/go,$java/current,.local}/bin '' .ssh .cache)
    TOOLS_PATH+=/opt/suite/bin:/opt/flat:/opt:/usr/bin:/bin
    at_home PATH="$TOOLS_PATH" PYENV_ROOT="$home/.pyenv" JAVA_HOME="$home/$java/current" \
        NPM_TOKEN=planted GOPROXY=https://planted@example.test
}

runs_toolchains() {
    make_toolchains
    local user
    for user in root 1234; do
        run_do --tools --user $user -- sh -ec 'python3; python; conda-tool; npm; cargo; go; java; suite; flat; own; echo "$PATH"'
        assert_output pyenv base venv conda npm rust rust rust go go java opt opt user "$TOOLS_PATH"
    done
    [[ ! -e home/.cargo/.lock && ! -e home/.cargo/registry/src/new ]]
    run_do --tools -- touch "$WORK/home/venv/lib/new"
    assert_contains "$stderr" "Read-only file system"

    run_do --tools -- sh -c 'grep -rls planted "$1" /opt ~ /etc/gitconfig; env | grep planted; cat "$1/home/venv/share/id_rsa"; echo end' - "$WORK"
    assert_output end
}

@test "--tools runs each kind of toolchain, and shows nothing that lies beside one" {
    for_each_caller runs_toolchains
}

@test "--show-tools lists what --tools shows, and runs nothing" {
    call_as user
    script $'home/bin/odd\ename' true
    script home/venv/bin/tool true
    put text home/venv/{pyvenv.cfg,bin/activate}
    ln -s venv home/link
    printf '[user]\nname = Ada\n' >home/.gitconfig
    at_home PATH="$WORK/home/link/bin:$WORK/home/bin:/usr/bin"
    run_do --show-tools -- echo ran
    output=$(grep -E "$WORK|^git|ran" <<<"$output" | tr -s ' ')
    assert_output "read-only $WORK/home/bin/odd\\x1bname" "link $WORK/home/link -> venv" "read-only $WORK/home/venv/bin" \
        "masked $WORK/home/venv/bin/activate" "read-only $WORK/home/venv/pyvenv.cfg" \
        "variable PATH=$WORK/home/link/bin:$WORK/home/bin:/usr/bin" "git user.name=Ada"
}

@test "a toolchain inside the project shows as the project does, and a policy can ask for the tools" {
    call_as user
    script home/python/bin/python3 'echo base'
    put text home/python/lib/data project/.venv/{pyvenv.cfg,bin/activate}
    ln -s "$WORK/home/python/bin/python3" project/.venv/bin/python
    echo '{"tools": true, "cow": ["project"]}' >policy.json
    at_home PATH="$WORK/project/.venv/bin:/usr/bin"
    run_do --policy policy.json -- sh -ec 'python; cd project/.venv; cat bin/activate; touch bin/new'
    assert_output base text
    run -127 --separate-stderr caller_csbx 'do' --policy policy.json --tools=false -- python
    run_do --tools --rootfs /usr -- true
    assert_do_refused "--tools needs the host's programs"
}

@test "a job whose user has the caller's name can write its home, also where /home is a symlink" {
    call_as root
    script top/user/.local/bin/tool 'touch ~/new ~/.local/new && stat -c "%U %a" ~/.'
    at_home HOME=/home/user PATH=/home/user/.local/bin:/usr/bin unshare --mount sh -c 'mount --bind top /home && exec "$@"' -
    run_do --tools --user 1234 -- tool
    assert_output "user 700"

    script top/user/.local/bin/tool 'touch ~/new && stat -c "%U %a" ~/.'
    mkdir root
    at_home HOME=/home/user PATH=/home/user/.local/bin:/usr/bin unshare --mount sh -ec 'mount -t tmpfs none root; cd root
        for name in /*; do
            if [ "$name" = /home ]; then ln -s "$0/top" home
            elif [ -L "$name" ]; then cp -P "$name" .
            elif [ -d "$name" ]; then mkdir ".$name"; mount --rbind "$name" ".$name"
            fi
        done
        mkdir old; /usr/sbin/pivot_root . old; exec "$@"' "$WORK"
    run_do --tools --user 1234 -- tool
    assert_output "user 700"
}

@test "a project's environment finds its Python by a relative PATH, and among uv's" {
    call_as user
    local python=home/.local/share/uv/python/cpython-3.13
    script $python/bin/python3 'echo ran'
    script home/.local/bin/uv true
    put text $python/lib/data project/.venv/pyvenv.cfg
    mkdir project/.venv/bin
    ln -s "$WORK/$python/bin/python3" project/.venv/bin/python
    cd project
    at_home PATH=.venv/bin:/usr/bin
    run_do --tools --cow . -- python
    assert_output ran
    at_home PATH="$WORK/home/.local/bin:/usr/bin"
    run_do --tools --cow . -- .venv/bin/python
    assert_output ran
}

@test "a PATH that leads to too many programs is refused" {
    call_as root
    script program true
    mkdir -p home/bin
    tee home/bin/{1..768} <program >/dev/null
    chmod +x home/bin/*
    at_home PATH="$WORK/home/bin:/usr/bin"
    cp program home/bin/more
    run_do --tools -- true
    assert_do_refused "--tools: PATH leads to more than 768 files and folders"
    rm home/bin/{more,7??}
    DO_LAUNCHER+=(prlimit --nofile=1024:4096)
    run_do --tools -- 699
    assert_output
}

@test "a missing program or interpreter is named, with the option that shows it" {
    call_as user
    script home/bin/tool 'echo ran'
    install /dev/stdin needs-tool <<<"#!$WORK/home/bin/tool"
    install /dev/stdin from-windows <<<$'#!/bin/sh\r'
    cc -x c -Wl,--dynamic-linker=/no/loader -o needs-loader - <<<'int main(void) { return 0; }'
    at_home PATH="$WORK/home/bin:/usr/bin"
    run -127 --separate-stderr caller_csbx 'do' -- tool
    assert_refused "the host has $WORK/home/bin/tool, which a job sees only by --tools"
    run -127 --separate-stderr caller_csbx 'do' --ro needs-tool -- ./needs-tool
    assert_refused "its interpreter \"$WORK/home/bin/tool\": no such file" "only by --tools"
    run -127 --separate-stderr caller_csbx 'do' --ro from-windows -- ./from-windows
    assert_refused 'its interpreter "/bin/sh\x0d"' "Windows line ends"
    run -127 --separate-stderr caller_csbx 'do' --ro needs-loader -- ./needs-loader
    assert_refused 'its interpreter "/no/loader"'
}

make_worktree() {
    git init -q main
    git -C main -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m first
    git -C main worktree add -q ../tree
    put planted main/untracked
}

commits_in_worktree() {
    make_worktree
    mkdir home
    printf '[include]\npath = more\n[http]\nextraHeader = planted\n' >home/.gitconfig
    printf '[user]\nname = "Ada \\"A\\" \\\\ L"\nemail = ada@example.test\n' >home/more
    at_home
    local before mount
    before=$(fingerprint main tree)
    for mount in tree tree:/work; do
        run_do --tools --cow $mount --workdir "$(realpath -m "${mount#*:}")" -- sh -ec 'echo new >file; git add file
            git commit -qm second; git log --format="%s: %an <%ae>"; ls -A "$1/main"; ! git config -l | grep planted' - "$WORK"
        assert_output 'second: Ada "A" \ L <ada@example.test>' 'first: A <a@example.test>' .git
    done
    [[ $(fingerprint main tree) == "$before" ]]
}

@test "git commits in a linked worktree under --cow, with the caller's name and none of their other settings" {
    for_each_caller commits_in_worktree
}

@test "a .git file brings no repository that does not point back at it" {
    call_as user
    make_worktree
    cp -r tree copy
    # This one also has a record of its own, which points back.
    put "gitdir: $WORK/main/.git/../../forged/worktrees/x" forged/.git
    put "$WORK/forged/.git" forged/worktrees/x/gitdir
    put "$WORK/main/.git" forged/worktrees/x/commondir
    at_home
    run_do --cow copy -- test ! -e main
    assert_output
    assert_contains "$stderr" "has no record of that worktree"
    run_do --cow forged -- test ! -e main
    assert_output
    run_do --ro tree -- test ! -e main
    assert_output
}

finds_home_paths() {
    put text home/.config/app/file home/data/{file,inner/file} other
    at_home
    run_do --ro home/.config/app --ro home/data --cow home/data/inner --user 1234 -- \
        sh -ec 'cat ~/.config/app/file ~/data/file ~/data/inner/file; touch ~/.config/new ~/data/inner/new; ls -A ~'
    assert_output text text text .config data
    echo other >other
    run_do --ro home/data --ro other:/root/data -- sh -c 'cat ~/data "$1/home/data/file"' - "$WORK"
    assert_output other text
    run_do --ro home -- true
    assert_contains "$stderr" "your home is at $WORK/home in the job"
}

@test "what is mounted from the caller's home is also found under the job's ~" {
    for_each_caller finds_home_paths
}
