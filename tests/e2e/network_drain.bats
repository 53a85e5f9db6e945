#!/usr/bin/env bats
# What a guest has sent before it ended reaches a slow peer, or csbx says that it did not.

load helpers
load network
load 'do'

# Longer than csbx waits for a peer that only has an end to acknowledge.
PEER_DELAY=3.5
LOSS="bytes that the job had sent did not reach"

# start_receiver TARGET
start_receiver() {
    rm -f "$SHARED"/{read,result,socket}
    peer python3 /mnt/drain.py receive "$1" /srv/read /srv/result 3>&-
}

# start_sender TARGET [GLOBAL-FLAG...]: returns once the guest has sent $SENT bytes, and ends.
start_sender() {
    start_receiver "$1"
    set_command sh -c "python3 /mnt/drain.py send $1; echo ready"
    start_bundle "${@:2}"
    SENT=$(head -n 1 "$BUNDLE/output")
}

# Lets the peer read, and sets $RECEIVED.
let_peer_read() {
    touch "$SHARED/read"
    eventually test -s "$SHARED/result"
    RECEIVED=$(<"$SHARED/result")
}

# assert_delivered TARGET [GLOBAL-FLAG...]
assert_delivered() {
    start_sender "$@"
    sleep $PEER_DELAY
    let_peer_read
    wait_for_bundle
    assert_output "$SENT" ready
    assert_equal "$RECEIVED" "$SENT end"
}

# csbx's line counts at least the bytes that the peer lacks.
assert_loss_is_counted() {
    let_peer_read
    [[ $output =~ ([0-9]+)\ $LOSS ]] || fail "no loss is named in: $output"
    local lacking=$((SENT - ${RECEIVED% *}))
    ((lacking > 0 && BASH_REMATCH[1] >= lacking && BASH_REMATCH[1] <= SENT)) ||
        fail "sent $SENT, received $RECEIVED, and: $output"
}

# for_each_holder FUNCTION: calls it with a target and flags, for each way in which csbx itself holds the bytes.
for_each_holder() {
    echo '{"net-quota": "1G"}' >"$BUNDLE/guarded.json"
    "$1" "${SERVER_ADDRESS[4]}" --network=packet
    "$1" "${SERVER_ADDRESS[4]}" --policy "$BUNDLE/guarded.json"
    "$1" /srv/socket --host-sockets
}

@test "bytes reach a slow peer over the packet link, a guarded relay and a host's Unix socket" {
    for_each_holder assert_delivered
}

@test "bytes reach a slow peer over a relay that is not guarded" {
    assert_delivered "${SERVER_ADDRESS[4]}" --network=relay
}

check_interrupted() {
    start_sender "$@"
    eventually has_no_guest
    kill -TERM "$CSBX_PID"
    wait_for_bundle
    assert_status 125
    assert_loss_is_counted
}

has_no_guest() {
    local broker
    broker=$(pgrep -P "$CSBX_PID" -x csbx-broker)
    [[ $(pgrep -c -P "$broker") == "$(pgrep -c -P "$broker" '^csbx-')" ]]
}

@test "a signal ends the wait for a peer, and csbx fails and says what is lost" {
    for_each_holder check_interrupted
}

check_timeout() {
    start_sender "$@"
    wait_for_bundle
    assert_status 124
    assert_loss_is_counted
}

@test "the timeout ends the wait for a peer, and csbx says what is lost" {
    configure '.annotations["csbx.timeout"] = "6s"'
    for_each_holder check_timeout
}

check_job() {
    start_receiver "${SERVER_ADDRESS[4]}"
    # shellcheck disable=SC2034 # do.bash reads it
    DO_LAUNCHER=(nsenter --target "$CONTAINER_PID" --net)
    cp "$BATS_TEST_DIRNAME/network/drain.py" .
    caller_csbx 'do' --allow-net "${SERVER_ADDRESS[4]}" --ro drain.py:/drain.py -- \
        python3 /drain.py send "${SERVER_ADDRESS[4]}" </dev/null >sent 3>&- &
    local job=$!
    eventually test -s sent
    sleep $PEER_DELAY
    let_peer_read
    wait "$job"
    assert_equal "$RECEIVED" "$(<sent) end"
}

@test "bytes of csbx do reach a slow peer" {
    CSBX=$UNWRAPPED_CSBX for_each_caller check_job
}
