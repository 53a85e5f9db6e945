#!/usr/bin/env bats
# Real programs give what they give under runc, on both platforms and with --strict, on a read-only root.

load helpers

setup() {
    debian_bundle
}

# assert_same_as_runc COMMAND...
assert_same_as_runc() {
    set_command "$@"
    run_bundle_under_runc
    assert_status 0
    [[ -n $output ]]
    local expected=$output expected_stderr=$stderr mode
    for mode in "${MODES[@]}"; do
        echo "with $mode:"
        # shellcheck disable=SC2086 # a list of flags
        run_bundle $mode
        assert_output "$expected"
        diff <(echo "$expected_stderr") <(echo "$stderr")
    done
}

@test "bash runs pipelines of coreutils" {
    assert_same_as_runc bash -eu /mnt/shell.sh
}

@test "python runs threads and subprocesses" {
    assert_same_as_runc python3 /mnt/threads.py
}

@test "gcc builds static and dynamic programs that run" {
    assert_same_as_runc bash -eu /mnt/compile.sh gcc -pie -no-pie -static -static-pie
}

@test "musl programs run, static and dynamic" {
    assert_same_as_runc bash -eu /mnt/compile.sh musl-gcc -pie -static
}

@test "make builds in parallel, and then only what changed" {
    assert_same_as_runc bash -eu /mnt/make.sh
}

@test "git makes the same commits" {
    assert_same_as_runc bash -eu /mnt/git.sh
}

@test "tar packs and unpacks a tree" {
    assert_same_as_runc bash -eu /mnt/tar.sh
}

@test "node reads files and runs a child" {
    assert_same_as_runc node -e "$(<"$BATS_TEST_DIRNAME/programs/files.js")"
}

@test "a static Go program runs" {
    mkdir "$BUNDLE/built"
    add_mount bind built /opt bind
    set_command env CGO_ENABLED=0 go build -o /opt/workers /mnt/workers.go
    run_bundle_under_runc
    assert_status 0
    assert_same_as_runc /opt/workers
}
