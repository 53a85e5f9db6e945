#!/usr/bin/env bats
# The packet link beside the namespace's other users, and beside its rules.
# shellcheck disable=SC2154 # network.bash sets version

load helpers
load network

SHARING="python3 /mnt/sharing.py"

# neighbour ARGUMENT...: runs sharing.py in the container's network namespace, outside the sandbox.
neighbour() {
    peer nsenter --net=/dev/fd/9 python3 /mnt/sharing.py "$@" 9<"/proc/$CONTAINER_PID/ns/net" 3>&-
}

outsider() {
    peer python3 /mnt/sharing.py "$@" 3>&-
}

# guest_runs SCRIPT: the guest that start_guest started does so. Sets output.
guest_runs() {
    run --separate-stderr csbx exec "$ID" sh -c "$1" </dev/null
}

# Starts a guest that serves "guest" on port 7001 over the packet link, and a server outside on 7000.
start_guest() {
    outsider serve :: 7000 outside
    set_command sh -c "$SHARING serve :: 7001 guest; echo ready; sleep 120"
    start_container
    assert_equal "$(outsider ask "${GUEST_ADDRESS[4]}" 7001)" "guest guest"
    guest_runs "grep -c '^segments_in [1-9]' /proc/net/csbx_packet"
    assert_output 1
}

check_neighbour() {
    assert_equal "$(neighbour ask "${PEER_ADDRESS[version]}" 7000)" "outside outside"
    assert_equal "$(outsider ask "${GUEST_ADDRESS[version]}" 7002)" "neighbour neighbour"
    assert_equal "$(outsider ask "${GUEST_ADDRESS[version]}" 7001)" "guest guest"
    assert_equal "$(outsider ask "${GUEST_ADDRESS[version]}" 7003)" "ECONNREFUSED ECONNREFUSED"
}

@test "a process that joins the namespace later reaches the outside, and is reached" {
    start_guest
    neighbour serve :: 7002 neighbour
    for_each_version check_neighbour
}

@test "the guest and its neighbour reach each other on the namespace's addresses, and share its ports" {
    start_guest
    neighbour serve :: 7002 neighbour
    local host
    for host in 127.0.0.1 ::1 "${GUEST_ADDRESS[@]}"; do
        assert_equal "$(neighbour ask "$host" 7001)" "guest guest"
        guest_runs "$SHARING ask $host 7002; $SHARING ask $host 7003"
        assert_output "neighbour neighbour" "ECONNREFUSED ECONNREFUSED"
    done
    run neighbour serve :: 7001 neighbour
    assert_contains "$output" "Address already in use"
    guest_runs "$SHARING serve :: 7002 guest"
    assert_contains "$stderr" "Address already in use"
}

@test "the guest and its neighbour never pick the same port, and get each answer once" {
    in_container_namespace sysctl -q net.ipv4.ip_local_port_range="40000 40599"
    configure '.linux.sysctl["net.ipv4.ip_local_port_range"] = "40000 40599"'
    start_guest
    guest_runs "$SHARING crowd ${PEER_ADDRESS[4]} 7000 outside"
    assert_output 200
    assert_equal "$(neighbour crowd "${PEER_ADDRESS[4]}" 7000 outside)" 200
    guest_runs "$SHARING crowd ${PEER_ADDRESS[4]} 7000 outside"
    assert_output 200
}

check_multicast() {
    local groups=([4]=233.252.0.1 [6]=ff05::db8:0:1)
    set_command python3 /mnt/sharing.py join "${groups[version]}" 7001
    start_bundle "$@"
    assert_contains "$(in_container_namespace ip maddress show dev eth0)" "${groups[version]}"
    outsider tell "${groups[version]}" 7001
    wait_for_bundle
    assert_output ready news
}

@test "the namespace joins a guest's multicast group, whose datagrams arrive once on each link" {
    echo '{"net-quota": "1G"}' >"$BUNDLE/guarded.json"
    for_each_version check_multicast --network=packet
    for_each_version check_multicast --network=relay
    for_each_version check_multicast --policy "$BUNDLE/guarded.json"
}

has_diverted_port() {
    [[ $(in_container_namespace nft list ruleset) == *elements*"$1"* ]]
}

lacks_diverted_port() {
    ! has_diverted_port "$1"
}

@test "a connection outlives its listener, and then the port is the namespace's again" {
    set_command sh -c "$SHARING outlive 7001; sleep 120"
    start_container
    has_diverted_port 7001
    assert_equal "$(outsider talk "${GUEST_ADDRESS[4]}" 7001 /)" $'kept\nready\nkept'
    eventually lacks_diverted_port 7001
    neighbour serve :: 7001 neighbour
    assert_equal "$(outsider ask "${GUEST_ADDRESS[4]}" 7001)" "neighbour neighbour"
}

guest_is_answered() {
    guest_runs "$SHARING ask $1 7000"
    [[ $output == "outside outside" ]]
}

@test "an interface, an address and a route that come later are used" {
    start_guest
    in_peer_namespace ip -batch - <<END
link add name eth1 up type veth peer name eth1 netns $CONTAINER_PID
address add 203.0.113.1/25 dev eth1
address add 203.0.113.129/25 dev eth0
END
    in_container_namespace ip -batch - <<END
link set eth1 up
address add 203.0.113.2/25 dev eth1
address add 203.0.113.130/25 dev eth0
END
    local number
    for number in 1 129; do
        TRIES=20 eventually guest_is_answered "203.0.113.$number"
        assert_equal "$(outsider ask "203.0.113.$((number + 1))" 7001)" "guest guest"
    done
}

# assert_rule_holds ANSWERS COMMAND...: once the command has run in the namespace, a guest that asks port 7000
# outside gets those answers, even if it is told to take the packet link.
assert_rule_holds() {
    in_container_namespace "${@:2}"
    run_script "$SHARING ask ${PEER_ADDRESS[4]} 7000"
    assert_output "$1"
    run_bundle --network=packet
    assert_output "$1"
    assert_contains "$stderr" "--network=packet: it would bypass the network namespace's"
}

NAT_CHAIN='add table inet own; add chain inet own out { type nat hook output priority -100; }'
REDIRECT="$NAT_CHAIN; add rule inet own out meta l4proto { tcp, udp } th dport 7000 redirect to 7002"

@test "a redirect of the namespace's is not bypassed" {
    outsider serve :: 7000 outside
    neighbour serve 127.0.0.1 7002 proxy
    assert_rule_holds "proxy proxy" nft "$REDIRECT"
}

@test "a filter of iptables is not bypassed, in either of its variants" {
    outsider serve :: 7000 outside
    assert_rule_holds "ECONNREFUSED outside" iptables-nft -A OUTPUT -p tcp -j REJECT
    in_container_namespace nft flush ruleset
    assert_rule_holds "ECONNREFUSED outside" iptables-legacy -A OUTPUT -p tcp -j REJECT
}

@test "a routing rule or a route that prohibits is not bypassed" {
    outsider serve :: 7000 outside
    assert_rule_holds "EACCES EACCES" ip rule add to "${PEER_ADDRESS[4]}" prohibit
    in_container_namespace ip rule delete to "${PEER_ADDRESS[4]}" prohibit
    assert_rule_holds "EACCES EACCES" ip route add prohibit "${PEER_ADDRESS[4]}"
}

@test "an IPsec policy or an ingress filter keeps a container off the packet link" {
    outsider serve :: 7000 outside
    assert_rule_holds "EPERM EPERM" ip xfrm policy add dst "${PEER_ADDRESS[4]}" dir out action block
    in_container_namespace ip xfrm policy flush
    assert_rule_holds "outside outside" tc qdisc add dev eth0 clsact
}

@test "rules for loopback addresses alone, like Docker's, leave a container on the packet link" {
    in_container_namespace iptables-nft -t nat -N RESOLVER
    in_container_namespace iptables-nft -t nat -A OUTPUT -d 127.0.0.11 -j RESOLVER
    in_container_namespace iptables-nft -t nat -A RESOLVER -p udp -j DNAT --to-destination 127.0.0.11:7002
    start_guest
}

@test "a rule that comes later ends the packet link's connections, and holds for new ones" {
    outsider serve :: 7000 outside
    set_command sh -c "$SHARING serve :: 7001 guest; $SHARING talk ${PEER_ADDRESS[4]} 7000 /srv/go; sleep 120"
    start_container
    neighbour serve 127.0.0.1 7002 proxy
    in_container_namespace nft "$REDIRECT"
    eventually grep -q "now has nftables rules" "$BUNDLE/output"
    guest_runs "$SHARING ask ${PEER_ADDRESS[4]} 7000"
    assert_output "proxy proxy"
    touch "$SHARED/go"
    eventually grep -qx ECONNRESET "$BUNDLE/output"
    assert_equal "$(outsider ask "${GUEST_ADDRESS[4]}" 7001)" "guest guest"
}
