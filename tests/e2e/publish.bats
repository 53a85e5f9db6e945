#!/usr/bin/env bats
# Published ports and rules that change, on the host of internet.bash.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load helpers
load 'do'
load lasting
load internet

setup() {
    internet_start
    DO_LAUNCHER=("${INSIDE[@]}")
    cp "$BATS_TEST_DIRNAME/publish/peers.py" "$INTERNET"
    FILES=(--ro "$INTERNET:/mnt")
}

teardown() {
    [[ -z ${JOB:-} ]] || peer ask 127.0.0.1 5000 q
    down_all
    delete_containers
    internet_stop
}

GUEST_PY=(/usr/bin/python3 -IS /mnt/peers.py)

# peer FUNCTION [ARGUMENT...]: a function of peers.py, on the host.
peer() {
    nsenter --net="$INTERNET_NAMESPACE" /usr/bin/python3 -IS "$INTERNET/peers.py" "$@"
}

# serve_in_job 'ENDPOINT...' [OPTION...]: the host's port 5000 leads to the job's 127.0.0.1:6000.
serve_in_job() {
    : >"$RESULTS/output"
    # shellcheck disable=SC2086 # a word for each endpoint
    caller_csbx 'do' "${FILES[@]}" --audit "$AUDIT" --report "$REPORT" --publish 5000:6000 "${@:2}" -- \
        "${GUEST_PY[@]}" serve 127.0.0.1:6000 $1 </dev/null >"$RESULTS/output" 2>&1 3>&- &
    JOB=$!
    eventually grep -qx ready "$RESULTS/output"
}

serve_in_sandbox() {
    lasting_csbx exec dev -- sh -c '"$@" >/tmp/out 2>&1 & until grep -qs ready /tmp/out; do sleep 0.05; done' - \
        "${GUEST_PY[@]}" serve 127.0.0.1:6000 </dev/null
}

end_job() {
    peer ask 127.0.0.1 5000 q
    wait "$JOB"
    JOB=
}

# hold COMMAND...: starts the function `hold` of peers.py. assert_held has it try its connections again.
hold() {
    rm -f "$RESULTS/in" "$RESULTS/out"
    mkfifo "$RESULTS/in" "$RESULTS/out"
    "$@" <"$RESULTS/in" >"$RESULTS/out" 3>&- &
    HOLDER=$!
    exec {TO_HOLDER}>"$RESULTS/in" {FROM_HOLDER}<"$RESULTS/out"
    read -r -t 60 line <&"$FROM_HOLDER"
    [[ $line =~ ^(ok ?)+$ ]] || fail "the connections did not all work: $line"
}

assert_held() {
    echo >&"$TO_HOLDER"
    read -r -t 60 line <&"$FROM_HOLDER"
    assert_equal "$line" "$*"
}

end_holder() {
    exec {TO_HOLDER}>&- {FROM_HOLDER}<&-
    wait "$HOLDER"
}

# assert_one_line PART...
assert_one_line() {
    [[ $status != 0 && $stderr != *$'\n'* ]] || fail "expected a refusal in one line, got status $status: $stderr"
    assert_contains "$stderr" "$@"
}

# in_sandbox SCRIPT: `get` is a quiet curl that prints its status if it fails.
in_sandbox() {
    run_lasting exec dev -- sh -c 'get() { curl -sf --max-time 30 "$@" || echo "curl $?"; }; '"$1"
}

addresses() {
    serve_in_job '::1:6001 0.0.0.0:6002 :::6003 127.0.0.9:6004' --publish 5001:6001 --publish 0.0.0.0:5002:6002 \
        --publish '[::]:5002:6002' --publish '[::1]:5003:6003' --publish 203.0.113.2:5004:6004 \
        --publish 0.0.0.0:5005:6001 --publish 5009:6009
    assert_equal "$(peer ask 127.0.0.1 5000 w)" "127.0.0.1 to 127.0.0.1"
    assert_equal "$(peer ask 203.0.113.1 5000 w)" ConnectionRefusedError
    assert_equal "$(peer ask 127.0.0.1 6000 w)" ConnectionRefusedError
    assert_equal "$(peer ask 127.0.0.1 5001 w)" "::1 to ::1"
    assert_equal "$(peer ask 203.0.113.1 5002 w)" "203.0.113.1 to 192.0.0.2"
    assert_equal "$(peer ask 2001:db8::1 5002 w)" "192.0.0.1 to 192.0.0.2"
    assert_equal "$(peer ask ::1 5003 w)" "::1 to ::1"
    assert_equal "$(peer ask 203.0.113.2 5004 w)" "203.0.113.2 to 127.0.0.9"
    assert_equal "$(peer ask 203.0.113.1 5005 w)" "fd63:7362:7800::1 to ::1"
    assert_equal "$(peer ask 127.0.0.1 5009 w)" ConnectionResetError
    end_job
    assert_equal "$(peer ask 127.0.0.1 5000 w)" ConnectionRefusedError
    assert_audited '.event == "update" and .rule == "publish" and .subject == "[::1]:5003:6003"' \
        '.event == "disconnect" and .name == "(inbound)" and .pid > 0 and .received == 1 and .sent == 22' \
        '.event == "connect" and .name == "(inbound)" and .result == "ECONNREFUSED"'
}

@test "a published port is on 127.0.0.1 unless an address is given, and reaches a listener at any address" {
    for_each_caller addresses
}

@test "half-closes, resets and back-pressure pass through a published port" {
    call_as user
    serve_in_job ''
    assert_equal "$(peer half_close 5000)" True
    assert_equal "$(peer push_back 5000)" True
    assert_equal "$(peer crowd 5000)" 100
    assert_equal "$(peer ask 127.0.0.1 5000 r)" ConnectionResetError
    peer abort 5000
    eventually grep -qx ConnectionResetError "$RESULTS/output"
    end_job
}

@test "what comes in counts against the quota, and a published port opens nothing outward" {
    call_as user
    serve_in_job '' --net-quota 100K
    peer half_close 5000 2>/dev/null || true
    wait "$JOB" || true
    JOB=
    assert_report '.reason == "net-quota"'
    echo '{"publish": ["5000:7"]}' >policy.json
    run_audited --policy policy.json -- sh -c 'for url in 203.0.113.1 www.example.test localhost:80; do
        curl -s "$url"; echo $?; done'
    assert_output 7 6 7
    assert_audited '.event == "update" and .subject == "127.0.0.1:5000:7"'
    assert_unseen .
}

@test "a port that is in use, privileged or malformed is refused, with nothing made" {
    call_as user
    run_lasting up dev --publish 5000:80 --publish 8080:80 --audit "$AUDIT"
    assert_one_line "--publish 8080:80" "in use"
    [[ ! -e $AUDIT && -z $(lasting_csbx list -q) ]]
    local value
    for value in 81:80/"only root" 203.0.113.9:5000:80/"does not have" 8000/HOSTPORT:PORT 1:0/65535 70000:1/65535 \
        ::1:5000:80/brackets example.test:5000:80/address 0:80/"csbx up"; do
        run_do --publish "${value%/*}" -- true
        assert_do_refused --publish "${value#*/}"
    done
    run_do --publish 5000:80/udp -- true
    assert_do_refused "only TCP"
}

later_ports() {
    up dev "${FILES[@]}" --audit "$AUDIT"
    serve_in_sandbox
    run_lasting update dev --publish 5001:6000 --publish 8080:6000 --allow-net example.test
    assert_one_line "in use"
    run_lasting network dev
    assert_output

    lasting_csbx update dev --publish 5001:6000 --publish 0:6000
    local chosen
    chosen=$(lasting_csbx network --format json dev | jq -r '.publish[1] | split(":")[1]')
    hold peer hold tcp:127.0.0.1:5001 "tcp:127.0.0.1:$chosen"
    lasting_csbx update dev --unpublish 5001
    assert_held ConnectionResetError ok
    end_holder
    assert_equal "$(peer ask 127.0.0.1 5001 w)" ConnectionRefusedError
    run_lasting network dev
    assert_output "publish    127.0.0.1:$chosen:6000"
    run_lasting update dev --unpublish 5001
    assert_one_line "5001 is not published"
    lasting_csbx down dev
    assert_equal "$(peer ask 127.0.0.1 "$chosen" w)" ConnectionRefusedError
    assert_audited '.event == "update" and .operation == "remove" and .subject == "127.0.0.1:5001:6000"'
}

@test "ports are added to a running sandbox and taken from it" {
    for_each_caller later_ports
}

@test "a port leads to the next server after a rollback, and a connection through it keeps the sandbox from idling" {
    call_as user
    up dev "${FILES[@]}" --publish 5001:6000 --idle-timeout 3s
    lasting_csbx snapshot create dev ready
    serve_in_sandbox
    lasting_csbx rollback dev ready
    assert_equal "$(peer ask 127.0.0.1 5001 w)" ConnectionResetError
    serve_in_sandbox
    hold peer hold tcp:127.0.0.1:5001
    sleep 3.5
    assert_held ok
    end_holder
    eventually sandbox_has_status dev stopped
}

later_rules() {
    echo "203.0.113.2 listed.test" >>"$INTERNET/hosts"
    up dev "${FILES[@]}" --audit "$AUDIT"
    local script='get www.example.test/hello; get listed.test/hello; get 203.0.113.1/hello -H Host:listed.test'
    in_sandbox "$script"
    assert_output "curl 6" "curl 6" "curl 7"
    lasting_csbx update dev --allow-net www.example.test:80 --allow-net listed.test
    in_sandbox "$script"
    assert_output hello hello hello

    run_lasting update dev --revoke-net listed.test --revoke-net www.example.test
    assert_one_line 'no rule "www.example.test"'
    run_lasting update dev --no-net --allow-net 'http://x'
    assert_one_line "not a network rule"
    run_lasting network dev
    assert_output "allow-net  www.example.test:80" "allow-net  listed.test"

    # The address that the name had is forgotten, even once the name is allowed again.
    lasting_csbx update dev --revoke-net WWW.example.test.:80
    lasting_csbx update dev --allow-net www.example.test:80
    in_sandbox 'get 203.0.113.1/hello -H Host:www.example.test; get listed.test/hello'
    assert_output "curl 7" hello

    lasting_csbx pause dev
    lasting_csbx update dev --no-net
    lasting_csbx resume dev
    : >"$SEEN"
    in_sandbox "$script"
    assert_output "curl 6" "curl 6" "curl 7"
    assert_unseen .
    lasting_csbx down dev
    assert_equal "$(jq -r 'select(.event == "update" and .rule == "allow-net") | .operation' "$AUDIT" | xargs)" \
        "add add remove add remove remove"
    run_lasting audit "$AUDIT"
    assert_contains "$output" "--allow-net listed.test was removed"
}

@test "rules are added to a sandbox that started with none, revoked and cut, all at once or not at all" {
    for_each_caller later_rules
}

@test "connections and datagram peers that lose their rule are closed, and others go on" {
    call_as user
    up dev "${FILES[@]}" --audit "$AUDIT" --allow-net www.example.test:7 --allow-net second.example.test:7 \
        --allow-net 203.0.113.2 --allow-net localhost:7
    hold lasting_csbx exec dev -- "${GUEST_PY[@]}" hold {tcp,udp}:{www.example.test,localhost}:7 \
        tcp:second.example.test:7
    lasting_csbx update dev --allow-net other.test
    assert_held ok ok ok ok ok
    # The last was not inspected so far, which its name alone would need.
    lasting_csbx update dev --revoke-net www.example.test:7 --revoke-net 203.0.113.2
    assert_held ConnectionResetError ok PermissionError ok ConnectionResetError
    lasting_csbx update dev --no-net
    assert_held BrokenPipeError ConnectionResetError OSError ConnectionRefusedError BrokenPipeError
    end_holder
    lasting_csbx down dev
    assert_audited '.event == "refusal" and .subject == "www.example.test:7" and .detail == "its rule was revoked"'
}

@test "a container's update changes its owner's rules, and never those of its annotations" {
    busybox_bundle sh -c 'echo ready; sleep 100'
    configure --arg path "$INTERNET_NAMESPACE" '.annotations["csbx.allow-net"] = "203.0.113.1"
        | .linux.namespaces |= map(if .type == "network" then .path = $path else . end)'
    start_container
    run --separate-stderr csbx update "$ID" --allow-net 203.0.113.2
    assert_one_line "--policy"
    csbx delete --force "$ID"

    echo '{"allow-net": []}' >"$BUNDLE/policy.json"
    start_container --policy "$BUNDLE/policy.json"
    csbx update "$ID" --allow-net 203.0.113.0/24 --pids-limit 50
    run --separate-stderr csbx exec "$ID" sh -c 'for a in 1 2; do wget -qO- 203.0.113.$a/hello || echo no; done'
    assert_output hello no
    run --separate-stderr csbx update "$ID" --publish 5000:80
    assert_one_line "by its engine"
}
