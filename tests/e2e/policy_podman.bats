#!/usr/bin/env bats
# The policy under podman.

load helpers
load engine

setup_file() {
    start_host
    import_image "$IMAGE"
}

teardown_file() {
    stop_host
}

setup() {
    only_for_csbx
}

@test "podman's annotations enforce a timeout and an allow-list" {
    echo hello | write_on_host /run/www/index.html
    local port
    for port in 8001 8002; do
        start_daemon "web-$port" busybox httpd -f -p "$HOST_ADDRESS:$port" -h /run/www
        eventually prints hello fetch "$HOST_ADDRESS:$port"
    done
    local script='for port in 8001 8002; do wget -q -O - "http://$0:$port/" || echo "no $port"; done'
    capture podman --runtime=csbx run --rm "$IMAGE" sh -c "$script" "$HOST_ADDRESS"
    assert_output hello hello
    capture podman --runtime=csbx run --rm --annotation "csbx.allow-net=$HOST_ADDRESS:8001" \
        "$IMAGE" sh -c "$script" "$HOST_ADDRESS"
    assert_output hello "no 8002"

    capture podman --runtime=csbx run --rm --network none --annotation csbx.timeout=500ms \
        "$IMAGE" sh -c 'trap "" TERM; sleep 20'
    assert_status 124
}

@test "an annotation cannot loosen the policy that podman's owner has set" {
    echo '{"timeout": "500ms", "report": "report.json"}' | write_on_host /run/policy.json
    capture podman --runtime=csbx --runtime-flag=policy=/run/policy.json run --rm --network none \
        --annotation csbx.timeout=1h "$IMAGE" sleep 20
    assert_status 124
    [[ $(on_host jq -r .reason /run/report.json) == timeout ]]
    capture podman --runtime=csbx run --rm --network none --annotation csbx.rw=/:/host "$IMAGE" true
    [[ $status != 0 ]]
    assert_contains "$stderr" "annotation csbx.rw: an annotation can only tighten"
}
