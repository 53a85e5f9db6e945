#!/usr/bin/env bats
# Real clients and servers talk with Linux's own stack, on both links and over IPv4 and IPv6.
# shellcheck disable=SC2154 # network.bash sets link and version

load helpers
load network

# assert_client_prints SCRIPT LINE...: in the script, $host is the server's name.
assert_client_prints() {
    run_script "set -e; host=ipv$version.test; $1" --network="$link"
    assert_output "${@:2}"
}

# assert_serves SCRIPT CHECK: starts a server with SCRIPT, and runs CHECK for each version.
assert_serves() {
    start_guest_server "$1" --network="$link"
    for_each_version "$2"
    stop_guest_server
}

@test "curl looks up a name, then downloads and uploads over HTTP and TLS" {
    random_file data 1000000
    start_web_server
    # shellcheck disable=SC2016 # for the guest's shell
    for_each_link for_each_version assert_client_prints '
        for scheme in http https; do
            curl -sSf --max-time 20 --cacert /srv/certificate.pem $scheme://$host/data | sha256sum
            curl -sSf --max-time 20 --cacert /srv/certificate.pem --upload-file /srv/data $scheme://$host/
        done' "$DIGEST" "$DIGEST" "$DIGEST" "$DIGEST"
}

@test "curl tells an unknown name from a closed port" {
    start_web_server
    # shellcheck disable=SC2016 # for the guest's shell
    for_each_link for_each_version assert_client_prints '
        curl -s --max-time 20 http://unknown.test/ || echo $?
        curl -sv --max-time 20 http://$host:81/ 2>&1 | grep -o -m1 "Connection refused"' 6 "Connection refused"
}

@test "git clones a repository" {
    peer sh -ec 'git init -q -b main /tmp/project; cd /tmp/project; cp -r /usr/include/linux/netfilter .
        git add .; git -c user.name=test -c user.email=test@example.com commit -qm first'
    start_web_server
    start_peer_server 9418 git daemon --export-all --base-path=/tmp
    # shellcheck disable=SC2016 # for the guest's shell
    for_each_link for_each_version assert_client_prints '
        git clone -q git://$host/project
        diff -r project/netfilter /usr/include/linux/netfilter
        git -C project rev-parse HEAD' "$(peer git -C /tmp/project rev-parse HEAD)"
}

@test "pip installs from an index" {
    peer sh -ec 'mkdir -p greet-1.dist-info /srv/simple/greet
        echo "print(\"greetings\")" >greet.py
        printf "Metadata-Version: 2.1\nName: greet\nVersion: 1\n" >greet-1.dist-info/METADATA
        echo "Wheel-Version: 1.0" >greet-1.dist-info/WHEEL
        touch greet-1.dist-info/RECORD
        python3 -m zipfile -c /srv/simple/greet/greet-1-py3-none-any.whl greet.py greet-1.dist-info'
    start_web_server
    # shellcheck disable=SC2016 # for the guest's shell
    for_each_link for_each_version assert_client_prints '
        pip install --quiet --disable-pip-version-check --retries 0 --cert /srv/certificate.pem \
            --index-url https://$host/simple --target packages greet
        python3 packages/greet.py' greetings
}

check_nginx() {
    local url
    url=http://$(in_url "${GUEST_ADDRESS[version]}")
    run_peer sh -c "curl -sSf --max-time 20 '$url/addresses'; curl -sSf --max-time 20 '$url/data' | sha256sum"
    assert_output "${PEER_ADDRESS[version]} ${GUEST_ADDRESS[version]}" "$DIGEST"
}

@test "nginx serves clients outside, and sees their addresses" {
    random_file data 5000000
    for_each_link assert_serves 'nginx -e stderr -c /mnt/nginx.conf' check_nginx
}

check_redis() {
    local server=(-h "${GUEST_ADDRESS[version]}")
    peer redis-benchmark "${server[@]}" -q -c 20 -n 1000 incr "counter$version"
    run_peer redis-cli "${server[@]}" get "counter$version"
    assert_output 1000
}

@test "Redis serves clients outside" {
    for_each_link assert_serves 'redis-server --protected-mode no --save "" &
        until redis-cli ping; do sleep 0.05; done' check_redis
}

check_postgresql() {
    local database="host=${GUEST_ADDRESS[version]} user=postgres dbname=postgres"
    peer pgbench "$database" --initialize --quiet
    peer pgbench "$database" --client 4 --transactions 25
    run_peer psql "$database" --no-align --tuples-only \
        -c 'select count(*) from pgbench_accounts' -c 'select count(*) from pgbench_history' \
        -c 'select inet_client_addr()'
    assert_output 100000 100 "${PEER_ADDRESS[version]}"
}

@test "PostgreSQL serves clients outside" {
    for_each_link assert_serves 'bash -eu /mnt/postgresql.sh' check_postgresql
}
