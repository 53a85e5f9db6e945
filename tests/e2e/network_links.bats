#!/usr/bin/env bats
# The choice of a link, what the guest and the host see of it, and the host's Unix sockets.
# shellcheck disable=SC2154 # network.bash sets link and version

load helpers
load network

# Prints the state and the two ends of each socket in the TCP tables of the container's namespace.
host_sockets() {
    in_container_namespace ss -Htan | awk '{ print $1, $4, $5 }'
}

# assert_link LINK [GLOBAL-FLAG...]: both links serve the peer, and only relay's connections are the host's.
assert_link() {
    start_guest_server 'python3 /mnt/echo.py serve' "${@:2}"
    peer timeout 20 python3 /mnt/echo.py hold "${GUEST_ADDRESS[4]}" 3>&-
    local found=packet
    [[ $(host_sockets) != *ESTAB* ]] || found=relay
    [[ $found == "$1" ]] || fail "expected the link $1, got $found"
    stop_guest_server
}

# Makes the container's namespace the one that csbx starts in, and so the host's as far as it can tell.
use_hosts_network() {
    configure 'del(.linux.namespaces[] | select(.type == "network"))'
    sed -i "s/unshare --net/nsenter --target $CONTAINER_PID --net/" "$CSBX"
}

# assert_loopback_alone [GLOBAL-FLAG...]
assert_loopback_alone() {
    run_script "ls /sys/class/net; ip -oneline address | awk '{ print \$2, \$4 }'
        python3 /mnt/echo.py serve
        for host in 127.0.0.1 ::1; do python3 /mnt/echo.py count \$host 1; done
        for host in ${PEER_ADDRESS[*]}; do python3 /mnt/echo.py count \$host 1 2>&1 | grep -c unreachable; done" "$@"
    assert_output lo "lo 127.0.0.1/8" "lo ::1/128" 1 1 1 1
}

@test "auto chooses packet for a veth that the container has to itself" {
    assert_link packet
}

@test "auto chooses relay in the host's namespace" {
    use_hosts_network
    assert_link relay
}

@test "auto chooses relay in a pod" {
    configure '.annotations["io.kubernetes.cri.sandbox-id"] = "pod"'
    assert_link relay --network=auto
}

@test "auto chooses relay beside another process's socket, which stays reachable" {
    peer nsenter --net=/dev/fd/9 setsid --fork redis-server --protected-mode no 9<"/proc/$CONTAINER_PID/ns/net" 3>&-
    eventually has_listener in_container_namespace 6379
    start_guest_server 'python3 /mnt/echo.py serve'
    peer timeout 20 python3 /mnt/echo.py hold "${GUEST_ADDRESS[4]}" 3>&-
    assert_contains "$(host_sockets)" ESTAB
    run_peer timeout 20 redis-cli -h "${GUEST_ADDRESS[4]}" ping
    assert_output PONG
}

@test "auto chooses relay when a second interface is up" {
    in_peer_namespace ip link add name eth1 up type veth peer name eth1 netns "$CONTAINER_PID"
    in_container_namespace ip link set eth1 up
    assert_link relay
}

@test "packet is refused in the host's namespace" {
    use_hosts_network
    run_script true --network=packet
    assert_refused --network=packet --network=relay
}

@test "none has the loopback alone, even beside a veth" {
    assert_loopback_alone --network=none
}

@test "a new, empty namespace has the loopback alone" {
    configure 'del(.linux.namespaces[].path)'
    assert_loopback_alone
}

check_ping() {
    run_script "set -e; for size in 56 4000; do ping -c 2 -i 0.01 -w 10 -s \$size ${SERVER_ADDRESS[version]}; done" \
        --network=packet
    assert_status 0
    assert_contains "$output" {64,4008}" bytes from ${SERVER_ADDRESS[version]}: icmp_seq=2"
}

@test "ping works on packet, whole and in fragments" {
    for_each_version check_ping
}

check_pinged() {
    run_peer ping -c 3 -i 0.05 -w 10 "${GUEST_ADDRESS[version]}"
    assert_status 0
    [[ $output != *DUP* ]] || fail "$output"
}

@test "a ping to a guest on packet is answered once" {
    start_guest_server 'python3 /mnt/echo.py serve' --network=packet
    for_each_version check_pinged
}

# start_connected_guest LINK: the guest listens, and has a connection of each version to the peer.
start_connected_guest() {
    start_peer_server 7000 python3 /mnt/echo.py serve
    start_guest_server "python3 /mnt/echo.py serve
        for host in ${SERVER_ADDRESS[*]}; do python3 /mnt/echo.py hold \$host; done" --network="$1"
}

@test "the host's TCP tables show none of the guest's connections on packet" {
    start_connected_guest packet
    peer python3 /mnt/echo.py hold "${GUEST_ADDRESS[4]}" 3>&-
    run in_peer_namespace ss -Htn state established
    [[ ${#lines[@]} == 3 ]] || fail "expected 3 connections at the peer, got:" "$output"
    assert_equal "$(host_sockets | cut -d ' ' -f 1 | uniq)" LISTEN
}

@test "the host's TCP tables show the guest's connections on relay" {
    start_connected_guest relay
    assert_contains "$(host_sockets)" "ESTAB ${GUEST_ADDRESS[4]}:" "ESTAB [${GUEST_ADDRESS[6]}]:" LISTEN
}

check_tools() {
    run_script "$1" --network="$link"
    assert_output "$(in_container_namespace sh -c "$1")"
}

@test "ip shows the namespace's interfaces, addresses and routes" {
    in_container_namespace ip -batch - <<END
link set eth0 mtu 1400
address add 203.0.113.9/28 dev eth0
route add 198.51.100.0/24 via ${PEER_ADDRESS[4]} metric 7
END
    # The guest's eth0 has no "@" and number of its other end.
    for_each_link check_tools "
        ip -oneline link | grep -oE 'mtu [0-9]+|link/[a-z]+ [0-9a-f:]+'
        ip -oneline address | awk '{ print \$2, \$3, \$4 }' | sort
        { ip -4 route; ip -6 route; } | sed -E 's/( pref medium)? *\$//' | sort"
}

check_ss() {
    run_script "python3 /mnt/echo.py serve
        for host in ${SERVER_ADDRESS[*]}; do python3 /mnt/echo.py hold \$host; done
        ss -Htn state established | awk '{ sub(/:[0-9]+\$/, \"\", \$3); print \$3, \$4 }' | sort
        ss -Htlnp | grep -oE ':7000|python3'" --network="$link"
    assert_output "${GUEST_ADDRESS[4]} ${SERVER_ADDRESS[4]}:7000" "[${GUEST_ADDRESS[6]}] [${SERVER_ADDRESS[6]}]:7000" \
        :7000 python3
}

@test "ss shows the guest's listeners and connections" {
    start_peer_server 7000 python3 /mnt/echo.py serve
    for_each_link check_ss
}

describe_namespace() {
    in_container_namespace sh -c 'ip -details address; ip -4 route; ip -6 route; nft list ruleset; tc qdisc
        grep -r "" /proc/sys/net/ipv[46]/conf/eth0 2>/dev/null; cat /proc/net/packet'
}

is_namespace_as() {
    [[ $(describe_namespace) == "$1" ]]
}

check_host_connects() {
    peer nsenter --net=/dev/fd/9 timeout 20 python3 /mnt/echo.py count "${SERVER_ADDRESS[version]}" 1 \
        9<"/proc/$CONTAINER_PID/ns/net"
}

# assert_interface_comes_back COMMAND...: the command ends the container.
assert_interface_comes_back() {
    local before
    before=$(describe_namespace)
    start_connected_guest packet
    "$@"
    eventually is_namespace_as "$before" || diff <(echo "$before") <(describe_namespace)
    for_each_version check_host_connects
}

@test "the interface works as before once the container has ended" {
    assert_interface_comes_back stop_guest_server
}

@test "the interface works as before once csbx has been killed" {
    assert_interface_comes_back stop_bundle
}

@test "a host's Unix socket in a bind mount is reached only with --host-sockets" {
    start_peer_server 6379 redis-server --unixsocket /srv/redis
    eventually test -S "$SHARED/redis"
    add_mount bind "$SHARED/redis" /tmp/alone bind
    local path
    for path in /srv/redis /tmp/alone; do
        set_command redis-cli -s $path ping
        run_bundle
        assert_status 1
        assert_contains "$stderr" "Connection refused"
        run_bundle --host-sockets
        assert_output PONG
    done
}
