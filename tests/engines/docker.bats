#!/usr/bin/env bats
# Docker, set up with the file in contrib.
# shellcheck disable=SC2016,SC2154 # the scripts are for the guest's shell; bats sets stderr

load ../e2e/helpers
load ../e2e/engine

setup_file() {
    start_host
    link_programs "$("$BATS_TEST_DIRNAME/fetch-programs" docker)"
    for_runtime <"$REPOSITORY/contrib/docker-daemon.json" |
        jq '.runtimes.guarded = .runtimes.csbx + {runtimeArgs: ["--policy=/etc/csbx/policy.json"]}' |
        write_on_host /etc/docker/daemon.json
    start_daemon dockerd dockerd
    eventually docker import --change 'ENV PATH=/bin' /run/busybox.tar "$IMAGE"
}

teardown_file() {
    stop_host
}

docker() {
    on_host docker "$@"
}

# docker_run OPTION... IMAGE COMMAND...
docker_run() {
    docker run --runtime csbx --pull never "$@"
}

# start NAME OPTION... IMAGE COMMAND...: returns once it has printed "ready".
start() {
    docker_run --detach --name "$@" >/dev/null
    eventually prints ready docker logs "$1"
}

@test "docker run passes streams, a terminal and the status" {
    assert_runtime docker_run --rm "$IMAGE"
    run --separate-stderr docker_run --rm -i --init "$IMAGE" sh -c 'cat; echo err >&2; exit 42' <<<in
    assert_status 42
    [[ $output == in && $stderr == err ]]
    capture docker_run --rm "$IMAGE" /etc/passwd
    assert_status 126
    run -127 docker_run --rm "$IMAGE" missing
    capture on_host python3 "$REPOSITORY/tests/e2e/engine/resize.py" docker run --runtime csbx --rm -it "$IMAGE" sh
    assert_output "status 7"
}

@test "docker passes csbx its own flags by runtimeArgs" {
    only_for_csbx
    make_wrapper
    assert_guarded docker run --runtime guarded --rm "$IMAGE"
}

@test "docker exec, top, cp, pause, update and stop" {
    start idle "$IMAGE" "${IDLE[@]}"
    docker cp /etc/hostname idle:/root/in
    capture docker exec -u nobody idle sh -c 'id -un; exit 5'
    assert_status 5
    [[ $output == nobody ]]
    capture docker exec idle cat /root/in
    assert_output "$(</etc/hostname)"
    prints "sleep 600" docker top idle
    docker pause idle
    docker unpause idle
    docker update --memory 64m --memory-swap 64m idle
    prints "/ 64MiB" docker stats --no-stream idle
    docker stop idle
    capture docker wait idle
    assert_output 3
}

@test "docker publishes a port, over the packet link" {
    start published -p 8080:80 "$IMAGE" sh -c "$(serve_script 80 published)"
    capture fetch "$HOST_ADDRESS:8080"
    assert_output published
    capture fetch 127.0.0.1:8080
    assert_output published
    ! is_csbx || docker exec published grep -E '^segments_in [1-9]' /proc/net/csbx_packet
}

@test "docker's containers find each other by name on a user-defined network" {
    docker network create shared
    start web --network shared "$IMAGE" sh -c "$(serve_script 80 by-name)"
    capture docker_run --rm --network shared "$IMAGE" wget -q -O - http://web/
    assert_output by-name
}

# The host's own servers, which containers reach over their veth: HTTP on port 8000, and DNS.
start_outside_servers() {
    on_host test -e /run/www/index.html && return
    echo outside | write_on_host /run/www/index.html
    start_daemon web busybox httpd -f -p "$HOST_ADDRESS:8000" -h /run/www
    start_daemon dns python3 "$BATS_TEST_DIRNAME/name_server.py" "$HOST_ADDRESS"
    eventually on_host grep -q ready /run/dns.log
    eventually prints outside fetch "$HOST_ADDRESS:8000"
}

@test "docker's resolver finds an outside name for a container that has used the packet link" {
    start_outside_servers
    docker network create resolving
    capture docker_run --rm --network resolving --dns "$HOST_ADDRESS" "$IMAGE" sh -ec "
        wget -q -O - http://$HOST_ADDRESS:8000/
        nslookup -type=a outside.test | grep -x 'Address: $HOST_ADDRESS'
        [ $RUNTIME != csbx ] || grep -q '^segments_in [1-9]' /proc/net/csbx_packet"
    assert_output outside "Address: $HOST_ADDRESS"
}

@test "a container that joins another's network reaches that one and the outside, and is reached" {
    start_outside_servers
    start first -p 8081:81 "$IMAGE" sh -c "wget -q -O - http://$HOST_ADDRESS:8000/; $(serve_script 80 first)"
    start second --network container:first "$IMAGE" sh -c "$(serve_script 81 second)"
    capture docker exec second wget -q -O - "http://$HOST_ADDRESS:8000/" http://127.0.0.1/
    assert_output outside first
    capture docker exec first wget -q -O - "http://$HOST_ADDRESS:8000/" http://127.0.0.1:81/
    assert_output outside second
    capture fetch "$HOST_ADDRESS:8081"
    assert_output second
}

@test "docker reports OOMKilled" {
    capture docker_run --name greedy -m 48m --memory-swap 48m "$IMAGE" \
        sh -c 'sleep 1; exec dd if=/dev/zero of=/dev/null bs=200M count=1'
    assert_status 137
    capture docker inspect --format '{{.State.OOMKilled}}' greedy
    assert_output true
}
