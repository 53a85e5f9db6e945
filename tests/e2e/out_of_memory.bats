#!/usr/bin/env bats
# Memory that runs out while the sentry copies for a process costs that process alone.

load helpers
load cgroups

setup_file() {
    cc -O1 -static -o "$BATS_FILE_TMPDIR/greedy" "$BATS_TEST_DIRNAME/out_of_memory/greedy.c"
}

setup() {
    busybox_bundle
    cp "$BATS_FILE_TMPDIR/greedy" "$BUNDLE/rootfs"
    limit '{memory: {limit: (32 * 1048576), swap: (32 * 1048576)}}'
}

# assert_killed_alone WAY...: the shell is the OOM killer's next choice, and has to outlive every round.
assert_killed_alone() {
    local flags way
    for flags in --platform=seccomp --fast-path=off --platform=ptrace; do
        for way; do
            run_script "for round in \$(seq 4); do /greedy $way; echo $way \$?; done" "$flags"
            assert_output "$(yes "$way 137" | head -n 4)" || fail "with $flags"
        done
    done
}

@test "a process that reads a file, a pipe or a socket into fresh memory is killed alone" {
    assert_killed_alone file pipe socket
}

@test "so is one that has filled most of the memory by itself, and then reads or writes" {
    assert_killed_alone late-read late-write
}
