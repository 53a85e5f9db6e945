#!/usr/bin/env bats
# strace, LeakSanitizer, and the rules against a tracer. tests/toolchains has gdb and lldb.
# shellcheck disable=SC2016 # the job's shell expands these
# shellcheck disable=SC2034 # the helpers read DO_FLAGS

load helpers
load 'do'

setup() {
    call_as user
}

teardown() {
    delete_containers
}

on_both_platforms() {
    local platform
    for platform in seccomp ptrace; do
        echo "on the $platform platform"
        DO_FLAGS=("--platform=$platform")
        "$@"
    done
}

# Prints the names of each process's calls, a line a process. dd makes enough for the fast path.
LIST_CALLS='cd "$(mktemp -d -p "$0")"
    env -i --default-signal strace -f -ff -o calls -e signal=none /bin/sh -c "/bin/dd if=/dev/zero of=/dev/null count=600 status=none; /bin/sleep 0.01; exit 3"
    echo "status $?"
    for file in calls.*; do cut -d "(" -f 1 "$file" | xargs; done | sort'

strace_gives() {
    run_do -- sh -c "$LIST_CALLS" /tmp
    diff <(tr ' ' '\n' <<<"$1") <(tr ' ' '\n' <<<"$output")
}

@test "strace -f shows the calls that it shows on the host, and none of csbx's" {
    run sh -c "$LIST_CALLS" "$WORK"
    [[ ${lines[0]} == "status 3" && ${#lines[@]} == 4 ]] || fail "on the host: $output"
    on_both_platforms strace_gives "$output"
}

only_the_leak_is_reported() {
    run_do --ro . -- ./leak
    assert_status 0
    [[ -z $stderr ]] || fail "$stderr"
    run_do --ro . -- ./leak lose
    assert_status 1
    assert_contains "$stderr" "Direct leak of 77 byte(s) in 1 object(s)"
}

@test "LeakSanitizer passes a clean program and reports a leaking one" {
    cc -g -fsanitize=address -pthread -o leak "$BATS_TEST_DIRNAME/tracing/leak.c"
    on_both_platforms only_the_leak_is_reported
}

redirected_calls_are_judged() {
    rm -f "$AUDIT" "$REPORT"
    run_audited --ro "$WORK:/p" --deny-path /p/key --allow-exec /p/redirect --deny-syscall umask \
        --deny-syscall sched_yield -- /p/redirect /p/key /usr/bin/id
    assert_output "open done" "open EACCES" "execve EACCES" "umask EPERM" "sched_yield EPERM" "unshare EPERM"
    assert_audited '.event == "refusal" and .rule == "deny-path" and .path == "/p/key"' \
        '.event == "refusal" and .rule == "allow-exec" and .path == "/usr/bin/id"' \
        '.event == "refusal" and .rule == "deny-syscall" and .subject == "umask"' \
        '.event == "refusal" and .rule == "deny-syscall" and .subject == "sched_yield"'
}

@test "a call that a tracer sets meets the rules and the audit log" {
    cc -D_GNU_SOURCE -o redirect "$BATS_TEST_DIRNAME/tracing/redirect.c"
    echo secret >key
    on_both_platforms redirected_calls_are_judged
}

@test "--deny-syscall ptrace keeps tracers out" {
    run_do --deny-syscall ptrace -- strace true
    assert_status 1
    assert_contains "$stderr" "Operation not permitted"
}

@test "a tracer cannot read the stub, a trampoline or a slot" {
    cc -D_GNU_SOURCE -o reach "$BATS_TEST_DIRNAME/tracing/reach_stub.c"
    DO_FLAGS=(--fast-path=eager)
    run_do --ro . -- sh -c './reach | sort -u'
    assert_output "program 3" "r-xp 0" "rw-s 0"
}

@test "a tracer and its tracees go on after each pause" {
    busybox_bundle sh -c 'echo ready; /abi-tests ptrace | tail -n 1; exec sleep 600'
    add_mount bind "$(dirname "$CSBX")/abi-tests" /abi-tests bind ro
    add_mount tmpfs tmpfs /tmp
    grant_docker_capabilities
    configure '.process.noNewPrivileges = false'
    start_container
    until grep -q passed "$BUNDLE/output"; do
        csbx pause "$ID"
        csbx resume "$ID"
        sleep 0.05
    done
    assert_contains "$(<"$BUNDLE/output")" " 0 failed, 0 skipped"
}
