#!/usr/bin/env bats
# containerd, with csbx behind its stock shim.
# shellcheck disable=SC2016 # the scripts are for the guest's shell

load helpers
load engine

setup_file() {
    start_host
    import_image "$IMAGE"
    printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' |
        write_on_host /etc/containerd/config.toml
    start_containerd
    podman save --quiet "$IMAGE" | ctr images import -
    start_daemon events ctr events
}

teardown_file() {
    stop_host
}

ctr() {
    on_host ctr "$@"
}

# ctr_run OPTION... IMAGE ID COMMAND...
ctr_run() {
    ctr run --runc-binary "$RUNTIME" --runc-root /run/containerd/csbx "$@"
}

# start_idle ID [OPTION...]
start_idle() {
    ctr_run --detach --log-uri "file:///run/$1.log" "${@:2}" "$IMAGE" "$1" "${IDLE[@]}"
    eventually on_host grep -qx ready "/run/$1.log"
}

# task_is ID STATUS
task_is() {
    ctr task list | grep -qE "^$1 .* $2"
}

@test "ctr run passes streams and the status, and says why a program cannot start" {
    assert_runtime ctr_run --rm "$IMAGE" which
    run --separate-stderr ctr_run --rm "$IMAGE" streams sh -c 'read -r line; echo $line; echo err >&2; exit 42' <<<in
    assert_status 42
    [[ $output == in && $stderr == err ]]
    capture ctr_run --rm "$IMAGE" missing missing
    assert_status 1
    assert_contains "$stderr" "executable file not found"
}

@test "containerd passes csbx its own flags by a wrapper" {
    only_for_csbx
    make_wrapper
    assert_guarded ctr run --runc-binary csbx-guarded --rm "$IMAGE" guarded
}

@test "ctr run --tty gives a terminal that follows a resize" {
    capture on_host python3 "$BATS_TEST_DIRNAME/engine/resize.py" \
        ctr run --runc-binary "$RUNTIME" --rm --tty "$IMAGE" terminal sh
    assert_output "status 7"
}

@test "ctr task exec, ps, metrics, pause, resume, kill and delete" {
    start_idle idle --memory-limit $((64 << 20))
    capture ctr task exec --exec-id one idle sh -c 'cat /proc/1/comm; exit 5'
    assert_status 5
    [[ $output == sh ]]

    capture ctr task ps idle
    assert_status 0
    capture on_host ps -o args= -p "$(awk 'NR > 1 { print $1 }' <<<"$output" | paste -sd,)"
    assert_contains "$output" "sh -c trap" "sleep 600"

    capture ctr task metrics --format json idle
    assert_status 0
    jq -e '(.memory.usage | objects // {usage: .}).usage > 0 and .pids.current >= 2
        and (.memory.usage_limit // .memory.usage.limit) == 67108864' <<<"$output"

    ctr task pause idle
    task_is idle PAUSED
    ctr task resume idle
    task_is idle RUNNING
    ctr task kill idle
    eventually task_is idle STOPPED
    capture ctr task delete idle
    assert_contains "$stderr" "exit code 3"
    ctr container delete idle
    [[ -z $(on_host find /sys/fs/cgroup /run/containerd -name idle) ]]
}

@test "containerd hears that memory ran out, and kills all of a container" {
    start_idle greedy --memory-limit $((48 << 20))
    capture ctr task exec --exec-id one greedy dd if=/dev/zero of=/dev/null bs=200M count=1
    assert_status 137
    eventually on_host grep -q '/tasks/oom .*greedy' /run/events.log
    task_is greedy RUNNING
    ctr task kill --all --signal KILL greedy
    eventually task_is greedy STOPPED
    capture ctr task delete greedy
    assert_contains "$stderr" "exit code 137"
}
