#!/usr/bin/env bats
# The command line: what goes in and out of `csbx run`, and what bad input gets.

load helpers

teardown() {
    stop_bundle
}

@test "--help lists the commands and the global flags" {
    run --separate-stderr csbx --help
    assert_status 0
    assert_contains "$output" run spec --root --platform --strict --strace --debug --overlay
}

@test "--version starts with the line that Docker parses" {
    run csbx --version
    assert_status 0
    [[ ${lines[0]} =~ ^csbx\ version\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

@test "csbx needs no shared library" {
    [[ -z ${CSBX_SANITIZED:-} ]] || skip "the sanitizers are shared libraries"
    for name in c seccomp yajl_s cap; do
        [[ $(cc -print-file-name="lib$name.a") == /* ]] || skip "this distribution has no static libraries"
    done
    run readelf --dynamic "$CSBX"
    assert_status 0
    [[ $output != *NEEDED* ]]
}

@test "spec writes config.json.example into the working folder" {
    cd "$BATS_TEST_TMPDIR"
    csbx spec
    diff config.json "$REPOSITORY/config.json.example"
}

@test "spec is runc's but for the host name, with and without --rootless" {
    local flag normal='del(.hostname, .ociVersion) | .linux.namespaces |= sort'
    cd "$BATS_TEST_TMPDIR"
    for flag in "" --rootless; do
        mkdir "ours$flag" "theirs$flag"
        csbx spec --bundle "ours$flag" ${flag:+"$flag"}
        runc spec --bundle "theirs$flag" ${flag:+"$flag"}
        diff <(jq -S "$normal" "ours$flag/config.json") <(jq -S "$normal" "theirs$flag/config.json")
    done
}

@test "spec leaves an existing config.json alone" {
    mkdir "$BUNDLE"
    echo mine >"$BUNDLE/config.json"
    run --separate-stderr csbx spec --bundle "$BUNDLE"
    assert_refused config.json exists
    [[ $(<"$BUNDLE/config.json") == mine ]]
}

@test "run takes a bundle's folder, or an id as runc does" {
    busybox_bundle echo hello
    cd "$BATS_TEST_TMPDIR"
    run csbx run bundle/
    assert_output hello
    run csbx run --bundle bundle first
    assert_output hello
    cd bundle
    run csbx run first
    assert_output hello
    assert_nothing_left
}

@test "a bundle's path may hold spaces and accents" {
    local BUNDLE="$BATS_TEST_TMPDIR/mon dossier é"
    busybox_bundle echo hello
    run_bundle
    assert_output hello
}

@test "run exits with the workload's status in every mode" {
    busybox_bundle
    for mode in "${MODES[@]}"; do
        # shellcheck disable=SC2086 # a list of flags
        run_script 'exit 42' $mode
        assert_status 42
    done
    assert_nothing_left
}

@test "run exits with 128 and the number of the signal that killed the workload" {
    debian_bundle python3 -c 'import ctypes; ctypes.string_at(8)'
    run_bundle
    assert_status 139
}

@test "run ends with its first process and takes the others along" {
    busybox_bundle
    run_script 'sleep 600 & echo started'
    assert_output started
    assert_nothing_left
}

@test "standard output and standard error stay apart" {
    busybox_bundle
    run_script 'echo out; echo err >&2'
    assert_output out
    [[ $stderr == err ]]
}

@test "binary data passes through unchanged, from a pipe or a file to a pipe or a file" {
    busybox_bundle cat
    cd "$BATS_TEST_TMPDIR"
    head -c 3000000 /dev/urandom >data
    csbx run "$BUNDLE" <data >copy
    cmp data copy
    csbx run "$BUNDLE" < <(cat data) | cmp - data
}

@test "output is appended to a file that was opened for appending" {
    busybox_bundle echo second
    echo first >"$BUNDLE/log"
    csbx run "$BUNDLE" >>"$BUNDLE/log"
    run cat "$BUNDLE/log"
    assert_output first second
}

@test "a workload ends when the reader of its output does" {
    busybox_bundle yes
    set -o pipefail
    status=0
    output=$(csbx run "$BUNDLE" | head -n 1) || status=$?
    [[ $output == y && $status != 124 && $status != 137 ]]
}

@test "signals sent to run reach the workload" {
    busybox_bundle
    for signal in HUP INT QUIT TERM USR1 USR2; do
        set_command sh -c "trap 'echo got $signal; exit 0' $signal; echo ready; sleep 60 & wait"
        start_bundle
        kill -"$signal" "$CSBX_PID"
        wait_for_bundle
        assert_output ready "got $signal"
    done
}

@test "--strace prints calls with their arguments and results" {
    busybox_bundle cat /etc/passwd /missing
    run_bundle --strace
    assert_contains "$output" root:x:0:0
    assert_contains "$stderr" '1 execve("/bin/cat", ["cat", "/etc/passwd", "/missing"], '
    grep -E 'open(at)?\(.*"/etc/passwd", O_RDONLY.*\) += 3' <<<"$stderr"
    grep -E 'open(at)?\(.*"/missing".*\) += .*ENOENT' <<<"$stderr"
}

@test "--strace leaves out the calls by which the stub loads a program" {
    cc -static -nostdlib -fno-stack-protector -I"$REPOSITORY" -o "$BATS_TEST_TMPDIR/two-calls" -x c - <<'END'
#include "sentry/arch/machine.h"
void _start(void)
{
    stub_call(MACHINE_STUB_REPORT_CALL, 0, 0, 0, 0, 0, 0);
    stub_call(__NR_chdir, (uint64_t)"/", 0, 0, 0, 0, 0);
    stub_call(__NR_exit_group, 0, 0, 0, 0, 0, 0);
}
END
    busybox_bundle env /bin/two-calls
    cp "$BATS_TEST_TMPDIR/two-calls" "$BUNDLE/rootfs/bin"
    run_bundle --strace="$BUNDLE/trace"
    assert_status 0
    run sed -n '\|execve("/bin/two-calls"|,$p' "$BUNDLE/trace"
    assert_contains "${lines[0]}" ') = 0'
    assert_contains "${lines[1]}" ENOSYS
    assert_contains "${lines[2]}" 'chdir("/") = 0'
}

@test "--strace=FILE keeps the trace out of standard error" {
    busybox_bundle cat /etc/passwd
    run_bundle --strace="$BUNDLE/trace"
    assert_status 0
    [[ -z $stderr ]]
    grep '"/etc/passwd"' "$BUNDLE/trace"
}

@test "--debug changes nothing on standard output" {
    busybox_bundle echo hello
    run_bundle --debug
    assert_output hello
}

@test "an unknown flag, platform or command is named" {
    busybox_bundle true
    run_bundle --colour
    assert_refused --colour
    run_bundle --platform=kvm
    assert_refused kvm seccomp ptrace
    run --separate-stderr csbx run --colour "$BUNDLE"
    assert_refused --colour
    run --separate-stderr csbx launch "$BUNDLE"
    assert_refused launch
}

@test "an unknown letter among others is named, and not the flag before it" {
    run --separate-stderr csbx list --quiet -zq
    assert_refused "unknown flag -z"
    run --separate-stderr csbx list --help=all
    assert_refused "unknown flag --help=all"
}

@test "output that cannot be written is an error that says so" {
    print_to_full_disk() { csbx "$@" >/dev/full; }
    for words in --version --help features "do --help" "run --help" list; do
        # shellcheck disable=SC2086 # a list of words
        run --separate-stderr print_to_full_disk $words
        assert_refused "standard output: no space left"
    done
}

@test "a flag without its value is named" {
    run --separate-stderr csbx run --bundle
    assert_refused --bundle
}

@test "a missing config.json is named" {
    mkdir "$BUNDLE"
    run_bundle
    assert_refused config.json "no such file or directory"
}

@test "a truncated config.json gets a line and a column" {
    mkdir "$BUNDLE"
    printf '{\n  "process": {' >"$BUNDLE/config.json"
    run_bundle
    assert_refused "config.json: line 2, column 14"
}

@test "a field of the wrong type is named" {
    busybox_bundle true
    configure '.mounts[3].destination = 7'
    run_bundle
    assert_refused "config.json: mounts[3].destination: expected a string, found a number"
}

@test "a byte order mark and CRLF line ends change nothing" {
    busybox_bundle echo hello
    sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' "$BUNDLE/config.json"
    run_bundle
    assert_output hello
}

@test "a config over 16 MiB is refused" {
    busybox_bundle true
    truncate -s 17M "$BUNDLE/config.json"
    run_bundle
    assert_refused config.json "16 MiB"
}

@test "a config nested deeper than 64 is refused" {
    busybox_bundle true
    configure '.extra = reduce range(64) as $level (0; [.])'
    run_bundle
    assert_refused config.json "deeper than 64"
}

@test "a missing root file system is named" {
    busybox_bundle true
    configure '.root.path = "elsewhere"'
    run_bundle
    assert_refused root.path "$BUNDLE/elsewhere"
}

@test "a missing mount source is named" {
    busybox_bundle true
    add_mount bind "$BUNDLE/absent" /mnt bind
    run_bundle
    assert_refused "mounts[8].source" "$BUNDLE/absent"
}

@test "a working folder that is a file is named" {
    busybox_bundle true
    configure '.process.cwd = "/etc/passwd"'
    run_bundle
    assert_refused /etc/passwd "not a directory"
}

@test "a missing program gets 127" {
    busybox_bundle absent
    run -127 --separate-stderr csbx run "$BUNDLE"
    assert_refused absent "executable file not found in"
    set_command /bin/absent
    run -127 --separate-stderr csbx run "$BUNDLE"
    assert_refused /bin/absent "no such file or directory"
}

@test "a program that may not be run gets 126" {
    busybox_bundle
    for program in /etc/passwd /etc; do
        set_command "$program"
        run_bundle
        assert_status 126
        assert_refused "$program" "permission denied"
    done
}

@test "a malformed ELF file gets 126 and ENOEXEC" {
    busybox_bundle /bin/broken
    head -c 100 "$BUNDLE/rootfs/bin/busybox" >"$BUNDLE/rootfs/bin/broken"
    chmod +x "$BUNDLE/rootfs/bin/broken"
    run_bundle
    assert_status 126
    assert_refused /bin/broken "exec format error"
}

@test "a guest's bad pointers and lengths get Linux's errors" {
    debian_bundle python3 /mnt/bad_pointers.py
    run_bundle
    assert_output {open,stat,read,write,execve}" EFAULT" "long path ENAMETOOLONG" "many vectors EINVAL"
}

# run_on_host_without FEATURE
run_on_host_without() {
    cc -D_GNU_SOURCE -o "$BATS_TEST_TMPDIR/forbid" "$BATS_TEST_DIRNAME/cli/forbid.c" -lseccomp
    busybox_bundle true
    # shellcheck disable=SC2034 # for csbx()
    local LAUNCHER=("$BATS_TEST_TMPDIR/forbid" "$1")
    run_bundle
}

@test "a host that forbids ptrace is told of the setting" {
    run_on_host_without ptrace
    assert_refused ptrace ptrace_scope
}

@test "a host that forbids user namespaces is told of the setting" {
    run_on_host_without user-namespaces
    assert_refused "user namespace" max_user_namespaces
}

@test "a host with an old kernel is told which it needs" {
    run_on_host_without new-kernel
    assert_refused "Linux 5."
}
