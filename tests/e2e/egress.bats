#!/usr/bin/env bats
# Network rules and ceilings, against the servers of internet.bash.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load helpers
load 'do'
load internet

setup() {
    internet_start
    DO_LAUNCHER=("${INSIDE[@]}")
    cp "$BATS_TEST_DIRNAME/egress/guest.py" "$INTERNET"
    FILES=(--ro "$INTERNET:/mnt" --env CURL_CA_BUNDLE=/mnt/certificate.pem)
}

teardown() {
    stop_bundle
    internet_stop
}

GUEST_PY=(/usr/bin/python3 -IS /mnt/guest.py)

# run_guest 'FUNCTION [ARGUMENT...]' [OPTION...]: a function of guest.py.
run_guest() {
    # shellcheck disable=SC2086 # a word for each argument
    run_audited "${FILES[@]}" "${@:2}" -- "${GUEST_PY[@]}" $1
}

# run_shell SCRIPT [OPTION...]: `get` is a quiet curl that prints its status if it fails.
run_shell() {
    run_audited "${FILES[@]}" "${@:2}" -- sh -c 'get() { curl -sf --max-time 30 "$@" || echo "curl $?"; }; '"$1"
}

# assert_refusal SUBJECT [PART-OF-THE-REASON [RULE]]
assert_refusal() {
    assert_audited ".event == \"refusal\" and .rule == \"${3:-allow-net}\" and .pid > 0
        and .subject == \"$1\" and (.detail | contains(\"${2:-}\"))"
}

names() {
    : >"$SEEN"
    run_shell 'get http://www.example.test/hello; get https://WWW.example.test./hello
        echo body | get -T - https://www.example.test/; echo body | get -T - http://www.example.test/
        get http://six.example.test:8080/hello; get http://six.example.test/hello
        get http://secret.other.test/; get http://203.0.113.2/; get http://loopback.example.test:8080/' \
        --allow-net WWW.Example.Test. --allow-net six.example.test:8080 --allow-net loopback.example.test
    assert_output hello hello 5 5 hello "curl 7" "curl 6" "curl 7" "curl 7"
    assert_audited '.event == "lookup" and .name == "www.example.test" and .addresses == ["203.0.113.1"] and .pid > 0' \
        '.event == "connect" and .address == "[2001:db8::1]:8080" and .name == "six.example.test"' \
        '.event == "disconnect" and .address == "203.0.113.1:443" and .sent > 500 and .received > 500'
    assert_refusal six.example.test:80
    assert_refusal secret.other.test
    assert_refusal 203.0.113.2:80
    assert_refusal 127.0.0.1:8080 "loopback.example.test leads to a loopback address"
    assert_unseen 'secret|http loopback'
}

@test "a name rule opens that name's addresses on its ports, and nothing else" {
    for_each_caller names
}

addresses() {
    run_guest "reach 203.0.113.1:7 203.0.113.1:9 203.0.113.2:9 ::ffff:203.0.113.2:9 203.0.113.53:9 2001:db8::1:7
        127.0.0.1:8080 127.0.0.1:80 ::1:22 www.example.test:7" --allow-net 203.0.113.1:7 \
        --allow-net 203.0.113.2/31 --allow-net '[2001:db8::/32]:7' --allow-net 127.0.0.1:8080 --allow-net localhost:22
    assert_output "ok EACCES ok ok EACCES ok ok ECONNREFUSED ok unknown"
    assert_refusal 203.0.113.1:9
    assert_refusal 127.0.0.1:80

    run_guest "reach www.example.test:80 203.0.113.1:7 127.0.0.1:80 ::ffff:127.0.0.1:80 0.0.0.0:80 2001:db8::1:80" \
        --allow-net 0.0.0.0/0
    assert_output "ok EACCES ECONNREFUSED ECONNREFUSED ECONNREFUSED EACCES"
    assert_refusal www.example.test:7 "an address of this host"
    assert_refusal 127.0.0.1:80 "a loopback address"
}

@test "address rules open what they name, and 0.0.0.0/0 does not open the host" {
    for_each_caller addresses
}

no_network() {
    run_shell 'ls /sys/class/net; get http://203.0.113.1/; curl -s https://www.example.test/'
    assert_status 6
    [[ $output == $'lo\ncurl 7' ]] || fail "$output"
    assert_contains "$stderr" "--allow-net www.example.test"
    assert_refusal 203.0.113.1:80 "no network"
    assert_unseen .
}

@test "with no rule nothing leaves, and the attempts say which rule would help" {
    for_each_caller no_network
}

@test "only allowed names are asked for, in queries that the broker makes" {
    call_as user
    echo "203.0.113.53 listed.example.test" >>"$INTERNET/hosts"
    echo "search other.test" >>"$INTERNET/resolv.conf"
    run_guest lookups --allow-net '*.example.test' --allow-net short
    assert_output
    assert_seen "dns mixed.example.test 1" "dns middle.other.test 1" "dns short.other.test 1" "dns tcp.example.test 1"
    assert_unseen 'secret|listed| and |dns example.test'
    assert_audited '.event == "lookup" and .name == "missing.example.test" and .result == "ENOENT"'
    assert_refusal example.test
}

@test "a search goes on after an empty answer or a failure, and gives the addresses of one host" {
    call_as user
    echo "search example.test other.test" >>"$INTERNET/resolv.conf"
    run_guest searches --allow-net={empty,failing,four,blank}
    assert_output
}

@test "a request that names another host on an allowed address never leaves" {
    call_as user
    run_shell 'get -H "Host: secret.other.test" http://www.example.test/hello
        get --connect-to ::www.example.test: https://secret.other.test/hello
        get -k https://203.0.113.1/hello; get --http2-prior-knowledge http://www.example.test/hello
        get -x www.example.test:80 https://secret.other.test/' --allow-net www.example.test
    [[ $(grep -c '^curl ' <<<"$output") == 5 ]] || fail "$output"
    assert_refusal secret.other.test:80 "an address of www.example.test"
    assert_refusal secret.other.test:443
    assert_refusal 203.0.113.1:443 "without a server name"
    assert_refusal 203.0.113.1:80 "HTTP/2"
    assert_unseen '^(http|tls)'

    run_guest disguises --allow-net=www.example.test:{7,22,443}
    assert_output
    assert_unseen 'secret|udp .* 1200'
    assert_refusal 203.0.113.1:7 QUIC
}

@test "sockets that the broker keeps behave as Linux's do" {
    local function
    call_as user
    for function in streams datagrams; do
        "${INSIDE[@]}" python3 "$INTERNET/guest.py" "$function"
    done
    eventually grep -qx "discarded 3000000 end" "$SEEN"
    : >"$SEEN"
    for function in datagrams streams; do
        run_guest "$function" --allow-net 203.0.113.1 --allow-net 2001:db8::1
        assert_output
    done
    eventually grep -qx "discarded 3000000 end" "$SEEN"
    assert_seen "discarded 0 reset"
    assert_audited '.event == "connect" and .address == "203.0.113.1:1" and .result == "ECONNREFUSED"' \
        '.event == "disconnect" and .address == "203.0.113.1:7" and .sent == 8388608 and .received == 8388608'
}

@test "under do nothing comes in, the interfaces are made up, and the sentry holds no IP socket" {
    call_as root
    mkfifo input
    "${INSIDE[@]}" "$CSBX" 'do' "${FILES[@]}" --allow-net 203.0.113.1 -- "${GUEST_PY[@]}" isolation \
        0<>input >output 2>&1 3>&- &
    CSBX_PID=$!
    eventually grep -q . output
    [[ $(<output) == ready ]] || fail "$(<output)"
    run "${INSIDE[@]}" ss -Htuanp
    assert_contains "$output" csbx-broker
    [[ $output != *csbx-sentry* && $output != *":7000 "* ]] || fail "$output"
}

ceilings() {
    head -c 300000 /dev/zero >"$WEB_ROOT/large"
    local allow=(--allow-net www.example.test --allow-net 203.0.113.1:9)
    run_shell 'get http://www.example.test/large | get -T - http://www.example.test/' "${allow[@]}" --net-rate 1M
    assert_output 300000
    assert_report '.wall_seconds >= (.net_sent_bytes + .net_received_bytes) / 1048576 - 0.11' \
        '.net_sent_bytes > 300000 and .net_received_bytes > 300000'
    assert_audited '.event == "limit" and .rule == "net-rate"'

    run_shell 'get http://www.example.test/hello; get -o /dev/null http://www.example.test/large; echo more' \
        "${allow[@]}" --net-quota 100k
    assert_status 137
    [[ $output == hello ]] || fail "$output"
    assert_contains "$stderr" --net-quota
    assert_report '.reason == "net-quota"' '.net_sent_bytes + .net_received_bytes | . > 100000 and . <= 102400'
    assert_audited '.event == "limit" and .rule == "net-quota"'

    run_guest "dial_fast 50" "${allow[@]}" --net-connections 5
    assert_output
    assert_refusal 203.0.113.1:9 "" net-connections
}

@test "the ceilings slow traffic down, stop the job, and refuse connections" {
    for_each_caller ceilings
}

# bats test_tags=containment
@test "the sockets that the broker keeps are bounded" {
    call_as root
    ulimit -n 1024
    run_guest hoard --allow-net 203.0.113.1
    assert_output
}

# bats test_tags=containment
@test "an address that a second thread rewrites never gets past a rule" {
    call_as user
    cc -O2 -pthread -o "$INTERNET/race" "$BATS_TEST_DIRNAME/egress/race.c"
    run_do "${FILES[@]}" --allow-net 203.0.113.1 -- /mnt/race
    assert_status 0
    local passed refused
    read -r passed refused <<<"$output"
    ((passed > 100 && refused > 100 && passed + refused == 100000)) || fail "passed and refused: $output"
    assert_seen "tcp 203.0.113.1" "udp 203.0.113.1 0"
    assert_unseen 203.0.113.2
}

# container COMMAND...: a bundle in the servers' namespace, as a pod's member is.
container() {
    debian_bundle "$@"
    add_mount bind "$INTERNET/resolv.conf" /etc/resolv.conf bind
    configure --arg path "$INTERNET_NAMESPACE" '(.linux.namespaces[] | select(.type == "network")).path = $path'
    LAUNCHER=(unshare --net)
}

@test "annotations restrict a container, whose ports stay reachable and whose name server stays fixed" {
    container sh -c 'echo "nameserver 203.0.113.2" >/etc/resolv.conf
        python3 /mnt/guest.py reach www.example.test:80 second.example.test:80 127.0.0.1:80
        exec python3 /mnt/guest.py serve'
    configure '.annotations["csbx.allow-net"] = "www.example.test"'
    start_bundle
    run "${INSIDE[@]}" python3 "$INTERNET/guest.py" call
    assert_output "STREAM DATAGRAM"
    wait_for_bundle
    assert_output "ok unknown ECONNREFUSED" ready
    assert_seen "asked at 203.0.113.53"
    assert_unseen "asked at 203.0.113.2"

    run_bundle --network=packet
    assert_refused --network=packet "network rules"
}

@test "without rules a container's lookups and connections are audited all the same" {
    AUDIT=$BATS_TEST_TMPDIR/audit.jsonl
    container python3 /mnt/guest.py reach www.example.test:9 127.0.0.1:9
    jq -n --arg audit "$AUDIT" '{version: 1, $audit}' >"$BATS_TEST_TMPDIR/policy.json"
    run --separate-stderr csbx run --policy "$BATS_TEST_TMPDIR/policy.json" "$BUNDLE" </dev/null
    assert_output "ok ok"
    assert_audited '.event == "lookup" and .name == "www.example.test" and .addresses == ["203.0.113.1"]' \
        '.event == "disconnect" and .address == "203.0.113.1:9" and .name == "www.example.test"'
    assert_not_audited '.event == "refusal"'
}

@test "a relay that is not guarded passes on resets too" {
    container python3 /mnt/guest.py streams
    run_bundle --network=relay
    assert_output
    assert_seen "discarded 0 reset"
}
