#!/usr/bin/env bats
# The ceilings on time, processors, memory and processes. Root gets a cgroup and the ordinary user gets none,
# so each test covers both ways of enforcing them.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'

# How many times slower this machine is than a real one: an emulated one sets it.
SLOWDOWN=${SLOWDOWN:-1}

# run_load NAME [OPTION...]
run_load() {
    run_audited "${@:2}" -- python3 -I -S -c "$(<"$BATS_TEST_DIRNAME/ceilings/load.py")" "$1"
}

# assert_stopped STATUS RULE
assert_stopped() {
    assert_status "$1"
    assert_contains "$stderr" "csbx: the job was stopped" "--$2"
    assert_report ".reason == \"$2\"" ".exit_code == $1"
    assert_audited ".event == \"limit\" and .rule == \"$2\""
}

assert_untroubled() {
    assert_status 0
    assert_not_audited '.event == "limit"'
}

timeouts() {
    run_audited --timeout 60s -- true
    assert_untroubled
    run_audited --timeout 300ms -- sh -c 'trap "" TERM INT HUP ALRM; setsid sleep 30 & sleep 30'
    assert_stopped 124 timeout
    assert_report '.wall_seconds >= 0.3 and .wall_seconds < 20'
}

@test "--timeout ends a job that ignores signals, with 124" {
    for_each_caller timeouts
}

@test "a timeout holds under run, and when the sentry hangs" {
    busybox_bundle sh -c 'echo ready; sleep 60'
    printf '{"version": 1, "timeout": "%ds"}' $((4 * SLOWDOWN)) >"$BUNDLE/policy.json"
    start_bundle --policy "$BUNDLE/policy.json"
    find_processes
    kill -STOP "$SENTRY"
    wait_for_bundle
    assert_status 124
}

teardown() {
    stop_bundle
}

processor_time() {
    run_audited --cpu-time $((800 * SLOWDOWN))ms -- sleep "$SLOWDOWN"
    assert_untroubled
    run_load unwaited --cpu-time 300ms
    assert_stopped 137 cpu-time
    assert_report ".cpu_seconds >= 0.3 and .cpu_seconds < 3 * $SLOWDOWN"
    # Nearly all of this is the sentry's work.
    run_audited --cpu-time 200ms --timeout 60s -- dd if=/dev/urandom of=/dev/null bs=1M
    assert_stopped 137 cpu-time
}

@test "--cpu-time counts all processes and the sentry, and not sleep" {
    for_each_caller processor_time
}

processors() {
    run_load busy_pair --cpus 0.3
    assert_untroubled
    assert_report '.cpu_seconds >= 0.3' '.cpu_seconds < 0.3 * .wall_seconds + 0.15'
    run_do --cpus 0.5 -- sh -c 'nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo
        grep -c "^cpu[0-9]" /proc/stat; cat /sys/fs/cgroup/cpu.max'
    assert_output 1 1 1 1 "50000 100000"
}

@test "--cpus slows a job to its share, which is what it sees" {
    for_each_caller processors
}

memory() {
    run_load shared --memory 100M
    assert_untroubled
    assert_report '.peak_memory_bytes > 40 * 1048576 and .peak_memory_bytes <= 100 * 1048576'
    for load in spread rewritten file_and_heap greedy; do
        run_load $load --memory 100M
        assert_stopped 137 memory
    done
    assert_report '.peak_memory_bytes < 1024 * 1048576'
}

@test "--memory counts shared pages once, and ends a job that needs more with 137" {
    for_each_caller memory
}

# run_shared ACTION KIND [OPTION...]
run_shared() {
    run_audited "${@:3}" -- python3 -I -S -c "$(<"$BATS_TEST_DIRNAME/ceilings/shared.py")" "$1" "$2"
}

# shared_memory KIND...
shared_memory() {
    for kind; do
        echo "$kind"
        run_shared exceed "$kind" --memory 100M
        assert_stopped 137 memory
        run_shared reuse "$kind" --memory 100M
        assert_untroubled
        assert_report '.peak_memory_bytes > 60 * 1048576 and .peak_memory_bytes <= 100 * 1048576'
    done
}

@test "shared memory counts after those who filled it have gone, and until it is unmapped" {
    call_as root
    shared_memory anonymous system_v
    call_as user
    shared_memory anonymous zero memfd closed_memfd dev_shm unlinked_dev_shm system_v
}

@test "shared memory is counted on the ptrace platform, and for the report's peak alone" {
    call_as user
    # shellcheck disable=SC2034 # for run_do
    DO_FLAGS=(--platform ptrace)
    run_shared exceed anonymous --memory 100M
    assert_stopped 137 memory
    run_shared reuse anonymous --memory unlimited
    assert_report '.peak_memory_bytes > 60 * 1048576 and .peak_memory_bytes <= 100 * 1048576'
}

sentry_memory() {
    run_audited --memory 64M -- sh -c 'dd if=/dev/zero of=/dev/shm/big bs=1M count=200 || rm /dev/shm/big && echo alive'
    assert_output alive
    assert_contains "$stderr" "No space left"
    assert_audited '.event == "limit" and .rule == "memory"'
    run_load pipes --memory 48M
    assert_output "Cannot allocate memory"
}

# bats test_tags=containment
@test "under --memory, a job that fills files or pipes gets an errno" {
    for_each_caller sentry_memory
}

processes() {
    run_audited --pids 5 -- sh -c 'for i in 1 2 3 4 5 6 7 8 9; do /bin/true | /bin/true | /bin/true; done'
    assert_untroubled
    run_load tasks --pids 40
    assert_output 40
    assert_audited '.event == "limit" and .rule == "pids"'
}

@test "--pids gives EAGAIN at exactly that many tasks" {
    for_each_caller processes
}
