#!/usr/bin/env bats
# The tests in tests/abi, in a sandbox on this older kernel, on the platform that csbx chooses for it.

load ../e2e/helpers

@test "the system call tests pass in the sandbox" {
    # shellcheck disable=SC2034 # for csbx()
    TIME_LIMIT=(timeout --foreground --kill-after=5 1800)
    busybox_bundle
    add_mount bind "$(dirname "$CSBX")/abi-tests" /abi-tests bind ro
    # The bundle's own /tmp is nosuid.
    add_mount tmpfs tmpfs /tmp
    grant_docker_capabilities
    configure '.process.noNewPrivileges = false | del(.process.rlimits)'
    run_script /abi-tests
    echo "# ${lines[-1]}" >&3
    [[ $status == 0 && ${lines[-1]} == *" 0 failed, 0 skipped" ]] ||
        fail "status $status" "$(grep -v '^ok ' <<<"$output")" "$stderr"
}
