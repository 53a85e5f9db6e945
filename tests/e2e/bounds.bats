#!/usr/bin/env bats
# The rows of docs/bounds.md. Under a memory limit a guest gets an errno, and the sandbox lives on.
# shellcheck disable=SC2016 # the guest's shell expands these
# shellcheck disable=SC2034 # the helpers read LAUNCHER and EXTRA_FLAGS

load helpers
load cgroups

setup_file() {
    cc -O1 -static -D_GNU_SOURCE -o "$BATS_FILE_TMPDIR/reach" "$BATS_TEST_DIRNAME"/bounds/*.c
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

# allow_stack KIB
allow_stack() {
    configure --argjson most $(($1 * 1024)) '.process.rlimits = [{type: "RLIMIT_STACK", soft: $most, hard: $most}]'
}

# relay_in_new_namespace [LAUNCHER...]: csbx starts in an empty network namespace, and the container shares it.
relay_in_new_namespace() {
    configure '.linux.namespaces -= [{type: "network"}]'
    LAUNCHER=(unshare --net sh -c 'ip link set lo up && exec "$@"' - "$@")
    EXTRA_FLAGS+=(--network=relay)
}

# assert_stopped "KIND OUTCOME [COUNT]"...: each in a sandbox of its own. Without a count, ten or more will do.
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
        "inotify_instances EMFILE 1024" "watches ENOSPC 65536" "inotify_events IN_Q_OVERFLOW 16384" \
        "epoll_nesting ELOOP 5" "pipe_size EPERM 1" "descriptors_in_flight ETOOMANYREFS 512" \
        "semaphore_sets ENOSPC 32000" "terminals ENOSPC 4096" "tasks EAGAIN 62" "segments ENOSPC 4096"
    allow_descriptors 100
    assert_stopped "descriptors EMFILE 97"
}

@test "message queues and AIO contexts stop at their bounds" {
    limit '{memory: {limit: (128 * 1048576)}}'
    assert_stopped "message_queues ENOSPC 32000" "messages EAGAIN 16384" "message_bytes ENOMEM" \
        "posix_queues ENOSPC 256" "posix_messages EAGAIN 10" "aio_contexts EAGAIN 4096" "aio_events EAGAIN 64"
    configure '.linux.sysctl = {"kernel.msgmni": "12", "kernel.msgmnb": "20", "fs.mqueue.queues_max": "30"}'
    assert_stopped "message_queues ENOSPC 12" "messages EAGAIN 20" "posix_queues ENOSPC 30"
}

@test "exits that a tracer has not waited for stop at their bound" {
    limit '{memory: {limit: (128 * 1048576)}}'
    assert_stopped "exited_tracees ENOMEM 4096"
}

@test "a process's groups, a terminal's output and the names of mapped files stop at their bounds" {
    limit '{memory: {limit: (128 * 1048576)}}'
    grant SETGID
    assert_stopped "groups EINVAL 16" "terminal_output EAGAIN 64" "mapped_names nameless 4096"
}

@test "arguments and environment together get a quarter of the stack, from 128 KiB to 6 MiB" {
    limit '{memory: {limit: (128 * 1048576)}}'
    for row in "256 1" "2048 4" "65536 48"; do
        read -r kib steps <<<"$row"
        allow_stack "$kib"
        assert_stopped "arguments E2BIG $steps"
    done
}

@test "a socket's buffers, queue, control data and groups stop at their bounds" {
    limit '{memory: {limit: (64 * 1048576)}}'
    assert_stopped "send_buffer cut 8" "receive_buffer cut 8" "udp_queue dropped 64" "netlink_queue ENOBUFS 164" \
        "netlink_requests dropped 256" "control_data ENOBUFS 20" "multicast_groups ENOBUFS 20"
}

@test "a listener queues one more than its backlog, which somaxconn caps" {
    limit '{memory: {limit: (64 * 1048576)}}'
    assert_stopped "backlog_of_ten waits 11" "backlog waits 4097" "unix_backlog EAGAIN 4097"
    configure '.linux.sysctl = {"net.core.somaxconn": "5000"}'
    assert_stopped "unix_backlog EAGAIN 5001"
}

@test "socket filters, UDP segments and deferred connections stop at their bounds" {
    limit '{memory: {limit: (64 * 1048576)}}'
    assert_stopped "filter_length EINVAL 4" "socket_filters ENOMEM" "udp_segments EINVAL 128" \
        "deferred_connections acceptable 11"
}

@test "the oldest port in TIME_WAIT makes way" {
    limit '{memory: {limit: (64 * 1048576)}}'
    assert_stopped "time_wait freed 8192"
}

@test "host sockets stop when the sentry has no more descriptors, and each is read only so far ahead" {
    limit '{memory: {limit: (64 * 1048576)}}'
    relay_in_new_namespace prlimit --nofile=1024
    assert_stopped "host_sockets ENFILE"
    relay_in_new_namespace python3 "$BATS_TEST_DIRNAME/bounds/flooded.py"
    assert_stopped "read_ahead waits 4"
}

@test "of a crowded namespace, guests see the first interfaces, addresses and routes" {
    limit '{memory: {limit: (64 * 1048576)}}'
    relay_in_new_namespace "$BATS_TEST_DIRNAME/bounds/crowded.sh"
    run_script 'ip -o link | wc -l; ip -o address | wc -l; ip route | wc -l
        ls /sys/class/net | wc -l; grep -c : /proc/net/dev; grep -vc ^Iface /proc/net/route'
    assert_output 64 128 256 64 64 256
}

@test "a low soft limit on csbx's descriptors is only the guests' default" {
    configure 'del(.process.rlimits)'
    LAUNCHER=(prlimit --nofile=64:1024)
    for platform in seccomp ptrace; do
        run_script 'ulimit -Sn; ulimit -Hn' --platform=$platform
        assert_output 64 1024
    done
}

@test "too low a hard limit on csbx's descriptors is refused, with the way out" {
    LAUNCHER=(prlimit --nofile=255)
    run_bundle
    assert_refused "hard limit on open files is 255" "needs 256" "ulimit -Hn"
}

@test "under the lowest hard limit, the sentry's caches leave descriptors for a guest's files" {
    limit '{memory: {limit: (64 * 1048576)}}'
    mkdir -p "$BUNDLE"/rootfs/many/{1..300}/folder
    LAUNCHER=(prlimit --nofile=256)
    # The later rounds find the name cache at work, and its folders watched.
    run_script 'for round in 1 2 3 4; do for top in /many/*; do
        [ -e $top/missing ] || [ -e $top/missing ] || true <$top/folder || exit; done; done; /reach host_files'
    assert_status 0
    [[ $output =~ ^ENFILE\ ([0-9]+)$ ]] && ((BASH_REMATCH[1] >= 64)) || fail "expected 64 files or more, got: $output"
}

@test "what takes a host descriptor stops when the sentry has no more" {
    limit '{memory: {limit: (64 * 1048576)}}'
    LAUNCHER=(prlimit --nofile=1024)
    mkdir -p "$BUNDLE"/rootfs/many/{1..10}/folder
    assert_stopped "host_files ENFILE" "memfds ENFILE" "segments ENFILE" "walks ENFILE [0-9]" "host_views ENFILE [0-9]"
}

@test "all else stops short of a small memory limit" {
    limit '{memory: {limit: (24 * 1048576), swap: (24 * 1048576)}}'
    assert_stopped "open_files ENOMEM" "inodes ENOSPC" "sparse_files ENOSPC" "file_bytes ENOSPC" \
        "path_depth (ENOSPC|ENOMEM)" "epoll_entries ENOMEM" "pipe_buffers ENOMEM" "unix_buffers (ENOMEM|ENOBUFS)" \
        "tcp_buffers (ENOMEM|ENOBUFS) [0-9]+" "memfds (ENOMEM|ENFILE)" "memfd_bytes ENOSPC" \
        "segment_bytes ENOSPC [0-9]+" "semaphores ENOMEM" "terminals ENOMEM" "host_files (ENOMEM|ENFILE)" \
        "generated_text ENOMEM"
    allow_stack 65536
    assert_stopped "arguments ENOMEM"
}

@test "busy threads beyond the fast path's slots make ordinary calls" {
    limit '{memory: {limit: (256 * 1048576)}}'
    EXTRA_FLAGS+=(--fast-path=on)
    # Their parent may have taken one.
    assert_stopped "slots served 25[56]"
}
