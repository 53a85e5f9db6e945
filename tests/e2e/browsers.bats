#!/usr/bin/env bats
# What browsers and curl --http2 send under a name rule. tests/toolchains has Chromium, and servers with ECH.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load helpers
load 'do'
load internet

setup() {
    internet_start
    DO_LAUNCHER=("${INSIDE[@]}")
    cp "$BATS_TEST_DIRNAME/browsers/decoy.py" "$INTERNET"
    "${INSIDE[@]}" timeout 200 python3 -B "$BATS_TEST_DIRNAME/browsers/server.py" "$INTERNET" >"$INTERNET/output" 2>&1 3>&- &
    SERVER=$!
    eventually grep -qx ready "$INTERNET/output"
    call_as user
}

teardown() {
    kill "$SERVER"
    wait "$SERVER" || true
    internet_stop
}

# run_decoys PORT[:NAME]...
run_decoys() {
    run_audited --ro "$INTERNET:/mnt" "--allow-net=www.example.test:"{443,4442,4443,22,80} -- \
        /usr/bin/python3 -IS /mnt/decoy.py "${@/#/www.example.test:}"
}

@test "a hello with a decoy ECH extension reaches a server that has no keys for ECH, after one probe" {
    run_decoys 443 443 443 4443 4442
    assert_output "answered answered answered answered answered"
    assert_equal "$(grep -c '^tls www.example.test' "$SEEN")" 4
    assert_equal "$(count_audited '.event == "disconnect" and .address == "203.0.113.1:443"')" 4
}

@test "such a hello is refused for another name, inside a tunnel, or if the server's answer shows nothing" {
    run_decoys 443:secret.other.test 80:+www.example.test 80
    assert_output "reset reset reset"
    assert_audited '.event == "refusal" and .subject == "secret.other.test:443"' \
        '.event == "refusal" and (.detail | contains("does not begin its connection"))' \
        '.event == "refusal" and (.detail | contains("did not show whether it decrypts"))'
    assert_unseen secret
}

@test "curl --http2 works over plain HTTP with a server that upgrades, and later requests are still judged" {
    run_audited --allow-net www.example.test:8081 -- sh -c 'url=www.example.test:8081
        curl -s --http2 -H Last:1 $url $url --next -s --http2 -H Host:secret.other.test $url; echo $?'
    assert_output "www.example.test:8081 1" "www.example.test:8081 1" 56
    assert_audited '.event == "refusal" and .subject == "secret.other.test:8081"'
}
