#!/usr/bin/env bats
# --proxy, with tinyproxy and microsocks in the Internet of internet.bash. Only they have a name server.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load helpers
load 'do'
load lasting
load internet
load secrets

# No other process on the machine has it.
PASSWORD=correct$$horse

setup() {
    api_start
    unset https_proxy HTTPS_PROXY no_proxy NO_PROXY
    PROXY_LOG=$INTERNET/proxy.log
    printf '%s\n' "Port 3128" "LogLevel Connect" "BasicAuth me $PASSWORD" "ConnectPort "{22,80,443,8080,8443,81} \
        >"$INTERNET/tinyproxy.conf"
    "${INSIDE[@]}" timeout 200 tinyproxy -d -c "$INTERNET/tinyproxy.conf" >"$PROXY_LOG" 2>&1 3>&- &
    PROXIES=($!)
    "${INSIDE[@]}" timeout 200 microsocks -i ::1 -p 1080 -u me -P 'p@ss/w:rd%' >"$INTERNET/socks.log" 2>&1 3>&- &
    PROXIES+=($!)
    eventually proxies_listen
    HTTP=http://me:$PASSWORD@127.0.0.1:3128 SOCKS='socks5://me:p@ss%2Fw:rd%@[::1]'

    mkdir "$INTERNET/blind"
    echo "nameserver 192.0.2.53" >"$INTERNET/blind/resolv.conf"
    printf '127.0.0.1 localhost\n203.0.113.53 proxy.test\n203.0.113.2 near.example.test\n' >"$INTERNET/blind/hosts"
    DO_LAUNCHER=("${INSIDE[@]/%"$INTERNET"/$INTERNET/blind}")
    mkdir "$INTERNET/shown"
    cp "$CERTIFICATE" "$INTERNET/shown"
    FILES=(--ro "$INTERNET/shown:/mnt" --env CURL_CA_BUNDLE=/mnt/certificate.pem)
    call_as user
}

proxies_listen() {
    [[ $(nsenter --net="$INTERNET_NAMESPACE" ss -Hltn | grep -oE ':(3128|1080) ' | sort -u | wc -l) == 2 ]]
}

teardown() {
    down_all
    kill "${PROXIES[@]}"
    wait "${PROXIES[@]}" || true
    api_stop
}

GET='get() { curl -sf --max-time 30 "$@" || echo "curl $?"; }; '

# run_shell SCRIPT [OPTION...]: `get` is a quiet curl that prints its status if it fails.
run_shell() {
    run_audited "${FILES[@]}" "${@:2}" -- bash -c "$GET$1"
}

# assert_tunnels HOST:PORT...: tinyproxy was asked for exactly these.
assert_tunnels() {
    assert_equal "$(grep -oP 'Request .*: CONNECT \K\S+' "$PROXY_LOG" | sort -u | xargs)" "$*"
}

through() {
    run_shell 'get https://www.example.test/hello; get six.example.test:8080/hello; get 203.0.113.2/hello
        head -c 7 </dev/tcp/www.example.test/22; echo; head -c 5000000 /dev/zero | get -T - www.example.test/
        get secret.other.test; get six.example.test; get 203.0.113.1; get www.example.test -H Host:secret.other.test
        echo 2>/dev/null >/dev/udp/www.example.test/7 || echo no UDP' \
        --proxy "$1" --allow-net www.example.test --allow-net six.example.test:8080 --allow-net 203.0.113.2
    assert_output hello hello hello SSH-2.0 5000000 "curl 6" "curl 7" "curl 7" "curl 56" "no UDP"
    assert_audited '.event == "disconnect" and .name == "www.example.test" and .sent > 5000000' \
        '.event == "refusal" and .rule == "allow-net" and .subject == "six.example.test:80"'
    assert_unseen 'secret|udp'
}

@test "an HTTP proxy resolves and carries what the rules allow, on a host without a name server" {
    for_each_caller through "$HTTP"
    assert_tunnels 203.0.113.2:80 six.example.test:8080 www.example.test:{22,443,80}
}

@test "a SOCKS5 proxy does the same" {
    through "$SOCKS"
    grep -q 'connected to six.example.test:8080' "$INTERNET/socks.log"
}

@test "secrets, rules on requests and a browser's hello go through the proxy too" {
    local rule
    for rule in "$API" 0.0.0.0/0; do
        : >"$SEEN"
        run_audited --proxy "$HTTP" --secret "TOKEN@$API" --allow-net "$rule" -- \
            sh -c 'curl -sf -o /dev/null -H "Authorization: Bearer $TOKEN" "https://$0/"' "$API"
        assert_status 0
        assert_sent_to "$API"
    done
    run_shell 'get www.example.test/hello; get www.example.test/other; get -d x www.example.test/hello' \
        --proxy "$SOCKS" --allow-http 'GET www.example.test/hello'
    assert_output hello "curl 22" "curl 22"
    assert_unseen 'other|POST'
    cp "$BATS_TEST_DIRNAME/browsers/decoy.py" "$INTERNET/shown"
    run_shell '/usr/bin/python3 -IS /mnt/decoy.py www.example.test:443' --proxy "$HTTP" --allow-net www.example.test
    assert_output answered
    run --separate-stderr caller_csbx audit --policy "$AUDIT"
    assert_equal "$(jq -c '."allow-net"' <<<"$output")" '["www.example.test:443"]'
}

@test "--proxy env takes https_proxy and no_proxy, and the loopback is never proxied" {
    HTTPS_PROXY="me:$PASSWORD@proxy.test:3128/" NO_PROXY='localhost, .near.example.test;203.0.113.0/31' run_shell \
        'for host in www.example.test near.example.test 203.0.113.1 203.0.113.53 localhost; do get $host/hello; done
        env | grep -ci proxy || true' --proxy env --allow-net 0.0.0.0/0 --allow-net localhost:80
    assert_output hello hello hello hello hello 0
    assert_tunnels 203.0.113.53:80 www.example.test:80
}

@test "the job cannot address the proxy itself" {
    run_shell 'for host in localhost 127.0.0.2 proxy.test 203.0.113.53 203.0.113.1 www.example.test; do
        get $host:3128; done; get 240.1.2.3' --proxy "${HTTP/127.0.0.1/proxy.test}" \
        --allow-net 127.0.0.0/8 --allow-net proxy.test:3128 --allow-net 203.0.113.0/24 --allow-net 0.0.0.0/0
    assert_output "curl 7" "curl 7" "curl 7" "curl 7" "curl 7" "curl 7" "curl 7"
    assert_audited '.event == "refusal" and .rule == "proxy" and .subject == "proxy.test:3128"'
    assert_tunnels
}

# assert_cause PROXY DESTINATION CAUSE: two tries give the job an error, and the user one line.
assert_cause() {
    run_shell "curl -s $2; curl -s $2" --proxy "$1" --allow-net '*.example.test'
    assert_status 7
    [[ $stderr == "csbx: cannot connect to $2: the proxy "*"$3"* && $stderr != *$'\n'* && $stderr != *wrong* ]] ||
        fail "expected one line with: $3" "got: $stderr"
    assert_report ".message | contains(\"$3\")"
}

@test "an unreachable proxy, a refused login and a refused destination each get one line with the cause" {
    assert_cause localhost:3129 www.example.test:80 "cannot be reached: Connection refused"
    assert_cause http://192.0.2.1:3128 www.example.test:80 "cannot be reached: Network is unreachable"
    assert_cause http://me:wrong@127.0.0.1:3128 www.example.test:80 "refused the login"
    assert_cause http://127.0.0.1:3128 www.example.test:80 "asks for a login"
    assert_cause socks5h://me:wrong@localhost www.example.test:80 "refused the login"
    assert_cause socks5://localhost www.example.test:80 "asks for a login"
    assert_cause "$HTTP" www.example.test:82 "does not allow it: HTTP 403"
    assert_cause "$HTTP" missing.example.test:80 "cannot reach it: HTTP 5"
    assert_cause "$SOCKS" www.example.test:81 "cannot reach it: SOCKS5 reply"
    assert_cause 127.0.0.1:22 www.example.test:80 "does not answer in HTTP"
}

@test "a malformed proxy or an unset variable is refused without the password" {
    local value
    for value in ftp://me:hidden@host\ scheme https://me:hidden@host\ TLS http://me:hidden@host:0\ port \
        http://me:hidden\ port me:hidden@host/proxy.pac\ path 'http://me:hidden%0A@host control' \
        me:hidden@missing.test:1\ resolve env\ https_proxy env:UNSET\ UNSET; do
        run_do --proxy "${value% *}" -- true
        assert_do_refused --proxy "${value#* }"
        [[ $stderr != *hidden* ]]
    done
}

@test "a job that cannot connect while https_proxy is set is told of the option" {
    https_proxy=$HTTP run_shell 'curl -s www.example.test' --allow-net www.example.test
    assert_contains "$stderr" "could not reach www.example.test; https_proxy is set, and --proxy env"
    https_proxy=$HTTP run_shell 'curl -s 192.0.2.1' --allow-net 192.0.2.1
    assert_contains "$stderr" "could not reach 192.0.2.1:80; https_proxy is set"
    https_proxy=$HTTP run_shell 'get 192.0.2.1; get 203.0.113.1; false' --allow-net 0.0.0.0/0
    assert_equal "$stderr" ""
    run_shell 'curl -s 192.0.2.1' --allow-net 192.0.2.1
    assert_equal "$stderr" ""
}

# memory_has PID TEXT
memory_has() {
    /usr/bin/python3 -IS - "$@" <<'END'
import sys
with open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    for line in open(f"/proc/{sys.argv[1]}/maps"):
        start, end = (int(number, 16) for number in line.split()[0].split("-"))
        if line.split()[1].startswith("rw") and end - start < 1 << 28:
            memory.seek(start)
            if sys.argv[2].encode() in memory.read(end - start):
                sys.exit(0)
sys.exit(1)
END
}

@test "under up, the login is in no argument list, file or process below the broker, and rules still change" {
    up dev "${FILES[@]}" --audit "$AUDIT" --proxy "$HTTP"
    lasting_csbx update dev --allow-net www.example.test
    run_lasting exec dev -- sh -c "$GET get https://www.example.test/hello"
    assert_output hello
    run_lasting exec dev -- curl -s www.example.test:82
    assert_contains "$stderr" "does not allow it"

    local broker child
    broker=$(lasting_csbx state dev | jq .pid)
    assert_contains "$(tr '\0' ' ' <"/proc/$broker/cmdline")" "--proxy http://***"
    memory_has "$broker" "$PASSWORD"
    for child in $(pgrep -P "$broker"); do
        ! memory_has "$child" "$PASSWORD" || fail "$(<"/proc/$child/comm") has the password"
    done
    run grep -rlF "$PASSWORD" "${WORK%/*}"
    assert_status 1
    lasting_csbx update dev --no-net
    run_lasting exec dev -- sh -c "$GET get https://www.example.test/hello"
    assert_output "curl 6"
}

@test "a container takes the proxy from its policy file, with or without rules, and never from an annotation" {
    busybox_bundle sh -c 'wget -qO- www.example.test/hello; wget -qO- second.example.test/hello || echo no'
    configure --arg path "$INTERNET_NAMESPACE" '.linux.namespaces |= map(if .type == "network" then .path = $path else . end)'
    echo '{"proxy": "env:COMPANY_PROXY"}' >"$BUNDLE/policy.json"
    COMPANY_PROXY=$HTTP run_bundle --policy "$BUNDLE/policy.json"
    assert_output hello hello
    assert_tunnels {second,www}.example.test:80
    configure '.annotations["csbx.allow-net"] = "www.example.test"'
    COMPANY_PROXY=$HTTP run_bundle --policy "$BUNDLE/policy.json"
    assert_output hello no
    configure '.annotations = {"csbx.proxy": "127.0.0.1:1"}'
    COMPANY_PROXY=$HTTP run_bundle --policy "$BUNDLE/policy.json"
    assert_refused "can only tighten"
}
