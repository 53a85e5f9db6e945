#!/usr/bin/env bats
# pause and resume, as the guests see them: not at all.
# shellcheck disable=SC2016,SC2034 # the guest's shell expands these, and the helpers read $FLAGS

load helpers

setup() {
    busybox_bundle
    mkdir "$BUNDLE/shared"
    add_mount bind "$BUNDLE/shared" /tmp bind
}

teardown() {
    delete_containers
}

pause_once_and_find() {
    csbx pause "$ID" && has_status paused && csbx resume "$ID" && grep -qx "$1" "$BUNDLE/output"
}

has_grown_from() {
    (($(stat -c %s "$BUNDLE/shared/count") > $1))
}

@test "parked calls keep their deadline and progress and see no EINTR, and parents see no stop" {
    set_command /parked
    cc -static -pthread -D_GNU_SOURCE -o "$BUNDLE/rootfs/parked" "$BATS_TEST_DIRNAME/pause/parked.c"
    for FLAGS in "${MODES[@]:0:3}"; do
        start_container
        eventually pause_once_and_find "timed out"
        touch "$BUNDLE/shared/go"
        eventually has_status stopped
        run tail -n +3 "$BUNDLE/output"
        assert_output "ok "{read,write,poll,ppoll,epoll,accept,sigwait,waitid,timed}
        delete_containers
        rm "$BUNDLE/shared/go"
    done
}

@test "nothing runs in a paused storm of forks and execs, all of it does afterwards, and it can be killed" {
    set_command sh -c 'for _ in 1 2 3 4; do
        while /bin/echo | /bin/cat >>/tmp/count; do :; done && echo failed &
        done; sleep 600 & kill -STOP $!; echo ready; wait'
    for FLAGS in "${MODES[@]:0:2}" --cgroup-manager=disabled; do
        : >"$BUNDLE/shared/count"
        start_container
        for _ in {1..5}; do
            csbx pause "$ID"
            size=$(stat -c %s "$BUNDLE/shared/count")
            sleep 0.05
            run ! has_grown_from "$size"
            csbx resume "$ID"
            eventually has_grown_from "$size"
        done
        run csbx exec "$ID" sh -c 'cat /proc/[0-9]*/stat 2>/dev/null | grep -c ") T"' </dev/null
        assert_output 1
        [[ $(<"$BUNDLE/output") == ready ]]
        csbx pause "$ID"
        delete_containers
        has_ended "$(<"$BUNDLE/pid")"
    done
}
