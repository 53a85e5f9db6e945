#!/usr/bin/env bats
# Steps that take all of a sandbox's memory or processes: as root with a cgroup, and as a user with the sampler.
# shellcheck disable=SC2016,SC2154 # the sandbox's shell expands these; run_lasting sets $stderr

load helpers
load 'do'
load lasting
load steps

teardown() {
    down_all
}

# The emulated machine of tests/vm, which sets SLOWDOWN, is there for its cgroups. The sampler is the same anywhere.
for_each_enforcer() {
    if [[ -n ${SLOWDOWN:-} ]]; then
        call_as root
        "$1"
    else
        for_each_caller "$1"
    fi
}

greedy_step_ends() {
    up dev --memory 128M --audit "$AUDIT"
    step 'tail -f /dev/null &'
    for _ in 1 2; do
        step --report "$REPORT" 'setsid sleep 600 & tail /dev/zero; sleep 600'
        assert_status 137
        assert_contains "$stderr" "the step was stopped: it needed more than the sandbox's 128M of memory; a larger --memory"
        assert_report '.reason == "memory"'
        assert_processes tail
    done
    step 'sleep 600 & kill -9 $!; wait; echo spared'
    assert_output spared
    step '(until [ -e go ]; do sleep 0.05; done; sleep 600 & tail /dev/zero) &'
    step 'touch go'
    eventually assert_audited '.event == "limit" and .rule == "memory" and .step == 7'
    eventually assert_processes tail
}

@test "running out of memory ends the greedy step alone" {
    for_each_enforcer greedy_step_ends
}

many_small_processes() {
    up dev --memory 256M
    step 'perl -e "\$x = q(a); \$x x= 40e6; open F, q(>full); sleep 600" & until [ -e full ]; do sleep 0.05; done'
    step 'for i in $(seq 100); do awk "BEGIN { x = 1; while (length(x) < 4e6) x = x x; system(\"sleep 600\") }" &
        sleep 0.02; done; wait'
    assert_status 137
    assert_contains "$stderr" "256M of memory"
    assert_processes perl
}

@test "the greedy step is the one that uses the most in all, though another has the largest process" {
    for_each_enforcer many_small_processes
}

@test "a file in memory that is filled through a mapping leaves room for the next step" {
    call_as user
    up dev --memory 128M
    run_lasting exec dev -- python3 -c 'import mmap
file = open("/dev/shm/file", "w+b"); file.truncate(1 << 30); pages = mmap.mmap(file.fileno(), 0)
for at in range(0, 1 << 30, 4096): pages[at] = 1'
    [[ $status == 135 || $status == 137 ]] || fail "status $status: $stderr"
    step 'sleep 0.2; rm /dev/shm/file'
    assert_status 0
}

fork_bomb() {
    up dev --pids 40
    run_lasting exec --timeout 1s dev -- perl -e 'while (1) { fork // select undef, undef, undef, 0.01 }'
    assert_stopped 124 "it ran for 1s; a larger --timeout allows more"
    assert_processes
}

@test "the sandbox is usable after a fork bomb's timeout" {
    for_each_enforcer fork_bomb
}
