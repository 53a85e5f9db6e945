#!/usr/bin/env bats
# csbx inside containers that runc runs, with the flags of docs/in-container.md.
# shellcheck disable=SC2154 # bats sets stderr

load ../e2e/helpers
load ../e2e/engine

setup_file() {
    RUNTIME=runc start_host
    import_image "$IMAGE"
    link_programs "$("$BATS_TEST_DIRNAME/fetch-programs" docker)"
    start_daemon dockerd dockerd
    eventually on_host docker import --change 'ENV PATH=/bin' /run/busybox.tar "$IMAGE"
}

teardown_file() {
    stop_host
}

# run_inside ENGINE [FLAG...]: a job that greets, and then takes too much memory.
run_inside() {
    capture on_host "$1" run --rm --network none --volume /usr/local/bin/csbx:/csbx:ro "${@:2}" "$IMAGE" \
        /csbx 'do' --memory 64M -- sh -c 'echo hello; exec tail /dev/zero'
}

runs_inside() {
    run_inside "$@"
    assert_status 137
    assert_equal "$output" hello
    assert_contains "$stderr" "more than 64M of memory"
}

@test "a job runs in Docker without its seccomp profile, as root and as a user with no capabilities" {
    local flags=(--security-opt seccomp=unconfined --security-opt apparmor=unconfined)
    runs_inside docker "${flags[@]}"
    flags+=(--user 1000 --cap-drop ALL --security-opt no-new-privileges --read-only)
    runs_inside docker "${flags[@]}" --tmpfs /tmp:exec
    run_inside docker "${flags[@]}"
    assert_status 125
    assert_contains "$stderr" "no place for the job's files" "read-only file system"
}

@test "a job runs in Docker under podman's seccomp profile" {
    runs_inside docker --security-opt seccomp=/usr/share/containers/seccomp.json --security-opt apparmor=unconfined
}

@test "under Docker's own seccomp profile, csbx names the obstacle" {
    run_inside docker --security-opt apparmor=unconfined
    assert_status 125
    assert_contains "$stderr" "seccomp filter" in-container.md
    run_inside docker --security-opt apparmor=unconfined --cap-add SYS_ADMIN
    assert_status 125
    assert_contains "$stderr" "seccomp profile must allow pivot_root"
}

@test "a job runs in podman under its seccomp profile" {
    for flag in --user=0 --user=1000 --cap-add=SYS_ADMIN; do
        runs_inside podman --security-opt apparmor=unconfined "$flag"
    done
}
