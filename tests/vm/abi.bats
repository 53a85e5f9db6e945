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
    # Emulated, the full storm would take an hour. The console shows how far the tests have come.
    set_command env ABI_STORM_ROUNDS=2000 /abi-tests
    run tee /dev/console < <(csbx run "$BUNDLE" </dev/null 2>&1)
    echo "# ${lines[-1]}" >&3
    [[ ${lines[-1]} == *" 0 failed, 0 skipped" ]] || fail "$(grep -v '^ok ' <<<"$output")"
}
