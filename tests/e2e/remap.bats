#!/usr/bin/env bats
# A file of a copy-on-write directory that is mapped before its first write.

load helpers

setup_file() {
    cc -static -O1 -D_GNU_SOURCE -I"$REPOSITORY" -pthread -o "$BATS_FILE_TMPDIR/remap" \
        "$BATS_TEST_DIRNAME"/{remap/remap.c,../abi/support.c,../check.c}
}

teardown() {
    delete_containers
}

make_lower() {
    mkdir "$1"
    head -c 8192 /dev/zero | tr '\0' a | tee "$1"/{0..63} >/dev/null
}

@test "earlier mappings see the write, on both platforms" {
    local lower=$BATS_TEST_TMPDIR/lower flag
    make_lower "$lower"
    for flag in --fast-path=eager --platform=ptrace; do
        run --separate-stderr csbx "$flag" 'do' --cow "$lower" --ro "$BATS_FILE_TMPDIR:/mnt" --env "LOWER=$lower" \
            -- /mnt/remap </dev/null
        [[ $status == 0 && ${lines[-1]} == "4 passed, 0 failed, 0 skipped" ]] || fail "$flag" "$output" "$stderr"
    done
}

@test "they also do while the container is paused again and again" {
    busybox_bundle sh -c 'echo ready; LOWER=/lower /remap; echo ended; exec sleep 600'
    cp "$BATS_FILE_TMPDIR/remap" "$BUNDLE/rootfs"
    make_lower "$BUNDLE/rootfs/lower"
    add_mount tmpfs tmpfs /tmp
    EXTRA_FLAGS+=(--overlay)
    configure '.root.readonly = false'
    start_container
    until grep -qx ended "$BUNDLE/output"; do
        csbx pause "$ID"
        csbx resume "$ID"
    done
    grep -qx "4 passed, 0 failed, 0 skipped" "$BUNDLE/output" || fail "$(<"$BUNDLE/output")"
}
