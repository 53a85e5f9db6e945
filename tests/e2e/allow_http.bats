#!/usr/bin/env bats
# --allow-http, against the servers of secrets.bash.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load helpers
load 'do'
load internet
load lasting
load secrets

setup() {
    api_start
    call_as user
    RULES=(--allow-http 'GET,HEAD api.example.test/simple/**' --allow-http 'GET api.example.test/@*%2f*')
    # The servers are on csbx's own host, where a port has to be named. The rules above narrow these.
    RULES+=(--allow-net=api.example.test:{8443,8081,22,7})
}

teardown() {
    down_all
    api_stop
}

@test "a host gets the allowed requests alone, and a refusal is a 403 that names the rule" {
    run_shell 'get "https://$API/simple/a?private=1"; get http://api.example.test:8081/simple/b
        head -c 3000000 /dev/zero | get --data-binary @- -H Expect: -w "%{http_code}\n" https://$API/simple/c; false' \
        "${RULES[@]}"
    assert_status 1
    assert_equal "$(head -n 4 <<<"$output")" "GET /simple/a?private=1 0
GET /simple/b 0
csbx refused the request POST $API/simple/c: no rule allows it
The host is under --allow-http 'GET,HEAD api.example.test/simple/**'"
    assert_equal "${output##*$'\n'}" 403
    assert_contains "$stderr" "to allow it, add --allow-http 'POST $API/simple/c'"
    assert_audited ".event == \"request\" and .method == \"GET\" and .host == \"$API\" and .path == \"/simple/a\"
        and .status == 200 and .sent == 0 and .received == 26 and .pid > 0"
    assert_not_audited '.event != "exec" and (tostring | contains("private=1"))'
    assert_unseen POST
}

@test "paths are judged after normalising, and ambiguous ones and overrides are refused" {
    run_guest paths "${RULES[@]}"
    assert_output judged "403 403 403 403 403"
    assert_equal "$(grep '^api api' "$SEEN" | cut -d' ' -f4 | xargs)" \
        "/simple /simple/ /simple/a/b?q=../.. /simple/b /simple/%61 /@scope%2fname /simple/absolute"
}

@test "no other protocol or host name passes to such a host, and HTTP/2 alone gets a clear refusal" {
    run_guest other_protocols "${RULES[@]}" --allow-net second.example.test:8443
    assert_output "reset Permission denied reset reset reset"
    assert_contains "$stderr" "does not speak HTTP/2"
    assert_unseen '^udp|^api .*:'
    run_shell 'get --http2 https://$API/simple/a; get --http2 http://api.example.test:8081/simple/b' "${RULES[@]}"
    assert_output "GET /simple/a 0" "GET /simple/b 0"
}

@test "a host that shares the address stays end to end, and is no way around the rules" {
    run_shell 'get https://$API/simple/a; get --cacert /mnt/authority.pem -X PUT https://www.example.test:8443/b
        get http://www.example.test:8081/c --next -sH "Host: api.example.test" http://www.example.test:8081/admin' \
        "${RULES[@]}" --allow-net=www.example.test:{8443,8081}
    assert_equal "$(head -n 3 <<<"$output" | xargs)" "GET /simple/a 0 PUT /b 0 GET /c 0"
    assert_unseen /admin
}

@test "a rule can name an address or localhost, and many connections can start at once" {
    run_shell 'for host in https://203.0.113.2:8443 https://localhost:8443 http://127.0.0.1:8081; do
        get -o /dev/null -w "%{http_code} " $host/a -o /dev/null $host/b; done' \
        --allow-http 'GET 203.0.113.2/a' --allow-http '* localhost/a'
    assert_output "200 403 200 403 200 403 "
    run_guest many_connections "${RULES[@]}"
    assert_output 400
}

@test "update --no-net takes rules on requests away too" {
    up dev "${RULES[@]}" --allow-net other.test --audit "$AUDIT"
    run_lasting exec dev -- curl -s "https://$API/simple/a"
    assert_output "GET /simple/a 0"
    run_lasting network dev --format json
    jq -e '(."allow-net" | index("other.test") and all(contains(" ") | not)) and (."allow-http" | length > 0 and all(contains(" ")))' <<<"$output"
    lasting_csbx update dev --no-net
    run_lasting exec dev -- curl -s "https://$API/simple/a"
    assert_status 6
    lasting_csbx down dev
    assert_audited '.event == "update" and .rule == "allow-http" and (.subject | contains("/simple/"))'
}

@test "an annotation narrows the owner's requests, and widens none" {
    debian_bundle sh -c 'curl -s -w "%{http_code} " -o /dev/null -o /dev/null -o /dev/null "https://$0/{a,b,c}"' "$API"
    configure 'del(.linux.namespaces[] | select(.type == "network"))
        | .annotations["csbx.allow-http"] = "GET,HEAD api.example.test:8443/b; GET api.example.test:8443/c"'
    add_mount bind "$INTERNET/resolv.conf" /etc/resolv.conf bind ro
    echo '{"allow-http": ["GET api.example.test:8443/a", "GET api.example.test:8443/b"]}' >policy.json
    LAUNCHER=("${INSIDE[@]}")
    run_bundle --policy policy.json
    assert_output "403 200 403 "
}

@test "a malformed rule is refused by name" {
    local rule
    for rule in example.org 'GET example.org' 'get a.test/' 'GET, HEAD a.test/' 'GET https://a.test/' 'GET a.test:0/' \
        'GET a.test/a?b' 'GET a.test/../a' 'GET a.test/a**' 'GET a.test/{a,b}' 'GET a.test/%zz'; do
        run_do --allow-http "$rule" -- true
        assert_do_refused "--allow-http: \"$rule\" is not a rule on requests"
    done
    run_do --allow-net 'GET a.test/' -- true
    assert_do_refused "not a network rule"
}
