#!/usr/bin/env bats
# linux.seccomp and --deny-syscall. Where it can, a test also asks runc, so that Linux is the judge.

load helpers

# A call of each class: the host's, the sentry's, one that the sentry checks, and one that the filter refuses.
SCHED_YIELD=24 UMASK=95 MUNLOCKALL=152 SWAPOFF=168
EACH_CLASS='["sched_yield", "umask", "munlockall", "swapoff"]'

setup_file() {
    cc -static -D_GNU_SOURCE -pthread -o "$BATS_FILE_TMPDIR/call" "$BATS_TEST_DIRNAME/seccomp/call.c"
}

setup() {
    busybox_bundle
    cp "$BATS_FILE_TMPDIR/call" "$BUNDLE/rootfs/bin"
}

# set_rules JQ-LIST: a profile that allows everything else.
set_rules() {
    configure ".linux.seccomp = {defaultAction: \"SCMP_ACT_ALLOW\", syscalls: $1}"
}

# assert_everywhere LINE...: runc and both platforms print these lines.
assert_everywhere() {
    run_bundle_under_runc
    assert_output "$@"
    local platform
    for platform in seccomp ptrace; do
        run_bundle --platform=$platform
        assert_output "$@"
    done
}

# call_each_class HOW...: the command prints a line for each class and each HOW, with the exit status.
call_each_class() {
    set_command sh -c "for how in $*; do for number in $SCHED_YIELD $UMASK $MUNLOCKALL $SWAPOFF; do
        echo \$(call \$how \$number; echo \$?); done; done 2>/dev/null"
}

@test "ERRNO gives EPERM or errnoRet, in every class of call" {
    call_each_class plain
    set_rules "[{names: $EACH_CLASS, action: \"SCMP_ACT_ERRNO\"}]"
    assert_everywhere "EPERM 0"{,,,}
    configure '.linux.seccomp.syscalls[0].errnoRet = 18'
    assert_everywhere "EXDEV 0"{,,,}
}

@test "TRACE gives ENOSYS, and LOG allows the call and logs it once" {
    call_each_class plain
    set_rules "[{names: $EACH_CLASS, action: \"SCMP_ACT_TRACE\"}]"
    assert_everywhere "ENOSYS 0"{,,,}
    call_each_class plain plain
    configure '.linux.seccomp.syscalls[0].action = "SCMP_ACT_LOG"'
    assert_everywhere {ok,ok,ok,EPERM,ok,ok,ok,EPERM}" 0"
    run_bundle --debug
    [[ $(grep -c 'linux.seccomp: allowed sched_yield' <<<"$stderr") == 1 ]]
}

@test "KILL_PROCESS ends the process by SIGSYS whatever handles it, and KILL only the thread" {
    call_each_class handled thread
    set_rules "[{names: $EACH_CLASS, action: \"SCMP_ACT_KILL_PROCESS\"}]"
    assert_everywhere 159{,,,,,,,}
    configure '.linux.seccomp.syscalls[0].action = "SCMP_ACT_KILL"'
    assert_everywhere 159{,,,} "joined 0"{,,,}
}

@test "a first process that the profile kills ends the container with 159" {
    set_command call plain $UMASK
    local action
    for action in KILL_THREAD KILL_PROCESS TRAP; do
        set_rules "[{names: [\"umask\"], action: \"SCMP_ACT_$action\"}]"
        run_bundle
        assert_status 159
    done
}

@test "TRAP describes the call to a handler, and kills where there is none or it is blocked" {
    call_each_class handled plain blocked
    set_rules "[{names: $EACH_CLASS, action: \"SCMP_ACT_TRAP\"}]"
    assert_everywhere "trap code=1 call="{$SCHED_YIELD,$UMASK,$MUNLOCKALL,$SWAPOFF}" arch=c000003e here=1 EDOM 0" 159{,,,,,,,}
}

@test "arguments are tested in host calls and in the sentry's" {
    set_rules '[{names: ["sched_yield", "umask"], action: "SCMP_ACT_ERRNO", errnoRet: 18, args: [
        {index: 0, op: "SCMP_CMP_GE", value: 512}, {index: 1, op: "SCMP_CMP_MASKED_EQ", value: 6, valueTwo: 4}]}]'
    set_command sh -c "for number in $SCHED_YIELD $UMASK; do
        call plain \$number 512 5; call plain \$number 511 5; call plain \$number 0x100000000 7; done"
    assert_everywhere EXDEV ok ok EXDEV ok ok
}

@test "loading a program and waiting in a call need nothing of the profile" {
    set_rules '[{names: ["get_thread_area", "pause", "execveat", "recvmsg", "restart_syscall"], action: "SCMP_ACT_KILL"},
        {names: ["mmap"], action: "SCMP_ACT_KILL", args: [{index: 3, op: "SCMP_CMP_MASKED_EQ", value: 16, valueTwo: 16}]}]'
    set_command sh -c "{ /bin/sleep 0.1; call plain $UMASK; } | /bin/cat"
    for mode in "${MODES[@]}"; do
        # shellcheck disable=SC2086 # a word for each flag
        run_bundle $mode
        assert_output ok
    done
}

@test "an allow-list runs a shell, gives defaultErrnoRet for the rest, and shows in /proc" {
    configure --rawfile table "$REPOSITORY/protocol/calls.def" '.linux.seccomp = {
        defaultAction: "SCMP_ACT_ERRNO", defaultErrnoRet: 18, architectures: ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"],
        syscalls: [{action: "SCMP_ACT_ALLOW",
            names: ([$table | scan("\n[A-Z_]+\\((\\w+)")[0]] - '"$EACH_CLASS"' + ["no_such_call", "socketcall"])}]}'
    set_command sh -c "grep Seccomp: /proc/self/status; for number in $SCHED_YIELD $UMASK $MUNLOCKALL $SWAPOFF; do
        call plain \$number; done"
    assert_everywhere $'Seccomp:\t2' EXDEV{,,,}
    [[ -z $stderr ]]
}

@test "a profile that needs an agent, or contradicts itself, is refused by name" {
    set_rules '[{names: ["umask"], action: "SCMP_ACT_NOTIFY"}]'
    run_script true
    assert_refused linux.seccomp SCMP_ACT_NOTIFY
    configure '.linux.seccomp = {defaultAction: "SCMP_ACT_ALLOW", listenerPath: "/run/agent"}'
    run_bundle
    assert_refused linux.seccomp.listenerPath
    set_rules '[("SCMP_ACT_TRAP", "SCMP_ACT_KILL") | {names: ["umask"], action: ., args: [{index: 0, op: "SCMP_CMP_EQ"}]}]'
    run_bundle
    assert_refused "linux.seccomp.syscalls[1]" umask
}

@test "--deny-syscall gives EPERM and an audit record, in every class of call" {
    local log=$BATS_TEST_TMPDIR/audit.jsonl platform
    jq -n --arg audit "$log" "{version: 1, \"deny-syscall\": $EACH_CLASS, \$audit}" >"$BUNDLE/policy.json"
    call_each_class handled
    for platform in seccomp ptrace; do
        run_bundle --platform=$platform --policy "$BUNDLE/policy.json"
        assert_output "EPERM 0"{,,,}
        [[ $(jq -sc 'map(select(.rule == "deny-syscall").subject)' "$log") == "${EACH_CLASS// /}" ]] || fail "$(<"$log")"
        rm "$log"
    done
}
