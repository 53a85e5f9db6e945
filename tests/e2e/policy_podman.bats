#!/usr/bin/env bats
# The policy under podman.
# shellcheck disable=SC2016 # inner shells expand these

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

@test "a policy and a link from --runtime-flag hold after restart and start, and a start fails without the policy" {
    echo '{"deny-path": ["/etc/group"]}' | write_on_host /run/home/kept.json
    podman --runtime-flag policy=/run/home/kept.json --runtime-flag network=none run --detach --name kept \
        "$IMAGE" "${IDLE[@]}"
    podman restart --time 0 kept
    assert_guarded podman exec kept
    podman stop --time 0 kept
    podman --runtime-flag strict start kept
    assert_guarded podman exec kept
    capture podman exec kept ls /sys/class/net
    assert_output lo

    podman stop --time 0 kept
    on_host rm kept.json
    capture podman start kept
    assert_status 125
    assert_contains "$stderr" "the policy of an earlier start" /run/home/kept.json
    podman rm kept
}

@test "a policy from --runtime-flag holds when podman restarts the container by itself" {
    echo '{"deny-path": ["/etc/group"]}' | write_on_host /run/again.json
    podman --runtime-flag policy=/run/again.json run --detach --name again --network none --restart on-failure:1 \
        "$IMAGE" sh -c 'cat /etc/group; test -e /again && echo again || { touch /again; exit 1; }'
    eventually prints again podman logs again
    run podman logs again
    assert_equal "$(grep -c 'Permission denied' <<<"$output")" 2
}

@test "a secret from a policy's file reaches its host from run and exec, after a restart too, and not the container" {
    local value=the-real-value host=127.0.0.1:8003
    echo "$value" | write_on_host /run/home/key
    echo "{\"secret\": [\"KEY@$host,file=key\"]}" | write_on_host /run/home/secret.json
    printf '#!/bin/sh\necho "$HTTP_X_KEY" >>/run/seen; printf "\\r\\n%%s\\n" "$HTTP_X_KEY"' |
        write_on_host /run/api/cgi-bin/echo
    on_host chmod +x /run/api/cgi-bin/echo
    start_daemon api busybox httpd -f -p "$host" -h /run/api
    eventually on_host busybox wget -q -O /dev/null "http://$host/cgi-bin/echo"

    local guarded=(podman --runtime-flag policy=/run/home/secret.json run --network host)
    local ask=(sh -c 'test "$(wget -q -O - --header "X-Key: $KEY" "http://$0/cgi-bin/echo")" = "$KEY" && echo "${KEY:0:4}"' "$host")
    capture "${guarded[@]}" --rm "$IMAGE" "${ask[@]}"
    assert_output csbx
    "${guarded[@]}" --detach --name keyed "$IMAGE" "${IDLE[@]}"
    podman restart --time 0 keyed
    capture podman exec keyed "${ask[@]}"
    assert_output csbx
    assert_equal "$(on_host cat /run/seen | xargs)" "$value $value"
    [[ $(podman inspect keyed) != *"$value"* ]]
    podman rm --force --time 0 keyed
}

@test "a container of podman's cannot shed its annotations by posing as a pause container" {
    assert_guarded podman run --rm --network none --annotation csbx.deny-path=/etc/group \
        --annotation io.kubernetes.cri.container-type=sandbox --annotation io.container.manager=other "$IMAGE"
}

@test "podman imports the layer that --changes writes" {
    capture on_host csbx 'do' --changes /run/changes.tar -- sh -ec 'mkdir /data; cd /data; echo text >é; ln é link
        truncate -s 1M sparse; echo end >>sparse; touch -d 1960-01-01 old'
    assert_output
    podman import --quiet /run/changes.tar changes >/dev/null
    podman export "$(podman create changes none)" | tar -xC "$BATS_TEST_TMPDIR" data
    cd "$BATS_TEST_TMPDIR/data"
    [[ $(<é) == text && é -ef link && $(tail -c +1048577 sparse) == end && -e old ]]
}
