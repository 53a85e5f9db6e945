#!/usr/bin/env bats
# `csbx do`: what a job sees, its files, its user and its status.
# shellcheck disable=SC2034 # do.bash reads DO_LAUNCHER

load helpers
load 'do'

teardown() {
    stop_bundle
}

sees_only_programs() {
    echo secret >file
    SECRET=1 run_do -- sh -c 'env | sort; pwd; id -un; hostname; ls -A; ls -d /proc/[0-9]*
        for path in "$1" /home /etc/shadow /etc/ssl/private /etc/machine-id /etc/apt/sources.list /var/lib/systemd /opt; do
            test ! -e "$path" || echo "$path"
        done; awk -F: "\$3 == 0 || \$3 >= 1000 { print \$1 }" /etc/passwd' - "$WORK/file"
    assert_output HOME=/root LANG=C.UTF-8 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        PWD=/root /root root csbx /proc/1 /proc/2 root nobody
}

@test "a job sees no home, environment, account or process of the host" {
    for_each_caller sees_only_programs
}

forgets_writes() {
    local name=csbx-test-$$
    run_do -- sh -ec 'for folder in /usr/bin /etc /etc/alternatives /tmp "$HOME" ""; do echo new >"$folder/$1"; done
        echo changed >>/usr/bin/ldd; rm /usr/bin/tac; chown 7:8 "/usr/bin/$1"
        cat "/usr/bin/$1"; stat -c %u:%g "/usr/bin/$1" /usr/bin/ldd; tail -n 1 /usr/bin/ldd' - "$name"
    assert_output new 7:8 0:0 changed
    [[ ! -e /usr/bin/$name && ! -e /etc/$name && ! -e /tmp/$name && -e /usr/bin/tac ]]
    [[ $(tail -n 1 /usr/bin/ldd) != changed ]]
}

@test "a job can write anywhere, and the host keeps none of it" {
    for_each_caller forgets_writes
}

reads_only_public_files() {
    mkdir -p local/closed
    echo public | tee local/public local/private local/closed/file >/dev/null
    chmod 600 local/private
    chmod 700 local/closed
    DO_LAUNCHER=(unshare --mount sh -c 'mount --bind "$0" /usr/local && exec "$@"' "$WORK/local")
    run_do -- sh -c 'cd /usr/local; cat public private closed/file; ls closed
        chmod 644 private; chmod 755 closed; ln private link; mv private moved; cat link moved closed/file; true'
    assert_output public
    assert_contains "$stderr" "private: Permission denied" "closed/file: Permission denied"
}

@test "of /usr, even root's job reads only what every user may" {
    for_each_caller reads_only_public_files
}

shows_files() {
    mkdir -p data/out project
    echo one | tee data/file project/file single hidden >/dev/null
    ln -s "$WORK/hidden" data/link
    give_to_caller .
    run_audited --rw data/out:/data/out --ro data:/data --cow project --ro single:/etc/single -- sh -c '
        cat /data/file /etc/single; echo two >/data/out/new; echo two >project/file; cat project/file
        echo two >/data/file; echo two >/etc/single; cat /data/link hidden; true'
    assert_output one one two
    assert_contains "$stderr" "/data/file: Read-only" "/etc/single: Read-only" "/data/link: No such file"
    [[ $(cat data/file data/out/new project/file single) == $'one\ntwo\none\none' ]]
    assert_audited '.event == "open" and .path == "/data/file" and .access == "read" and .result == "ok"' \
        '.event == "open" and .path == "/data/out/new" and .access == "write" and .result == "ok"' \
        '.event == "open" and .path == "/data/file" and .access == "write" and .result == "EROFS"' \
        '.event == "open" and .result == "ENOENT" and (.path | test("/(link|hidden)$"))'

}

@test "--ro, --rw and --cow show what they name, and only --rw reaches the host" {
    for_each_caller shows_files
}

chooses_workdir() {
    mkdir -p project/source data
    give_to_caller .
    run_do --ro data:/data --cow project:/project -- pwd
    assert_output /project
    run_do --ro data --cow project -- ls -d data project/source
    assert_output data project/source
    run_do --cow project --workdir project/source -- pwd
    assert_output "$WORK/project/source"
    run_do --cow project --workdir /usr/share -- pwd
    assert_output /usr/share
    run_do --rw project --workdir "$WORK/project/mistyped" -- pwd
    assert_do_refused --workdir mistyped
    [[ ! -e project/mistyped ]]
    cd project/source || return
    run_do --rw ../../data --ro ..:/project -- pwd
    assert_output /project/source
}

@test "a job starts in --workdir, where the caller stands, or in the folder that it may write" {
    for_each_caller chooses_workdir
}

sets_variables() {
    PASSED='a b' KEPT=secret run_do --env PASSED --env UNSET --env LANG=C --env=SET=x=y --env EMPTY= -- \
        sh -c 'echo "$PASSED|${KEPT-none}|${UNSET-none}|$LANG|$SET|${EMPTY-none}"'
    assert_output "a b|none|none|C|x=y|"
}

@test "--env sets and passes on only the variables that it names" {
    for_each_caller sets_variables
}

runs_as_user() {
    echo mine >private
    chmod 600 private
    give_to_caller .
    run_audited --user 1234:567 --rw . -- sh -c 'id; cat private; mkdir folder; touch folder/new ~/file
        stat -c %u:%g folder/new ~/file; touch /usr/new; grep CapEff /proc/self/status'
    assert_output "uid=1234(user) gid=567(user) groups=567(user)" mine 1234:567 1234:567 $'CapEff:\t0000000000000000'
    [[ $(stat -c %u:%g folder folder/new | uniq) == "$CALLER_ID:$CALLER_ID" ]]
    assert_audited '.path == "/usr/new" and .result == "EACCES"'
    run_do --user nobody -- sh -c 'id -u; touch ~/file'
    assert_output 65534
}

@test "--user has no privileges, and what it makes in --rw is the caller's" {
    for_each_caller runs_as_user
}

uses_other_root() {
    "$REPOSITORY/rootfs-tools/busybox-bundle" bundle
    echo 'app:x:70:71::/srv:/bin/sh' >>bundle/rootfs/etc/passwd
    give_to_caller .
    local before
    before=$(fingerprint bundle/rootfs)
    run_audited --rootfs bundle/rootfs --ro bundle/config.json:/new/file -- \
        sh -c 'echo new >/etc/new; cat /etc/new /etc/hostname; test -s /new/file && ! cat /usr/bin/ldd'
    assert_output new csbx
    assert_audited '.event == "open" and .path == "/usr/bin/ldd" and .result == "ENOENT"'
    run_do --rootfs bundle/rootfs --user app -- sh -c 'echo "$(id -u):$(id -g) $HOME"; touch /tmp/file'
    assert_output "70:71 /srv"
    [[ $(fingerprint bundle/rootfs) == "$before" ]]
    run_do --rootfs bundle -- true
    assert_do_refused "is a bundle; name the folder rootfs in it"
}

@test "--rootfs replaces the host's programs, has its own users, and stays as it was" {
    for_each_caller uses_other_root
}

limits_operations() {
    run_audited --deny-syscall mkdir --allow-exec /bin/sh --allow-exec /bin/mkdir --allow-exec /bin/cat -- \
        sh -c 'cat /etc/hostname; mkdir new; ls'
    assert_status 126
    [[ $output == csbx ]]
    assert_contains "$stderr" "Operation not permitted" "ls: Permission denied" "add --allow-exec"
    assert_audited '.event == "refusal" and .rule == "deny-syscall" and .subject == "mkdir"' \
        '.event == "refusal" and .rule == "allow-exec" and (.path | endswith("/ls"))'
}

@test "--deny-syscall and --allow-exec refuse what they should, and only that" {
    for_each_caller limits_operations
}

ends_with_status() {
    run_do sh -c 'exit 3'
    assert_status 3
    run_do -- sh -c 'kill -KILL $$'
    assert_status 137
    run -127 --separate-stderr caller_csbx 'do' -- no-such-program
    assert_refused no-such-program
    install /bin/true program
    run -127 --separate-stderr caller_csbx 'do' -- ./program
    assert_refused "the host has $WORK/program, which a job sees only by --ro"
    run_do -- /etc/passwd
    assert_status 126
    assert_refused /etc/passwd
    run --separate-stderr caller_csbx 'do' -- sh -c 'tr a-z A-Z; echo aside >&2' < <(echo piped)
    assert_output PIPED
    [[ $stderr == aside ]]
}

@test "the streams and the exit status are the command's" {
    for_each_caller ends_with_status
}

@test "orphans are reaped, and end with the job" {
    call_as user
    run_do -- sh -c 'orphan=$(true & echo $!); while test -e "/proc/$orphan"; do sleep 0.01; done; sleep 20 &'
    assert_status 0
}

on_terminal() {
    run "${TIME_LIMIT[@]}" "${AS_CALLER[@]}" /usr/bin/python3 - "$DO_CSBX" <"$BATS_TEST_DIRNAME/do/terminal.py"
    assert_status 0
}

@test "on a terminal it is interactive, and Ctrl-C also stops a job whose output is piped" {
    for_each_caller on_terminal
}

@test "an ordinary user's job runs the host's compiler, git and interpreters" {
    call_as user
    run_do -- bash -ec 'echo "int main(void) { return 42; }" >main.c; cc main.c; ./a.out || echo $?
        git init -q .; git add main.c; git -c user.name=A -c user.email=a@b commit -qm first; git log --format=%s
        awk "BEGIN { print 1 + 1 }"; perl -e "print scalar getpwuid(0), qq(\n)"
        python3 -c "import socket, ssl; print(socket.getservbyname(\"https\"), socket.gethostbyname(\"localhost\"),
            ssl.create_default_context().cert_store_stats()[\"x509_ca\"] > 0)"'
    assert_output 42 first 2 root "443 127.0.0.1 True"
    # With another time, a copied file would make caches in /usr stale.
    run_do -- stat -L -c %y /etc/debian_version /etc/os-release
    [[ $output == "$(stat -L -c %y /etc/debian_version /etc/os-release)" ]]
}

@test "--help states the default ceilings, and the reference has every option" {
    run --separate-stderr csbx 'do' --help
    assert_status 0
    [[ $(grep -cE -- '--(memory .*default: 2G|pids .*default: 1024|disk .*default: 8G)' <<<"$output") == 3 ]]
    local option
    while read -r option _; do
        grep -qE -- "\`${option}[ \`]" "$REPOSITORY/docs/do.md" || fail "docs/do.md lacks $option"
    done < <(grep '^  --' <<<"$output")
}

# refused PART OPTION...
refused() {
    run_do --rw . "${@:2}" -- touch ran
    assert_do_refused "$1"
    [[ ! -e ran ]]
}

refuses_bad_options() {
    touch file
    refused '--time-out: no such rule; did you mean "timeout"?' --time-out 1s
    refused 'unknown option -v' -v a:b
    refused '--timeout needs a value' --timeout
    refused '--timeout: expected a duration such as 500ms, 10s or 1m30s, found "soon"' --timeout soon
    refused '--memory: expected a size such as 512K, 256M or 1.5G, found "256X"' --memory 256X
    refused '--pids: "0" is too small' --pids 0
    refused '--allow-net: ' --allow-net https://example.test/
    refused '--deny-syscall: unknown system call "opne"' --deny-syscall opne
    refused '--deny-path: ' --deny-path ''
    refused "--ro: $WORK/missing: no such file or directory" --ro missing
    refused '--cow: expected SRC or SRC:DEST' --cow file:/data:ro
    refused '--ro: nothing can be shown at /' --ro /
    refused "--rootfs: $WORK/file is not a folder" --rootfs file
    refused '--workdir: /etc/passwd: not a directory' --workdir /etc/passwd
    refused 'cannot set up the sandbox: /usr: is a directory' --ro file:/usr
    refused '--env: expected NAME or NAME=VALUE' --env =value
    refused '--user: no user "no-such-user"' --user no-such-user
    refused '--user: no user "4294967295"' --user 4294967295
    refused "--report: $RESULTS/missing: no such file or directory" --report "$RESULTS/missing/report"
    run_do --timeout 1s
    assert_do_refused "needs a command"
}

@test "a bad option is refused by name before anything runs" {
    for_each_caller refuses_bad_options
}
