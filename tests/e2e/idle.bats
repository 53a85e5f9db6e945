#!/usr/bin/env bats
# What a sandbox costs while its guests do nothing.

load helpers

teardown() {
    stop_bundle
}

# wakeups PID...: how often their threads have gone to sleep.
wakeups() {
    local pid
    for pid; do
        cat "/proc/$pid/task/"*/status
    done | awk '/^voluntary_ctxt_switches/ {sum += $2} END {print sum}'
}

# sleeps_through SECONDS PID...
sleeps_through() {
    local before
    before=$(wakeups "${@:2}")
    sleep "$1"
    (($(wakeups "${@:2}") == before))
}

@test "an idle sandbox is small and all but asleep, and a signal from the host still reaches its guest" {
    busybox_bundle sh -c 'trap "exit 7" TERM; mkfifo /dev/silent; exec 4<>/dev/silent; echo ready; read -r line <&4'
    start_bundle
    find_processes
    TRIES=20 eventually sleeps_through 0.8 "$CSBX_PID" "$BROKER" "$SENTRY"
    kibibytes=$(awk '/^Pss:/ {sum += $2} END {print sum}' "/proc/$BROKER/smaps_rollup" "/proc/$SENTRY/smaps_rollup")
    ((kibibytes <= 4096)) || fail "the broker and the sentry take $kibibytes KiB"
    kill -TERM "$GUEST"
    wait_for_bundle
    ((status == 7)) || fail "status $status: $output"
}
