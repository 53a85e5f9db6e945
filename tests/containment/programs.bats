#!/usr/bin/env bats
# The sentry is a program of its own, and has nothing of the trusted processes' but its plan.

load containment

@test "9: the sentry shares no address, canary, variable or heap with csbx and the broker" {
    busybox_bundle sh -c 'echo ready; sleep 60'
    # The annotation ends up in the heap of csbx, and the variable on its stack.
    local marker=marker-$RANDOM$RANDOM
    # shellcheck disable=SC2016 # jq's variable
    configure --arg marker "$marker" '.annotations.note = $marker'
    CSBX_TEST_SECRET=$marker start_bundle
    find_processes
    run python3 "$BATS_TEST_DIRNAME/programs/compare_memory.py" "$marker" "$CSBX_PID" "$BROKER" "$SENTRY"
    assert_output "csbx has the marker: True" "the sentry has the marker: False" "each uses its canary: True" \
        "the sentry has the broker's canary: False" "addresses in common: 0"
}

@test "9: the sentry runs from a sealed image, with no environment and no library but the C library" {
    busybox_bundle sh -c 'echo ready; sleep 60'
    start_bundle
    find_processes
    assert_equal "$(readlink "/proc/$SENTRY/exe") $(wc -c <"/proc/$SENTRY/environ")" "/memfd:csbx-sentry (deleted) 0"
    run python3 -c 'import fcntl, sys; print(fcntl.fcntl(open(sys.argv[1]), fcntl.F_GET_SEALS) & 15)' "/proc/$SENTRY/exe"
    assert_output 15
    assert_equal "$(grep -oE '/[^/]+\.so[^/]*$' "/proc/$SENTRY/maps" | grep -vE '^/(libc|ld-linux)[.-]')" ""
    # Texts that libseccomp, yajl and libcap hold.
    local texts='arm_fadvise64_64|lexical error|cap_dac_override'
    assert_equal "$(grep -acE "$texts" "/proc/$SENTRY/exe")" 0
}
