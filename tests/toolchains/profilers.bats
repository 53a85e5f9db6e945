#!/usr/bin/env bats
# Profilers get their samples from the threads that use the time.

load ../e2e/helpers

# shellcheck disable=SC2034 # for csbx()
TIME_LIMIT=(timeout --foreground --kill-after=5 900)

@test "Go's profiler sees threads that C code has made" {
    local platform
    debian_bundle
    configure 'del(.process.rlimits) | .mounts |= map(select(.destination != "/tmp"))'
    add_mount tmpfs tmpfs /tmp
    for platform in seccomp ptrace; do
        run_script 'go test -vet=off -v -run "^TestCgoPprofThread$" runtime' --platform=$platform
        assert_status 0
        assert_contains "$output" "--- PASS: TestCgoPprofThread"
    done
}
