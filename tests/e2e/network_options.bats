#!/usr/bin/env bats
# The effects of socket options on the links. tests/abi has those on the loopback.
# shellcheck disable=SC2154 # network.bash sets link

load helpers
load network

CHECKS=(deferred_accept information small_buffers filters segments no_routing)

check_options() {
    run_script "python3 /mnt/options.py check ${PEER_ADDRESS[4]} ${SERVER_ADDRESS[4]}" --network="$link"
    assert_output "${CHECKS[@]}"
}

@test "options have the effects on each link that they have on Linux" {
    start_peer_server 7000 python3 /mnt/options.py serve
    run peer nsenter --net=/dev/fd/9 python3 /mnt/options.py check "${PEER_ADDRESS[4]}" "${SERVER_ADDRESS[4]}" \
        9<"/proc/$CONTAINER_PID/ns/net"
    assert_output "${CHECKS[@]}"
    for_each_link check_options
}
