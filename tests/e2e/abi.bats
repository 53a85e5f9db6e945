#!/usr/bin/env bats
# The tests in tests/abi, which pass on the host, run in the sandbox.

load helpers

setup() {
    # A million calls, which take minutes where waking an idle core is slow.
    # shellcheck disable=SC2034 # for csbx()
    TIME_LIMIT=(timeout --foreground --kill-after=5 400)
    busybox_bundle
    ABI=$(dirname "$CSBX")/abi-tests
    add_mount bind "$ABI" /abi-tests bind ro
    # The bundle's own /tmp is nosuid.
    add_mount tmpfs tmpfs /tmp
    grant_docker_capabilities
    configure '.process.noNewPrivileges = false | del(.process.rlimits)'
    mkdir "$BUNDLE/rootfs/data"
}

# assert_all_pass: nothing failed, and nothing was skipped.
assert_all_pass() {
    [[ $status == 0 && ${lines[-1]} == *" 0 failed, 0 skipped" ]] ||
        fail "status $status" "$(grep -v '^ok ' <<<"$output")" "$stderr"
}

@test "they pass on the seccomp platform" {
    run_script /abi-tests --platform=seccomp
    assert_all_pass
}

@test "they pass on the ptrace platform" {
    run_script /abi-tests --platform=ptrace
    assert_all_pass
}

@test "they pass with --strict" {
    run_script /abi-tests --strict
    assert_all_pass
}

@test "the file tests pass on hostfs" {
    configure '.root.readonly = false'
    run_script 'TMPDIR=/data /abi-tests file_'
    assert_all_pass
}

@test "the file tests pass on the overlay" {
    run_script 'TMPDIR=/data /abi-tests file_' --overlay
    assert_all_pass
}

# Enough lookups to start the sentry's name cache, which then works for a second at least.
WARM_UP='for i in $(seq 300); do [ -e /data/../data/../data/../data/missing ]; done'

# replay SEED FOLDER [GLOBAL-FLAG...]: the sandbox's transcript of random operations is the host's.
# Even seeds have the name cache.
replay() {
    run_script "[ $(($1 % 2)) = 1 ] || $WARM_UP
        ABI_SEED=$1 ABI_START=$2 ABI_TRANSCRIPT=/out/sandbox /abi-tests random_operations" "${@:3}"
    assert_all_pass
    diff "$BUNDLE/out/host" "$BUNDLE/out/sandbox"
}

# on_host SEED FOLDER
on_host() {
    ABI_SEED=$1 ABI_START=$2 ABI_TRANSCRIPT=$BUNDLE/out/host "$ABI" random_operations >/dev/null
}

@test "random file operations give the host's results on tmpfs, hostfs and the overlay" {
    mkdir "$BUNDLE/out"
    add_mount bind "$BUNDLE/out" /out bind
    add_mount tmpfs tmpfs /scratch
    configure '.root.readonly = false'
    for seed in 1 2 3; do
        mkdir "$BUNDLE/host$seed" "$BUNDLE/rootfs/data/$seed"
        on_host $seed "$BUNDLE/host$seed"
        replay $seed /scratch
        replay $seed /data/$seed --overlay
        replay $seed /data/$seed
    done
}

@test "random file operations on a populated overlay give the host's results and leave the disk alone" {
    mkdir "$BUNDLE/out"
    add_mount bind "$BUNDLE/out" /out bind
    for seed in 4 5 6; do
        mkdir "$BUNDLE/host$seed" "$BUNDLE/rootfs/data/$seed"
        on_host "1$seed" "$BUNDLE/host$seed"
        on_host "1$seed" "$BUNDLE/rootfs/data/$seed"
        on_host $seed "$BUNDLE/host$seed"
        before=$(fingerprint "$BUNDLE/rootfs")
        replay $seed /data/$seed --overlay
        [[ $(fingerprint "$BUNDLE/rootfs") == "$before" ]]
    done
}
