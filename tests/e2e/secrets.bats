#!/usr/bin/env bats
# --secret, against the servers of secrets.bash.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # for the guest's shell; the helpers use and set variables

load helpers
load 'do'
load internet
load lasting
load secrets

setup() {
    api_start
    call_as root
}

teardown() {
    stop_bundle
    down_all
    delete_containers
    api_stop
}

authenticates() {
    run_shell 'echo "$TOKEN" | cut -c-4; get https://$API/private/hello
        curl -su "user:$TOKEN" https://$API/private/hello; curl -s https://$API/private/hello
        head -c 3000000 /dev/zero | get -T - https://$API/upload' "${SECRET[@]}"
    assert_output csbx hello hello denied "PUT /upload 3000000"
    assert_equal "$stderr" ""
    assert_equal "$(count_audited ".event == \"secret\" and .name == \"TOKEN\" and .host == \"$API\" and .pid > 0")" 3
    assert_audited '.event == "request" and .method == "PUT" and .path == "/upload" and .status == 200 and .sent == 3000000'
    assert_contains "$(caller_csbx audit "$AUDIT")" "secret TOKEN sent to $API" "GET $API/private/hello"
}

@test "the job has a stand-in, the host gets the value, in Basic credentials too, and each use is audited" {
    for_each_caller authenticates
}

@test "git clones and pushes, and Python is let in, with a token that the job cannot print" {
    make_repository
    call_as user
    DO_FLAGS=(--platform=ptrace)
    run_shell 'git clone -q "https://user:$TOKEN@$API/repository.git" 2>/dev/null; cd repository
        git -c user.name=A -c user.email=a@example.test commit -qm pushed --allow-empty; git push -q origin HEAD:main
        /usr/bin/python3 -c "if 1:
            import urllib.request as web
            from pip._vendor import requests
            url, headers = \"https://$API/private/hello\", {\"Authorization\": \"$TOKEN\"}
            print(web.urlopen(web.Request(url, headers=headers)).read().decode() + requests.get(url, headers=headers).text)"
        env; cat /proc/*/environ .git/config' "${SECRET[@]}"
    assert_equal "$(head -n 2 <<<"$output" | xargs)" "hello hello"
    [[ $output != *"$TOKEN"* ]]
    assert_equal "$(git -C "$INTERNET/repository.git" log --format=%s main)" pushed
}

@test "an echo of the value comes back as the stand-in, however it is cut, coded or placed" {
    run_guest echoes "${SECRET[@]}"
    assert_output {body,chunks,gzip,deflate,stored}" Bearer STAND-IN" "base64 [True, True, True]" \
        'json "Bearer STAND-IN"' "basic True" "close Bearer STAND-IN" "raw head 4 False" "raw chunks 2 False" \
        "cut False" "unreadable 502 502 403"
    assert_unseen 'TRACE|"Range"|gzip, br'
}

@test "events and WebSocket messages pass as they come, with the stand-in for the value" {
    run_guest streams "${SECRET[@]}"
    assert_output "event data: one" "event no line end;" "event data: Bearer STAND-IN" "control Bearer STAND-IN" \
        "message Bearer STAND-IN" "message Bearer STAND-IN" "message ping"
    assert_unseen permessage-deflate
}

@test "a redirect, a second host, another port, an address and plain HTTP get only the stand-in" {
    run_shell 'export CURL_CA_BUNDLE=$SSL_CERT_FILE
        for url in https://www.example.test:8443 https://api.example.test:9443 https://203.0.113.2:8443; do
            get --location-trusted "https://$API/echo/redirect?$url/private/hello"
        done
        get http://api.example.test:8081/private/hello
        for host in $API www.example.test:8443; do
            curl -so /dev/null -w "%{certs}" https://$host | grep -m1 -o "Issuer:CN = [a-z]*"
        done' "${SECRET[@]}" --secret TOKEN@api.example.test:8081 --allow-net api.example.test:8081 \
        --allow-net api.example.test:9443 --allow-net www.example.test:8443 --allow-net 203.0.113.2 \
        --env SSL_CERT_FILE=/mnt/authority.pem
    assert_output denied denied denied denied "Issuer:CN = csbx" "Issuer:CN = authority"
    assert_sent_to "$API"
    assert_contains "$stderr" "TOKEN: api.example.test:8081 got only the stand-in"
}

@test "a forged Host, and a smuggled or oversized request, are refused" {
    run_guest forgeries "${SECRET[@]}" --allow-net www.example.test:8443
    assert_output "403 403 403 403 403 403" "400 400 400 400 400 400 400 400 400" "400 400 431 505" 1
    assert_unseen 'www.example.test|GET /two'
    assert_audited '.event == "refusal" and .rule == "secret" and (.detail | contains("another host"))'
}

@test "plain HTTP gets the value only on the loopback, and not at a port that leads back to the job" {
    run_shell 'get http://localhost:8081/private/hello; get -H "Host: $API" http://localhost:8081/private/hello
        /usr/bin/python3 -c "if 1:
            import socket, subprocess
            listener = socket.create_server((\"\", 8000))
            subprocess.Popen([\"curl\", \"-sH\", \"Key: $TOKEN\", \"http://127.0.0.1:9000\"])
            print(b\"Key: $TOKEN\" in listener.accept()[0].recv(999))"' \
        "${SECRET[@]}" --secret TOKEN@localhost --allow-net localhost --publish 9000:8000
    assert_output hello "curl 56" True
    assert_sent_to localhost:8081
}

@test "a secret does not allow its host, and a bad certificate gets the job an error and the user the cause" {
    run_shell 'get https://$API/private/hello' --secret "TOKEN@$API" --allow-net www.example.test
    assert_output "curl 6"
    run_shell 'for _ in 1 2; do get -o /dev/null -w "%{http_code}\n" https://api.example.test:7443/; done' \
        --secret TOKEN@api.example.test --allow-net api.example.test:7443
    assert_output 502 502
    [[ $stderr == "csbx: "*"api.example.test:7443: the server's certificate is not trusted: self-signed"* ]]
    [[ $stderr != *$'\n'* ]]
    run_shell 'get https://www.other.test:8443/' --secret TOKEN@www.other.test --allow-net www.other.test:8443
    assert_contains "$stderr" "hostname mismatch"
    assert_sent_to
}

@test "what a job sends just before it ends still arrives, and is audited" {
    run_guest send_and_leave "${SECRET[@]}"
    assert_status 0
    eventually grep -q 'POST /farewell' "$SEEN"
    assert_audited '.event == "request" and .path == "/farewell" and .sent == 1000000'
}

@test "the authority is new each time, holds for its hosts alone, and is in no layer of changes" {
    local script='openssl x509 -in "$NODE_EXTRA_CA_CERTS" -noout -pubkey -ext nameConstraints'
    run_shell "$script" "${SECRET[@]}" --allow-http 'GET *.other.test/' --changes "$CHANGES"
    assert_contains "$(xargs <<<"$output")" \
        "critical Permitted: DNS:api.example.test DNS:other.test Excluded: IP:0.0.0.0/0.0.0.0"
    assert_equal "$(tar -tf "$CHANGES" | grep -E '^(\./)?(dev|etc)')" ""
    local first=$output
    run_shell "$script" "${SECRET[@]}" --allow-http 'GET *.other.test/'
    [[ $output != "$first" ]]
    run_shell 'ls /dev/csbx 2>/dev/null; echo "$SSL_CERT_FILE"' --allow-net api.example.test
    assert_output ""
}

@test "an image's own roots stay trusted beside the authority, and one that has none gets the host's" {
    busybox_bundle
    local count='grep -c BEGIN "$SSL_CERT_FILE"; cmp -n 500 "$SSL_CERT_FILE" "$0"'
    run_do "${SECRET[@]}" --rootfs "$BUNDLE/rootfs" --ro /etc/ssl/certs/ca-certificates.crt:/hosts -- sh -c "$count" /hosts
    assert_output $(($(grep -c BEGIN /etc/ssl/certs/ca-certificates.crt) + 1))

    install -D "$CERTIFICATE" "$BUNDLE/rootfs/etc/ssl/cert.pem"
    tar -C "$BUNDLE/rootfs" -cf layer.tar .
    python3 "$BATS_TEST_DIRNAME/rootfs/image.py" add layout image amd64 '{}' layer.tar
    up dev "${SECRET[@]}" --image layout
    run_lasting exec dev -- sh -c "$count" /etc/ssl/cert.pem
    assert_output 2
}

@test "large bodies and a compression bomb pass a slow reader in bounded memory" {
    truncate --size 100M "$WEB_ROOT/large"
    up dev "${SECRET[@]}"
    run_lasting exec dev -- sh -c 'for path in private/large echo/bomb; do
        curl -sH "Authorization: $TOKEN" "https://$0/$path" | { sleep 0.5; wc -c; }; done' "$API"
    assert_output 104857600 104857600
    local proxy
    proxy=$(pgrep -P "$(lasting_csbx state dev | jq .pid)" -x csbx-proxy)
    [[ $(awk '/VmHWM/ {print $2}' "/proc/$proxy/status") -lt 20000 ]]
}

@test "a server that never answers does not keep csbx once the job has given up" {
    TIME_LIMIT=(timeout --foreground 40)
    run_shell 'get --max-time 0.5 https://api.example.test:9/; get --max-time 0.5 http://api.example.test:9/' \
        --secret TOKEN@api.example.test --allow-net api.example.test:9
    assert_output "curl 28" "curl 28"
    assert_audited '.event == "request" and .status == 0 and .detail == "the job hung up"'
}

# refuses PART OPTION...
refuses() {
    run_do "${@:2}" -- true
    assert_do_refused "$1"
    [[ $stderr != *real-value* ]] || fail "it printed the value: $stderr"
}

@test "bad secrets are refused by name, and never printed" {
    refuses "--secret: MISSING: the variable is not set" --secret MISSING@a.test
    BAD=$'real-value\nmore' refuses "BAD: the value has a line break" --secret BAD@a.test
    BAD='' refuses "BAD: the value is empty" --secret BAD@a.test
    BAD=real-value refuses "not its value" --secret real-value@a.test
    refuses "looks like a key" --secret real-value_aB3dEf6hIj9lMn2pQr5t@a.test
    echo "export KEY=$TOKEN" >settings
    refuses "KEY: $WORK/settings sets a variable" --secret KEY@a.test,file=settings
    refuses "TOKEN: the value comes from" --secret "TOKEN=$TOKEN@a.test"
    refuses "TOKEN: it names no host" --secret TOKEN
    refuses "TOKEN: a secret goes to one host" --secret 'TOKEN@*.a.test'
    refuses "TOKEN: HOST is a name" --secret TOKEN@a.test:0
    refuses "the job's variable TOKEN would hand it the value" --secret TOKEN@a.test --env TOKEN
    refuses "the job's variable URL would" --secret TOKEN@a.test --env "URL=https://$TOKEN@a.test"
    SSL_CERT_FILE=/missing refuses "SSL_CERT_FILE: /missing" --secret TOKEN@a.test
    mkdir project
    echo "$TOKEN" >project/token
    ln -s project/token link
    refuses "KEY: the job can see its file" --secret KEY@a.test,file=link --cow project
    ln project/token copy
    refuses "has a hard link" --secret KEY@a.test,file=copy --cow project
    iconv -t UTF-16 project/token >wide
    refuses "UTF-16" --secret KEY@a.test,file=wide
}

# assert_only_proxy_holds_value PID: of that process and all below it.
assert_only_proxy_holds_value() {
    local pids=$1 level=$1
    while level=$(pgrep -d, -P "$level"); do
        pids+=,$level
    done
    assert_contains "$(ps -o comm= -p "$pids")" csbx-broker csbx-sentry
    # shellcheck disable=SC2086 # a word for each
    assert_equal "$(python3 -B "$BATS_TEST_DIRNAME/secrets/search_memory.py" ${pids//,/ })" csbx-proxy
}

@test "of a job's processes, csbx itself included, only the proxy has the value" {
    [[ -z ${CSBX_SANITIZED:-} ]] || skip "the sanitizers keep a copy of the environment"
    ALIAS=$TOKEN "${INSIDE[@]}" "$DO_CSBX" 'do' "${SECRET[@]}" -- sh -c \
        'curl -su "user:$TOKEN" "https://$0/echo/gzip" >/dev/null && echo ready && exec sleep 60' "$API" \
        </dev/null >output 3>&- &
    CSBX_PID=$!
    eventually grep -qx ready output
    assert_only_proxy_holds_value "$CSBX_PID"
}

# step PATH: a step of the sandbox `dev` gets that path.
step() {
    run_lasting exec dev -- sh -c 'curl -sH "Authorization: $TOKEN" "https://$0" | sed "s/$TOKEN/STAND-IN/"' "$API$1"
}

rotates() {
    local real=$TOKEN
    TOKEN=an-older-value up dev "${SECRET[@]}" --audit "$AUDIT"
    step /private/hello
    assert_output denied
    step /echo/body
    run_lasting update dev --secret TOKEN
    assert_output
    step /private/hello
    assert_output hello
    step /echo/stored
    assert_output STAND-IN
    step /echo/body
    assert_output STAND-IN
    assert_only_proxy_holds_value "$(lasting_csbx state dev | jq .pid)"

    OTHER=a-value run_lasting update dev --secret OTHER
    assert_contains "$stderr" "OTHER: the sandbox has no such secret"
    run_lasting update dev --secret TOKEN@www.example.test
    assert_contains "$stderr" "another host"
    lasting_csbx snapshot create dev saved
    local authority
    authority=$(lasting_csbx exec dev -- sed -n 3p /dev/csbx/authority.crt </dev/null)
    run grep -rlF -e "$real" -e "$authority" "${WORK%/*}"
    assert_status 1
    lasting_csbx rollback dev saved
    step /private/hello
    assert_output hello
    lasting_csbx down dev
    assert_audited '.event == "secret" and .operation == "rotate" and .name == "TOKEN"' '.event == "secret" and .step > 0'
}

@test "update rotates a secret of a lasting sandbox, whose memory, state, audit log and snapshot never have it" {
    for_each_caller rotates
}

@test "a container gets a secret from its policy's file, for exec too, and no annotation can add one" {
    debian_bundle sh -c 'echo ready; exec sleep 60'
    configure 'del(.linux.namespaces[] | select(.type == "network"))'
    add_mount bind "$INTERNET/resolv.conf" /etc/resolv.conf bind ro
    printf '\xef\xbb\xbf\r\n %s \r\n\t\r\n' "$TOKEN" >token
    echo "{\"secret\": [\"KEY@$API,file=token\"]}" >policy.json
    LAUNCHER=("${INSIDE[@]}")
    start_container --policy policy.json
    run csbx exec "$ID" sh -c 'curl -sH "Authorization: $KEY" "https://$0/private/hello"' "$API" </dev/null
    assert_output hello
    cp token "$BUNDLE/token"
    csbx update "$ID" --secret "KEY,file=$BUNDLE/token"
    run csbx update "$ID" --secret "KEY,file=$INTERNET/resolv.conf"
    assert_contains "$output" "the job can see its file"
    csbx delete --force "$ID"

    configure '.annotations["csbx.secret"] = "TOKEN@a.test"'
    run_bundle
    assert_refused "an annotation can only tighten"
}
