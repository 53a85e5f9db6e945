#!/usr/bin/env bats
# Large transfers over a lossy wire, and many connections.
# shellcheck disable=SC2154 # network.bash sets link and version

load helpers
load network

# Moves the peer's addresses to a bridge that loses frames. Without segmentation offload, a frame is one segment.
make_wire_lossy() {
    in_peer_namespace ip -batch - <<END
address flush dev eth0
link add name bridge0 gso_max_segs 1 type bridge mcast_snooping 0
link set eth0 master bridge0
address add ${PEER_ADDRESS[4]}/24 dev bridge0
address add ${PEER_ADDRESS[6]}/64 dev bridge0 nodad
link set bridge0 up
END
    in_container_namespace ip link set eth0 gso_max_segs 1
    in_peer_namespace nft -f "$BATS_TEST_DIRNAME/network/loss.nft"
}

# assert_survives_loss SCRIPT COUNTER STATISTIC: the script prints the digest of the 100 MB that it moves to or
# from $url. The COUNTER of loss.nft shows that frames were lost, and the STATISTIC that the peer's TCP noticed.
assert_survives_loss() {
    run_script "url=http://$(in_url "${SERVER_ADDRESS[version]}")/data; $1" --network=packet
    assert_output "$DIGEST"
    local lost noticed
    lost=$(in_peer_namespace nft reset counter bridge loss "$2" | awk '$1 == "packets" { print $2 }')
    noticed=$(peer nstat --zeros "$3" | awk -v name="$3" '$1 == name { print $2 }')
    # Of 70,000 segments, about 1,400 are lost.
    ((lost > 1000 && noticed > 500)) || fail "too little loss: $2 is $lost and $3 is $noticed"
}

prepare_transfer() {
    random_file data 100000000
    make_wire_lossy
    start_web_server
}

@test "100 MB arrives intact on packet with 2% loss" {
    prepare_transfer
    # shellcheck disable=SC2016 # for the guest's shell
    for_each_version assert_survives_loss 'curl -sSf "$url" | sha256sum' to_guest TcpRetransSegs
}

@test "100 MB leaves intact on packet with 2% loss" {
    prepare_transfer
    # shellcheck disable=SC2016 # for the guest's shell
    for_each_version assert_survives_loss 'curl -sSf --upload-file /srv/data "$url"' from_guest TcpExtTCPOFOQueue
}

DESCRIPTORS=10100

allow_many_descriptors() {
    configure ".process.rlimits = [{type: \"RLIMIT_NOFILE\", hard: $DESCRIPTORS, soft: $DESCRIPTORS}]"
}

@test "10,000 connections are open at once on the loopback" {
    allow_many_descriptors
    run_script 'python3 /mnt/echo.py serve && python3 /mnt/echo.py count 127.0.0.1 10000' --network=none
    assert_output 10000
}

@test "10,000 connections to a peer are open at once on packet" {
    allow_many_descriptors
    start_peer_server 7000 prlimit --nofile=$DESCRIPTORS python3 /mnt/echo.py serve
    set_command python3 /mnt/echo.py count "${SERVER_ADDRESS[4]}" 10000
    run_bundle --network=packet
    assert_output 10000
}

@test "10,000 connections from a peer are open at once on packet" {
    allow_many_descriptors
    start_guest_server 'python3 /mnt/echo.py serve' --network=packet
    run_peer prlimit --nofile=$DESCRIPTORS python3 /mnt/echo.py count "${GUEST_ADDRESS[6]}" 10000
    assert_output 10000
}
