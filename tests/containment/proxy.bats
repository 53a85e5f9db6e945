#!/usr/bin/env bats
# csbx-proxy parses hostile bytes while it holds the secrets, so it is to have nothing else.

load containment

# Sets PROXY, BROKER and SENTRY. The job is in a network namespace with no interface up.
start_job() {
    TOKEN=the-real-value MARKER=callers unshare --net "${AS_CALLER[@]}" "$DO_CSBX" 'do' --secret TOKEN@a.test -- \
        sh -c 'echo ready; exec sleep 60' </dev/null >"$RESULTS/output" 2>&1 3>&- &
    CSBX_PID=$!
    eventually grep -qsx ready "$RESULTS/output"
    BROKER=$(pgrep -P "$CSBX_PID" -x csbx-broker)
    SENTRY=$(pgrep -P "$BROKER" -x csbx-sentry)
    PROXY=$(pgrep -P "$BROKER" -x csbx-proxy)
}

has_nothing() {
    start_job
    assert_equal "$(field "$PROXY" Seccomp) $(field "$PROXY" NoNewPrivs)" "2 1"
    assert_equal "$((16#$(field "$PROXY" CapPrm) | 16#$(field "$PROXY" CapBnd)))" 0
    assert_equal "$(ls -A "/proc/$PROXY/root/")$(wc -l <"/proc/$PROXY/mountinfo") $(wc -c <"/proc/$PROXY/environ")" "1 0"
    assert_equal "$(readlink "/proc/$PROXY"/fd/* | sed 's/\[[0-9]*\]//; s|^/dev||' | xargs)" \
        "/null /null /null socket: anon_inode:[eventpoll]"
    local kind
    for kind in pid mnt net ipc uts; do
        assert_equal "$(readlink /proc/{"$PROXY","$BROKER","$SENTRY"}/ns/"$kind" | grep -cxF "$(readlink "/proc/$PROXY/ns/$kind")")" 1
    done
    assert_equal "$(grep -lE 'libssl|libcrypto' /proc/{"$PROXY","$BROKER","$SENTRY"}/maps)" "/proc/$PROXY/maps"
    stop_bundle
}

@test "9: the proxy has an empty root, namespaces of its own, a filter, and no capability, variable or file" {
    for_each_caller has_nothing
}

@test "the proxy is not dumpable, so it leaves no core" {
    call_as root
    start_job
    # Linux lets a process without CAP_SYS_PTRACE look only into a dumpable one, even of its own user.
    run setpriv --bounding-set -sys_ptrace readlink -v "/proc/$PROXY/cwd"
    assert_contains "$output" "Permission denied"
    setpriv --bounding-set -sys_ptrace readlink -v "/proc/$BROKER/cwd"
}

@test "6: a broken proxy can open no socket or file and run nothing, and its death ends the job" {
    cc -D_GNU_SOURCE -I"$REPOSITORY" -o "$BATS_TEST_TMPDIR/puppet" "$BATS_TEST_DIRNAME"/broken_sentry/*.c \
        "$REPOSITORY/base/fd.c"
    call_as user
    start_job
    "${TIME_LIMIT[@]}" "$BATS_TEST_TMPDIR/puppet" "$PROXY" proxy
    wait_for_bundle "$RESULTS/output"
    assert_status 125
    assert_contains "$output" "csbx-proxy died"
}
