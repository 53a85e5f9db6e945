#!/usr/bin/env bats
# `csbx audit --policy`, which learns a policy from audit logs.
# shellcheck disable=SC2016,SC2034 # the sandbox expands these; the helpers use DO_LAUNCHER

load helpers
load 'do'
load internet

teardown() {
    internet_stop
}

# learn LOG...: writes $POLICY, and sets stderr.
learn() {
    POLICY=$RESULTS/policy.json
    run --separate-stderr caller_csbx audit --policy "$@"
    assert_status 0
    echo "$output" >"$POLICY"
}

# assert_learned FILTER JSON
assert_learned() {
    assert_equal "$(jq -c "$1" "$POLICY")" "$2"
}

# log_of RECORD...: a log with these records, given without their braces and their first members.
log_of() {
    local record seq=0
    for record; do
        echo "{\"version\":1,\"seq\":$((seq++)),$record}"
    done
}

@test "a policy learned from pip install and a test run lets that job pass, and refuses a new host and program" {
    internet_start
    python3 -B "$BATS_TEST_DIRNAME/guide/make_index.py" "$WEB_ROOT"
    call_as user
    DO_LAUNCHER=("${INSIDE[@]}")
    cp "$CERTIFICATE" .
    printf '%s\n' '#!/bin/sh' 'PYTHONPATH=packages exec python3 -c "import inflection; print(inflection.pluralize(\"test\"))"' >check
    chmod +x check
    local job='python3 -m pip install --quiet --root-user-action=ignore --cert certificate.pem --target packages \
        --index-url https://index.example.test/simple inflection && cp check installed && ./check && ./installed'
    run_do --cow . --allow-net '*.example.test' --audit "$AUDIT" -- sh -c "$job"
    assert_output tests tests

    learn "$AUDIT"
    assert_equal "$stderr" ""
    assert_learned '."allow-net"' '["index.example.test:443"]'
    assert_learned '."allow-exec" | map(select(contains("/work/")))' "[\"$WORK/check\",\"at:$WORK/installed\"]"
    assert_learned '[.timeout, ."cpu-time", .memory, .pids, .disk, ."net-quota"] | all(. != null)' true
    run_do --cow . --policy "$POLICY" -- sh -c "$job"
    assert_output tests tests

    run_do --cow . --policy "$POLICY" -- python3 -c 'import socket; socket.create_connection(("second.example.test", 443))'
    assert_status 1
    assert_contains "$stderr" "--allow-net second.example.test"
    run_do --cow . --policy "$POLICY" -- sh -c 'cp /usr/bin/id other; ./other; id'
    assert_status 126
    assert_contains "$stderr" "./other: Permission denied" "id: Permission denied"
}

@test "requests and secrets are learned from a run through the proxy, and others are then refused" {
    internet_start
    call_as user
    DO_LAUNCHER=("${INSIDE[@]}" env SSL_CERT_FILE="$CERTIFICATE" KEY=not-for-the-policy)
    local job='curl -fsS -H "Authorization: Bearer $KEY" "https://api.example.test/$1?query"'
    run_do --allow-http '* api.example.test/**' --secret KEY@api.example.test --audit "$AUDIT" -- sh -c "$job" sh hello
    assert_output hello
    learn "$AUDIT"
    assert_learned '[."allow-net", ."allow-http", .secret]' \
        '[[],["GET api.example.test:443/hello"],["KEY@api.example.test:443"]]'
    run_do --policy "$POLICY" -- sh -c "$job" sh hello
    assert_output hello
    run_do --policy "$POLICY" --audit "$AUDIT" -- sh -c "$job" sh other
    assert_contains "$stderr" 403
    learn "$AUDIT"
    assert_contains "$stderr" "--allow-http 'GET api.example.test:443/other'"
    assert_learned '[."allow-net", ."allow-http"]' '[[],null]'
}

@test "what was refused stays refused, and is listed with the rule that would allow it" {
    call_as user
    echo secret >.env
    run_do --cow . --deny-path .env --deny-syscall uname --allow-exec /bin/sh --allow-exec /usr/bin/cat \
        --allow-exec /usr/bin/getent --allow-exec /usr/bin/uname --audit "$AUDIT" -- \
        sh -c 'cat .env; id; uname; getent hosts collector.example.test; true'
    learn "$AUDIT"
    assert_contains "$stderr" "add --allow-exec /usr/bin/id" "add --allow-net collector.example.test" "--deny-path '.env'"
    assert_learned '[."allow-net", ."deny-path", ."deny-syscall", any(."allow-exec"[]; endswith("/id"))]' \
        '[[],[".env"],["uname"],false]'
}

@test "--allow-exec at:GLOB runs what the job has made there, and nothing elsewhere" {
    call_as user
    run_do --allow-exec /bin/sh --allow-exec /bin/cp --allow-exec 'at:/tmp/*.ok' -- \
        sh -c 'cp /bin/echo /tmp/a.ok; cp /bin/echo /tmp/b; /tmp/a.ok ran; /tmp/b ran'
    assert_status 126
    assert_equal "$output" ran
    assert_contains "$stderr" "add --allow-exec at:/tmp/b"
    run_do --allow-exec at:relative -- true
    assert_do_refused "expected an absolute path"
}

@test "hosts, requests, secrets and programs are learned from several logs" {
    call_as root
    local connect='"event":"connect","protocol":"tcp","result":"ok"' request='"event":"request","status":200' i many=()
    for i in {1..9}; do
        many+=("$request"',"method":"GET","host":"api.test:443","path":"/simple/p'"$i"'/"')
    done
    log_of "$connect"',"address":"203.0.113.1:443","name":"api.test"' "${many[@]}" \
        "$request"',"method":"HEAD","host":"api.test:443","path":"/v1/x"' \
        "$request"',"method":"POST","host":"api.test:443","path":"/v1/x"' \
        '"event":"secret","operation":"use","name":"KEY","host":"api.test:443"' \
        "$connect"',"address":"203.0.113.1:443","name":"both.test"' \
        "$request"',"method":"GET","host":"both.test:443","path":"/"' \
        '"event":"change","operation":"rename","path":"/tmp/x","target":"/tmp/go-build123","result":"ok"' \
        '"event":"exec","path":"/tmp/go-build123/b1/a.test","result":"ok"' >first.log
    log_of "$connect"',"address":"203.0.113.1:443","name":"both.test"' \
        "$connect"',"address":"10.0.0.5:5432","name":"db.test"' "$connect"',"address":"[2001:db8::1]:22"' \
        "$connect"',"address":"127.0.0.1:41234","name":"(inbound)"' \
        '"event":"lookup","name":"only.test","result":"ok"' '"event":"lookup","name":"db.test","result":"ok"' \
        '"event":"exec","path":"/opt/a\\x1bb","result":"ok"' '"event":"exec","path":"/bin/gone","result":"ENOENT"' >second.log
    learn first.log second.log
    assert_learned '."allow-net"' '["10.0.0.5:5432","[2001:db8::1]:22","both.test:443","db.test:5432","only.test:9"]'
    assert_learned '."allow-http"' '["GET api.test:443/simple/**","HEAD,POST api.test:443/v1/x"]'
    assert_learned .secret '["KEY@api.test:443"]'
    assert_learned '."allow-exec"' '["at:/opt/a?b","at:/tmp/*/b1/a.test"]'
    assert_contains "$stderr" "the policy has no timeout"
}

@test "ceilings get headroom, unless a job ran into them" {
    call_as root
    log_of '"event":"limit","rule":"pids"' '"event":"disconnect","sent":1000000,"received":20000000' \
        '"event":"end","wall_seconds":100.5,"cpu_seconds":0.2,"peak_memory_bytes":209715200,"peak_tasks":10,"peak_disk_bytes":0' >job.log
    learn job.log
    assert_learned '[.timeout, ."cpu-time", .memory, .pids, .disk, ."net-quota"]' '["410s","30s","416M","10","64M","48M"]'
    assert_contains "$stderr" "ran into --pids"
}

@test "audit --policy names a log that it cannot read" {
    call_as root
    log_of '"event":"start"' >good.log
    echo text >bad.log
    run --separate-stderr caller_csbx audit --policy good.log bad.log
    assert_refused "bad.log: no audit record"
    run --separate-stderr caller_csbx audit good.log good.log
    assert_refused "only --policy takes several"
}
