#!/usr/bin/env bats
# The rows of docs/bounds.md. Under a memory limit a guest gets an errno, and the sandbox lives on.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load cgroups

setup_file() {
    cc -O1 -static -D_GNU_SOURCE -o "$BATS_FILE_TMPDIR/reach" "$BATS_TEST_DIRNAME/bounds/reach.c"
}

setup() {
    busybox_bundle sh -c 'read -r kind; /reach "$kind" && echo alive'
    cp "$BATS_FILE_TMPDIR/reach" "$BUNDLE/rootfs"
    configure '.process.cwd = "/tmp"'
    allow_descriptors 1048576
}

allow_descriptors() {
    configure --argjson most "$1" '.process.rlimits = [{type: "RLIMIT_NOFILE", soft: $most, hard: $most}]'
}

# assert_stopped "KIND ERRNO [COUNT]"...: each in a sandbox of its own. Without a count, ten or more will do.
assert_stopped() {
    local row kind code count wrong=()
    for row; do
        read -r kind code count <<<"$row"
        run csbx run "$BUNDLE" <<<"$kind"
        [[ $status == 0 && ${lines[*]} =~ ^$code\ ${count:-[0-9][0-9]+}\ alive$ ]] ||
            wrong+=("expected $row, got status $status and: $output")
    done
    ((!${#wrong[@]})) || fail "${wrong[@]}"
    assert_nothing_left
}

@test "what has a fixed bound stops at exactly that" {
    limit '{memory: {limit: (512 * 1048576)}, pids: {limit: 64}}'
    assert_stopped "symlinks ELOOP 40" "attributes ENOSPC 1024" "locks ENOLCK 65536" "timers EAGAIN 4096" \
        "inotify_instances EMFILE 1024" "watches ENOSPC 65536" "inotify_events EOVERFLOW 16384" \
        "epoll_nesting ELOOP 5" "pipe_size EPERM 1" "descriptors_in_flight ETOOMANYREFS 512" \
        "semaphore_sets ENOSPC 32000" "terminals ENOSPC 4096" "tasks EAGAIN 62" "segments ENOSPC 4096"
    allow_descriptors 100
    assert_stopped "descriptors EMFILE 97"
}

@test "what takes a host descriptor stops when the sentry has no more" {
    limit '{memory: {limit: (64 * 1048576)}}'
    # shellcheck disable=SC2034 # the helpers read it
    LAUNCHER=(prlimit --nofile=1024)
    assert_stopped "host_files ENFILE" "memfds ENFILE" "segments ENFILE"
}

@test "all else stops short of a small memory limit" {
    limit '{memory: {limit: (24 * 1048576), swap: (24 * 1048576)}}'
    assert_stopped "open_files ENOMEM" "inodes ENOSPC" "sparse_files ENOSPC" "file_bytes ENOSPC" \
        "path_depth (ENOSPC|ENOMEM)" "epoll_entries ENOMEM" "pipe_buffers ENOMEM" "unix_buffers (ENOMEM|ENOBUFS)" \
        "tcp_buffers (ENOMEM|ENOBUFS) [0-9]+" "memfds (ENOMEM|ENFILE)" "memfd_bytes ENOSPC" \
        "segment_bytes ENOSPC [0-9]+" "semaphores ENOMEM" "terminals ENOMEM" "host_files (ENOMEM|ENFILE)"
}

@test "busy threads beyond the fast path's slots make ordinary calls" {
    limit '{memory: {limit: (256 * 1048576)}}'
    # shellcheck disable=SC2034 # for csbx()
    EXTRA_FLAGS+=(--fast-path=on)
    # Their parent may have taken one.
    assert_stopped "slots ENOSPC 25[56]"
}
