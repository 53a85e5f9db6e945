#!/usr/bin/env bats
# FIFOs and Unix sockets in bind mounts: what connects to the host and to other sandboxes, and what does not.
# shellcheck disable=SC2154,SC2016 # `run` sets stderr, and the job's shell expands scripts
# shellcheck disable=SC2034 # the helpers read DO_FLAGS

load helpers
load 'do'

PEER=(/usr/bin/python3 -I peer.py)

teardown() {
    delete_containers
}

prepare() {
    cp "$BATS_TEST_DIRNAME/through_mounts/peer.py" .
    mkfifo in out
    give_to_caller .
}

# in_background COMMAND...: sets $BACKGROUND.
in_background() {
    "$@" </dev/null 3>&- &
    BACKGROUND=$!
}

on_host() {
    timeout 20 "${AS_CALLER[@]}" "$@"
}

fifos_connect() {
    prepare
    head -c 1000000 /dev/urandom >data
    # The job opens first, and its other processes run meanwhile.
    in_background caller_csbx 'do' --rw . -- sh -c 'cat in >out & sleep 0.1; touch waiting; wait'
    eventually test -e waiting
    on_host sh -c 'cat data >in & cmp out data'
    wait "$BACKGROUND"
    # The host opens first, and writes only once the job's open has returned.
    in_background on_host sh -c 'exec 4>in; cat out >&4'
    run_do --rw . -- sh -c 'exec 4<in; echo round >out; cat <&4'
    assert_output round
    wait "$BACKGROUND"
}

@test "a FIFO in a writable bind carries bytes both ways, whichever end is opened first" {
    for_each_caller fifos_connect
}

@test "the FIFO tests of tests/abi pass in a writable bind" {
    call_as root
    for platform in seccomp ptrace; do
        DO_FLAGS=("--platform=$platform")
        run_do --rw . --ro "$(dirname "$CSBX")/abi-tests:/abi-tests" --env "TMPDIR=$WORK" -- /abi-tests file_fifo
        assert_contains "$output" " 0 failed, 0 skipped"
    done
}

@test "a FIFO in a read-only bind or under --cow connects only guests" {
    call_as root
    prepare
    exec 4<>in
    echo host >&4
    for kind in --ro --cow; do
        run_do $kind . -- sh -c 'echo guest >in & cat in'
        assert_output guest
    done
    read -r line <&4
    assert_equal "$line" host
}

# serve_in_job COUNT
serve_in_job() {
    in_background caller_csbx 'do' --rw . --timeout 30s -- "${PEER[@]}" serve socket "$1"
    eventually test -e socket.ready
}

others_connect() {
    prepare
    serve_in_job 7
    assert_equal "$(stat -c '%F %a %u' socket)" "socket 755 $CALLER_ID"
    for kind in --ro --cow; do
        run_do $kind . -- "${PEER[@]}" ask socket
        assert_output ECONNREFUSED
    done
    run_do --rw . -- "${PEER[@]}" ask socket
    assert_output "-1 echoed"
    # More than the guest's backlog.
    assert_equal "$(on_host "${PEER[@]}" ask socket 6 | uniq -c | xargs)" "6 -1 echoed"
    wait "$BACKGROUND"
    assert_equal "$(on_host "${PEER[@]}" ask socket)" ECONNREFUSED
}

@test "the host, and a job that can write there too, connect to a guest's socket, without credentials" {
    for_each_caller others_connect
}

@test "two containers of a pod, with different users, talk over a socket in a shared volume" {
    debian_bundle
    make_data_folder
    chmod 777 "$DATA"
    add_mount bind "$DATA" /srv bind rw
    configure '.annotations["io.kubernetes.cri.sandbox-id"] = "pod" | .process.capabilities = {}'
    for platform in seccomp ptrace; do
        rm -f "$DATA"/socket*
        configure '.process.user = {uid: 1000, gid: 2000, umask: 7}'
        set_command python3 -I /mnt/peer.py serve /srv/socket
        csbx --platform=$platform run --detach --bundle "$BUNDLE" "$ID-$platform" </dev/null >"$BUNDLE/output" 2>&1 3>&-
        eventually test -e "$DATA/socket.ready"
        set_command python3 -I /mnt/peer.py ask /srv/socket
        configure '.process.user = {uid: 1001, gid: 2001}'
        run_bundle --platform=$platform
        assert_output EACCES
        configure '.process.user.additionalGids = [2000]'
        run_bundle --platform=$platform
        assert_output "-1 echoed"
    done
}

@test "a pod's container connects to a guest's socket through a read-only volume too" {
    call_as root
    prepare
    serve_in_job 1
    debian_bundle "${PEER[@]}" ask socket
    add_mount bind "$WORK" /srv bind ro
    configure '.process.cwd = "/srv"'
    run_bundle
    assert_output ECONNREFUSED
    configure '.annotations["io.kubernetes.cri.sandbox-id"] = "pod"'
    run_bundle
    assert_output "-1 echoed"
    wait "$BACKGROUND"
}

@test "a host program's socket gets no connection without --host-sockets, whatever times a guest gives its file" {
    call_as root
    prepare
    in_background on_host "${PEER[@]}" serve socket
    eventually test -e socket.ready
    run_do --rw . -- sh -c 'touch -d @1.000050521 socket && exec "$@"' - "${PEER[@]}" ask socket
    assert_output ECONNREFUSED
    # The server takes only one connection.
    DO_FLAGS=(--host-sockets)
    run_do --rw . -- "${PEER[@]}" ask socket
    assert_output "0 echoed"
    wait "$BACKGROUND"
}
