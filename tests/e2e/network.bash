# Shared by the network's tests, which run in the namespaces that network/testbed.sh describes. The guest and
# the peer both have the Debian root, the fixtures on /mnt and $SHARED on /srv.
# shellcheck disable=SC2034 # the tests use these variables

SHARED=$BUNDLE/shared
LINKS=(packet relay)

# By the version of IP. The server is the peer's address beyond the gateway, and is named ipv4.test or ipv6.test.
GUEST_ADDRESS=([4]=192.0.2.2 [6]=2001:db8::2)
PEER_ADDRESS=([4]=192.0.2.1 [6]=2001:db8::1)
SERVER_ADDRESS=([4]=198.51.100.1 [6]=2001:db8:1::1)

# These three are bats's. The mounts' sources are relative to each test's own bundle.
setup_file() {
    local BUNDLE=$BATS_FILE_TMPDIR/bundle
    debian_bundle
    export DEBIAN_ROOT
    add_mount bind "$BATS_TEST_DIRNAME/network" /mnt bind ro
    add_mount bind shared /srv bind
    add_mount bind resolv.conf /etc/resolv.conf bind ro
}

setup() {
    mkdir -p "$SHARED"
    cp "$BATS_FILE_TMPDIR/bundle/config.json" "$BUNDLE"
    : >"$BUNDLE/resolv.conf"

    coproc TESTBED { exec "$BATS_TEST_DIRNAME/network/testbed.sh" "$DEBIAN_ROOT" "$SHARED" 3>&-; }
    read -r -t 20 CONTAINER_PID PEER_PID <&"${TESTBED[0]}"
    configure --arg path "/proc/$CONTAINER_PID/ns/net" \
        '(.linux.namespaces[] | select(.type == "network")).path = $path'

    # csbx starts in an empty namespace, so that no fault of its own can reach the machine's interfaces.
    printf '#!/bin/bash\nexec unshare --net %q "$@"\n' "$CSBX" >"$BUNDLE/csbx"
    chmod +x "$BUNDLE/csbx"
    UNWRAPPED_CSBX=$CSBX CSBX=$BUNDLE/csbx
}

teardown() {
    stop_bundle
    delete_containers
    local holder=${TESTBED_PID:-}
    [[ -n $holder ]] || return 0
    echo >&"${TESTBED[1]}"
    wait "$holder"
}

# These two run the host's programs.

in_container_namespace() {
    nsenter --target "$CONTAINER_PID" --net "$@"
}

in_peer_namespace() {
    nsenter --target "$PEER_PID" --net "$@"
}

# peer COMMAND...: runs a program of the Debian root.
peer() {
    "${TIME_LIMIT[@]}" nsenter --target "$PEER_PID" --net --pid --mount --root --wd \
        env -i PATH=/usr/sbin:/usr/bin HOME=/tmp LANG=C.UTF-8 "$@" </dev/null
}

run_peer() {
    run --separate-stderr peer "$@"
}

# start_peer_server PORT COMMAND...: runs it until the testbed ends.
start_peer_server() {
    peer setsid --fork "${@:2}" 3>&-
    eventually has_listener in_peer_namespace "$1"
}

# has_listener IN-NAMESPACE PORT
has_listener() {
    [[ -n $("$1" ss -Hltn "sport = $2") ]]
}

# Starts DNS, and HTTP and HTTPS for $SHARED.
start_web_server() {
    peer openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=DNS:ipv4.test,DNS:ipv6.test -keyout /tmp/key.pem -out /srv/certificate.pem
    start_peer_server 443 python3 /mnt/web.py "${SERVER_ADDRESS[@]}"
}

# start_guest_server SCRIPT [GLOBAL-FLAG...]: the script starts a server in the background, and returns.
start_guest_server() {
    set_command bash -ec "trap 'exit 0' TERM; $1"$'\necho ready; sleep 120 & wait'
    start_bundle "${@:2}" || fail "$(<"$BUNDLE/output")"
}

stop_guest_server() {
    kill -TERM "$CSBX_PID"
    wait_for_bundle
    assert_status 0
}

# for_each_version COMMAND...: runs it with $version at 4 and at 6, and a name server of that version.
for_each_version() {
    local version
    for version in 4 6; do
        echo "over IPv$version"
        echo "nameserver ${SERVER_ADDRESS[version]}" >"$BUNDLE/resolv.conf"
        "$@"
    done
}

# for_each_link COMMAND...: runs it with each $link.
for_each_link() {
    local link
    for link in "${LINKS[@]}"; do
        echo "on $link"
        "$@"
    done
}

# in_url ADDRESS
in_url() {
    if [[ $1 == *:* ]]; then echo "[$1]"; else echo "$1"; fi
}

# random_file NAME BYTES: makes it in $SHARED, and sets $DIGEST to what `sha256sum <NAME` prints.
random_file() {
    head -c "$2" /dev/urandom >"$SHARED/$1"
    DIGEST=$(sha256sum <"$SHARED/$1")
}
