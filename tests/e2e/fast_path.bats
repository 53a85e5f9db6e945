#!/usr/bin/env bats
# The fast path: what it rewrites, and that a guest gains nothing by it.

load helpers

setup_file() {
    cc -static -O1 -D_GNU_SOURCE -I"$REPOSITORY" -pthread -o "$BATS_FILE_TMPDIR/guest" \
        "$BATS_TEST_DIRNAME/fast_path/guest.c"
}

setup() {
    grep -qw fsgsbase /proc/cpuinfo || skip "the fast path needs FSGSBASE"
    EXTRA_FLAGS+=(--fast-path=on)
    busybox_bundle
    cp "$BATS_FILE_TMPDIR/guest" "$BUNDLE/rootfs/bin"
    mkdir "$BUNDLE/data"
    add_mount bind "$BUNDLE/data" /data bind
}

teardown() {
    delete_containers
}

# assert_abi_passes SCRIPT GLOBAL-FLAG
assert_abi_passes() {
    # shellcheck disable=SC2034 # for csbx()
    TIME_LIMIT=(timeout --foreground --kill-after=5 400)
    add_mount bind "$(dirname "$CSBX")/abi-tests" /abi-tests bind ro
    add_mount tmpfs tmpfs /tmp
    grant_docker_capabilities
    configure '.process.noNewPrivileges = false | del(.process.rlimits)'
    run_script "$@"
    [[ $status == 0 && ${lines[-1]} == *" 0 failed, 0 skipped" ]] ||
        fail "status $status" "$(grep -v '^ok ' <<<"$output")" "$stderr"
}

@test "the ABI tests pass when every call site is rewritten at once" {
    assert_abi_passes '/abi-tests && TMPDIR=/data /abi-tests busy_calls/synchronous' --fast-path=eager
}

@test "they do so on the ptrace platform too" {
    assert_abi_passes '/abi-tests && TMPDIR=/data /abi-tests busy_calls/synchronous' --fast-path=eager --platform=ptrace
}

@test "the ABI tests that make many calls pass without it" {
    assert_abi_passes '/abi-tests busy_calls random_operations' --fast-path=off
}

@test "only a file's private code is rewritten, and nothing when it is off" {
    local others=({shared,writable,generated,dropped,replaced}": untouched")
    run_script 'guest sites' --fast-path=on
    assert_output "library: rewritten" "${others[@]}"
    run_script 'guest sites' --fast-path=off
    assert_output "library: untouched" "${others[@]}"
}

@test "a child has no access to its parent's slot, and calls go on when the slot is wiped or unmapped" {
    run_script 'guest lose-slot'
    assert_output
}

@test "a process that scribbles over its slot harms no other" {
    grant KILL SETUID
    configure '.process.rlimits += [{type: "RLIMIT_FSIZE", soft: 1048576, hard: 1048576}]'
    run_script 'guest scribble && guest sites | head -n 1' --network=none
    assert_output "library: rewritten"
}

@test "processes that are killed in mid-call give their slots back" {
    run_script 'guest kill' --fast-path=eager
    assert_output
}

@test "the audit log has every open of a busy loop, and rules hold in one" {
    local log=$BATS_TEST_TMPDIR/audit.jsonl
    run --separate-stderr csbx 'do' --audit "$log" --ro "$BATS_FILE_TMPDIR:/mnt" --deny-path '/tmp/hot-19??' \
        -- /mnt/guest opens </dev/null
    assert_status 0
    jq --exit-status --slurp 'map(select(.path // "" | startswith("/tmp/hot-")))
        | (map(select(.event == "open") | .path[9:] | tonumber) | .[:1900]) == [range(1900)]
            and (map(select(.event == "refusal")) | length) == 100' "$log"

    run --separate-stderr csbx 'do' --ro "$BATS_FILE_TMPDIR:/mnt" --deny-syscall umask -- /mnt/guest refusals </dev/null
    assert_output "2000 refused"
}

@test "a refused call is audited when the slot says that its thread is waiting" {
    local log=$BATS_TEST_TMPDIR/audit.jsonl
    run --separate-stderr csbx 'do' --audit "$log" --ro "$BATS_FILE_TMPDIR:/mnt" --deny-syscall swapoff \
        -- /mnt/guest feigned-wait </dev/null
    assert_status 0
    jq --exit-status --slurp 'any(.rule == "deny-syscall" and .subject == "swapoff")' "$log"
}

@test "a read or a poll waits in the stub, where signals interrupt or restart it and a stop leaves it be" {
    (($(nproc) > 1)) || skip "needs two processors"
    # The sentry and the thread have to run at the same moment, whatever else the host is doing.
    configure '.linux.resources.cpu.shares = 262144'
    run_script 'guest waits'
    assert_output
}

@test "csbx says why it kills a process that it cannot go on with" {
    add_mount bind "$(dirname "$CSBX")/abi-tests" /abi-tests bind ro
    add_mount tmpfs tmpfs /tmp
    run_script '/abi-tests registers_x86_64/a_thread_with_a_kernel_address_in_gs' --platform=ptrace
    assert_status 0
    assert_contains "$stderr" "csbx: killed process " " (abi-tests): the host refused to trace it"
}

@test "on one processor, or under a quota of less than two, the sentry and a thread take turns" {
    (($(nproc) > 1)) || skip "needs two processors"
    configure '.linux.resources.cpu.shares = 262144'
    run_script 'guest polling'
    assert_output "anywhere"
    LAUNCHER=(taskset --cpu-list "$(awk '/^Cpus_allowed_list/ {print $2 + 0}' /proc/self/status)")
    run_bundle
    assert_output "on the sentry's processor"
    run_script 'guest waits'
    assert_output
    # shellcheck disable=SC2034 # for csbx()
    LAUNCHER=()
    configure '.linux.resources.cpu += {quota: 150000, period: 100000}'
    run_script 'guest polling'
    assert_output "on the sentry's processor"
}

@test "pause stops a busy loop, which loses no call by it" {
    set_command guest count
    start_container
    local size
    for _ in 1 2 3 4 5; do
        csbx pause "$ID"
        size=$(stat -c %s "$BUNDLE/data/count")
        has_status paused
        [[ $(stat -c %s "$BUNDLE/data/count") == "$size" ]]
        csbx resume "$ID"
    done
    touch "$BUNDLE/data/stop"
    eventually grep -qx 'done' "$BUNDLE/output"
}

@test "an update that finds the sentry kept on one processor still counts them all" {
    set_command sh -c 'echo ready; exec sleep 600'
    start_container
    csbx update --pids-limit 100 "$ID"
    run csbx exec "$ID" grep -c ^processor /proc/cpuinfo
    assert_output "$(nproc)"
}
