#!/usr/bin/env bats
# What the trusted processes keep once the sandbox runs, and what a guest can plant for them.

load containment

@test "the broker is pid 1 and has the real root file system as its root, where an engine may look" {
    busybox_bundle sh -c 'echo ready; sleep 60'
    start_container
    BROKER=$(<"$BUNDLE/pid")
    assert_equal "$(field "$BROKER" NSpid | awk '{print $NF}')" 1
    cmp "/proc/$BROKER/root/bin/busybox" "$BUNDLE/rootfs/bin/busybox"
}

# assert_job_broker CAPABILITIES [OPTION...]
assert_job_broker() {
    "${AS_CALLER[@]}" "$DO_CSBX" 'do' "${@:2}" -- sh -c 'echo ready; exec sleep 60' </dev/null >output 3>&- &
    CSBX_PID=$!
    eventually grep -qx ready output
    BROKER=$(pgrep -P "$CSBX_PID" -x csbx-broker)
    assert_equal "$(field "$BROKER" Seccomp) $(field "$BROKER" NoNewPrivs)" "2 1"
    assert_equal "$((16#$(field "$BROKER" CapPrm)))" "$1"
    assert_equal "$(ls -A "/proc/$BROKER/root/")" ""
    stop_bundle
    rm output
}

assert_job_brokers() {
    assert_job_broker 0
    # CAP_DAC_OVERRIDE
    assert_job_broker 2 --report "$REPORT"
}

@test "a job's broker has a filter, an empty root and no capability that it does not need, for root and a user" {
    for_each_caller assert_job_brokers
}

@test "a container's broker has a filter and only capabilities for files and the network, and its relay none" {
    busybox_bundle sh -c 'echo ready; exec sleep 60'
    start_container
    BROKER=$(<"$BUNDLE/pid")
    # CAP_DAC_READ_SEARCH, CAP_NET_BIND_SERVICE, CAP_NET_ADMIN and CAP_NET_RAW
    assert_equal "$(field "$BROKER" Seccomp) $(field "$BROKER" CapPrm)" "2 0000000000003404"
    RELAY=$(pgrep -P "$BROKER" -x csbx-relay)
    assert_equal "$(field "$RELAY" NoNewPrivs) $(field "$RELAY" CapPrm)" "1 0000000000000000"
    cmp "/proc/$RELAY/root/bin/busybox" "$BUNDLE/rootfs/bin/busybox"
    [[ ! -e /proc/$RELAY/root/$BUNDLE ]]
}

@test "a resolv.conf that is a FIFO, huge or a link into a procfs neither holds the broker up nor leads it out" {
    # The broker has read the file by the time that the guest removes it.
    busybox_bundle sh -c 'rm /etc/resolv.conf
        nslookup -timeout=1 -retry=1 -type=a name.test 127.0.0.77 >/dev/null 2>&1; echo done'
    configure '.root.readonly = false'
    configure 'del(.linux.namespaces[] | select(.type == "network")) | .annotations["csbx.allow-net"] = "name.test"'
    add_mount bind /proc /host rbind ro
    echo "nameserver 127.0.0.77" >"$BUNDLE/outside"
    local file=$BUNDLE/rootfs/etc/resolv.conf
    LAUNCHER=(unshare --net python3 "$BATS_TEST_DIRNAME/broker/count_queries.py")
    plant_and_run() {
        "${@:2}" "$file"
        run_bundle
        assert_output 'done' "$1"
    }
    rm -f "$file"
    plant_and_run asked cp "$BUNDLE/outside"
    plant_and_run "not asked" mkfifo
    plant_and_run "not asked" truncate --size=1T
    plant_and_run "not asked" ln -s "/host/self/root/../../../../../..$BUNDLE/outside"
    plant_and_run "not asked" ln -s "/host/$BASHPID/root$BUNDLE/outside"
}
