#!/usr/bin/env bats
# A sentry that has been taken over. broken_sentry/puppet.h says how the real one is made to act so.

load containment

setup_file() {
    cc -D_GNU_SOURCE -I"$REPOSITORY" -o "$BATS_FILE_TMPDIR/broken-sentry" \
        "$BATS_TEST_DIRNAME"/broken_sentry/*.c "$REPOSITORY/base/fd.c"
}

# start_job [OPTION...]: `csbx do`, in a network namespace that has only a loopback. Sets BROKER and SENTRY.
start_job() {
    unshare --net sh -ec 'ip link set lo up
        ip address add 203.0.113.1/32 dev lo; ip address add 203.0.113.2/32 dev lo; exec "$@"' sh \
        "${AS_CALLER[@]}" "$DO_CSBX" "${DO_FLAGS[@]}" 'do' "$@" -- /bin/sh -c 'echo ready; exec sleep 60' \
        </dev/null >"$RESULTS/output" 2>&1 3>&- &
    CSBX_PID=$!
    eventually grep -qsx ready "$RESULTS/output"
    BROKER=$(pgrep -P "$CSBX_PID" -x csbx-broker)
    SENTRY=$(pgrep -P "$BROKER" -x csbx-sentry)
}

# act NAME [ARGUMENT...]: fails, with a line for each, if the sentry got to do what it must not. It dies after.
act() {
    "${TIME_LIMIT[@]}" nsenter --net="/proc/$CSBX_PID/ns/net" "$BATS_FILE_TMPDIR/broken-sentry" "$SENTRY" "$@"
}

# assert_job_ends STATUS
assert_job_ends() {
    wait_for_bundle "$RESULTS/output"
    rm "$RESULTS/output"
    assert_status "$1"
}

make_folders() {
    mkdir -p rw/inner ro/inner cow scratch
    touch {rw,ro,cow}/file outside
    ln -s ../outside rw/relative
    ln -s "$PWD/outside" ro/absolute
}

walk_job() {
    "$REPOSITORY/rootfs-tools/busybox-bundle" bundle
    make_folders
    give_to_caller .
    start_job --rootfs bundle/rootfs --rw rw --ro ro --cow cow --audit "$AUDIT" --report "$REPORT" \
        --changes "$CHANGES" --memory 1G --cpu-time 1m --scratch scratch
    act files rw scratch/.csbx-scratch-*/* --read-only ro cow bundle/rootfs
    assert_job_ends 125
}

@test "a broken sentry reaches no file outside a job's mounts nor its results, and changes no read-only one" {
    for_each_caller walk_job
}

@test "a broken sentry reaches no file outside a container's mounts, and cannot write its cgroup" {
    cd "$BATS_TEST_TMPDIR"
    make_folders
    busybox_bundle sh -c 'cd /rw/inner; exec 3</ro/file; echo ready; sleep 60'
    add_mount bind "$PWD/rw" /rw bind
    add_mount bind "$PWD/ro" /ro bind ro
    configure '.linux.resources.memory.limit = 1073741824'
    for platform in seccomp ptrace; do
        FLAGS=--platform=$platform start_container
        SENTRY=$(pgrep -P "$(<"$BUNDLE/pid")" -x csbx-sentry)
        "${TIME_LIMIT[@]}" "$BATS_FILE_TMPDIR/broken-sentry" "$SENTRY" files rw --read-only ro "$BUNDLE/rootfs"
        csbx delete --force "$ID"
    done
}

forge_requests() {
    start_job --allow-net 203.0.113.1:7001
    act network
    assert_job_ends 125
}

@test "a broken sentry that forges requests reaches no address outside the policy" {
    call_as root
    forge_requests
    call_as user
    DO_FLAGS=(--platform=ptrace)
    forge_requests
}

@test "a broken sentry that makes a call outside its filter ends, and the job with it" {
    call_as root
    start_job
    act socket
    assert_job_ends 125
    assert_contains "$output" "the sentry was killed by signal 31"
}

@test "a broken sentry that floods the broker does not outlive the deadline" {
    call_as user
    start_job --timeout 2s --report "$REPORT"
    act flood
    assert_job_ends 124
    assert_report '.reason == "timeout"'
}

@test "a broken sentry that makes the broker wait does not outlive the deadline" {
    call_as root
    start_job --timeout 2s --report "$REPORT"
    act linger "$BROKER"
    assert_job_ends 124
    assert_report '.reason == "timeout"'
}

@test "a sentry that never finishes the creation does not outlive the deadline" {
    call_as root
    cp /bin/true program
    # The sentry waits for the host in its open of the program.
    DO_LAUNCHER=(python3 "$BATS_TEST_DIRNAME/broken_sentry/hold_open.py" program)
    run_do --timeout 100ms --ro . -- ./program
    [[ $status != 77 ]] || skip "this kernel has no fanotify permission events"
    assert_do_refused "was not ready in time"
}
