#!/usr/bin/env bats
# linux.namespaces, id mappings and sysctls.

load helpers

ORDINARY_ID=64321

setup() {
    busybox_bundle
}

teardown() {
    stop_bundle
    [[ -z ${HOLDER:-} ]] || kill "$HOLDER"
}

# hold_namespaces SCRIPT UNSHARE-OPTION...: $HOLDER is a process in new namespaces, which has run SCRIPT there.
hold_namespaces() {
    unshare "${@:2}" sh -ec "$1; exec sleep 120" 3>&- &
    HOLDER=$!
    eventually grep -qx sleep "/proc/$HOLDER/comm"
}

# join TYPE PATH
join() {
    configure --arg type "$1" --arg path "$2" '.linux.namespaces |= map(select(.type != $type)) + [{$type, $path}]'
}

set_sysctls() {
    configure ".linux.sysctl = {$1}"
}

@test "a pod's member joins its namespaces, and takes their host name and sysctls" {
    hold_namespaces 'hostname pod-1; echo 77 >/proc/sys/net/core/somaxconn' --net --ipc --uts --cgroup
    local kind
    for kind in net ipc uts cgroup; do
        join "${kind/net/network}" "/proc/$HOLDER/ns/$kind"
    done
    configure 'del(.hostname)'
    set_command sh -c 'hostname; cat /proc/sys/net/core/somaxconn; echo ready; sleep 120'
    start_bundle
    [[ $(<"$BUNDLE/output") == $'pod-1\n77\nready' ]]
    find_processes
    for kind in net ipc uts cgroup; do
        [[ /proc/$BROKER/ns/$kind -ef /proc/$HOLDER/ns/$kind ]]
    done
}

@test "without a UTS namespace or a hostname, the sandbox has the host's name" {
    configure 'del(.hostname) | .linux.namespaces |= map(select(.type != "uts"))'
    run_script hostname
    assert_output "$(uname -n)"
}

@test "a namespace that cannot be shared, or a path to something else, is refused with the reason" {
    cp "$BUNDLE/config.json" "$BUNDLE/stock.json"
    local type path reason
    while read -r type path reason; do
        cp "$BUNDLE/stock.json" "$BUNDLE/config.json"
        join "$type" "$path"
        run_script true
        assert_refused "$reason" "$path"
    done <<END
pid /proc/$$/ns/pid cannot share its pid namespace, since
mount /proc/$$/ns/mnt cannot share its mount namespace, since
network /proc/$$/ns/uts is no network namespace
ipc $BUNDLE/stock.json is no ipc namespace
END
}

@test "a new time namespace has linux.timeOffsets, and the sentry's timeouts still end" {
    rm -r "$BUNDLE"
    debian_bundle python3 -Sc 'import select, time
select.select([], [], [], 0.01)
print(time.monotonic() // 1e8, time.clock_gettime(time.CLOCK_BOOTTIME) // 1e8)'
    configure '.linux.namespaces += [{type: "time"}]
        | .linux.timeOffsets = {monotonic: {secs: 900000000}, boottime: {secs: 700000000, nanosecs: 5}}'
    run_bundle
    assert_output "9.0 7.0"
}

@test "several ranges of ids are mapped, as for podman's keep-id" {
    chmod o+x "$BATS_RUN_TMPDIR"
    # Its group is not mapped, so only its owner can write there.
    install -d -o 4321 -g 0 "$BUNDLE/data"
    add_mount bind data /mnt bind
    chown -R 200000:200000 "$BUNDLE/rootfs"
    configure '.linux.namespaces += [{type: "user"}] | .process.user = {uid: 1000, gid: 1000}
        | .linux.uidMappings = [{containerID: 0, hostID: 200000, size: 1000}, {containerID: 1000, hostID: 4321, size: 1},
            {containerID: 1001, hostID: 201000, size: 64536}]
        | .linux.gidMappings = .linux.uidMappings'
    run_script 'touch /mnt/new; stat -c %u:%g /mnt/new /etc; xargs </proc/self/uid_map'
    assert_output 1000:1000 0:0 "0 200000 1000 1000 4321 1 1001 201000 64536"
    [[ $(stat -c %u:%g "$BUNDLE/data/new") == 4321:4321 ]]

    configure '.linux.uidMappings[1].containerID = 999'
    run_bundle
    assert_refused linux.uidMappings overlap
    configure 'del(.linux.uidMappings)'
    run_bundle
    assert_refused "linux.uidMappings: a new user namespace needs them"
    configure '.linux.namespaces |= .[:-1]'
    run_bundle
    assert_refused "linux.gidMappings: this needs a user namespace"
}

@test "a user namespace is joined by path" {
    chmod o+x "$BATS_RUN_TMPDIR"
    hold_namespaces true --user
    echo "0 200000 65536" | tee "/proc/$HOLDER/"{u,g}id_map
    chown -R 200000:200000 "$BUNDLE/rootfs"
    join user "/proc/$HOLDER/ns/user"
    run_script 'stat -c %u:%g /etc'
    assert_output 0:0
}

# From now on csbx runs as an ordinary user, with an account and 65,536 further ids in an /etc of its own.
become_ordinary_user() {
    local etc=$BATS_TEST_TMPDIR/etc
    chmod o+x "$BATS_RUN_TMPDIR"
    install -m 755 "$CSBX" "$BATS_TEST_TMPDIR/csbx"
    CSBX=$BATS_TEST_TMPDIR/csbx
    install -d -o $ORDINARY_ID "$STATE"
    mkdir "$etc"
    echo "someone:x:$ORDINARY_ID:$ORDINARY_ID::/:/bin/sh" >"$etc/passwd"
    echo "someone:300000:65536" | tee "$etc"/sub{u,g}id
    LAUNCHER=(unshare --mount sh -c 'mount -t overlay -o "lowerdir=$0:/etc" overlay /etc && exec "$@"' "$etc"
        setpriv --reuid "$ORDINARY_ID" --regid "$ORDINARY_ID" --clear-groups --)
    chown -R $ORDINARY_ID:$ORDINARY_ID "$BUNDLE"
}

@test "an ordinary user maps their subordinate ids through newuidmap, and no others" {
    mkdir "$BUNDLE/data"
    add_mount bind data /mnt bind
    grant CHOWN
    become_ordinary_user
    configure --argjson own $ORDINARY_ID '.linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: $own, size: 1}, {containerID: 1, hostID: 300000, size: 65536}]
        | .linux.gidMappings = .linux.uidMappings'
    run_script 'touch /mnt/new; chown 8:9 /mnt/new'
    assert_output
    [[ $(stat -c %u:%g "$BUNDLE/data/new") == 300007:300008 ]]
    configure '.linux.uidMappings[1].hostID = 400000'
    run_bundle
    assert_refused "linux.uidMappings: newuidmap:" /etc/subuid
}

@test "check finds the subordinate ids that an ordinary user has" {
    become_ordinary_user
    run --separate-stderr csbx check
    assert_contains "$output" "ok       id ranges"
}

@test "the root of a user namespace needs none in its config, as under rootless podman" {
    become_ordinary_user
    LAUNCHER+=(unshare --user --map-root-user --mount)
    set_sysctls '"net.ipv4.ping_group_range": "0 0"'
    configure '.process.oomScoreAdj = -500'
    run_script 'id -u; cat /proc/sys/net/ipv4/ping_group_range'
    assert_output 0 $'0\t0'
    [[ -z $stderr ]]
}

@test "network sysctls are set in the container's namespace, and its sockets obey them" {
    rm -r "$BUNDLE"
    debian_bundle python3 /mnt/sockets.py
    local before
    before=$(cat /proc/sys/net/{core/somaxconn,ipv4/ip_forward})
    configure '.process.user = {uid: 1000, gid: 1000} | del(.process.capabilities)'
    set_sysctls '"net.core.somaxconn": "2", "net.ipv4.ip_unprivileged_port_start": "80", "net.ipv4.ip_forward": "1",
        "net/ipv4/ip_local_port_range": "40000 40000", "net.ipv4.ping_group_range": "5 6", "net.ipv6.bindv6only": "1",
        "net.ipv4.tcp_keepalive_time": "33", "net.ipv4.conf.lo.rp_filter": "2"'
    local expected=("port 79: EACCES" "port 80: ok" "chosen port: 40000" "backlog: 2" "keepalive: 33" "v6 only: 1"
        "ping: EACCES" "shown: 1 2")
    run_bundle_under_runc
    assert_output "${expected[@]}"
    run_bundle
    assert_output "${expected[@]}"
    [[ $(cat /proc/sys/net/{core/somaxconn,ipv4/ip_forward}) == "$before" ]]

    configure '.process.user.additionalGids = [6]'
    run_bundle
    assert_contains "$output" "ping: ok"
}

@test "the sysctls of IPC and UTS namespaces reach the sentry" {
    rm -r "$BUNDLE"
    debian_bundle
    set_sysctls '"kernel.domainname": "example", "kernel.shmmax": "8192", "kernel.shmmni": "1", "kernel.msgmax": "99"'
    run_script 'cat /proc/sys/kernel/domainname /proc/sys/kernel/shmmax
        for size in 8193 8192 1; do ipcmk -M $size >/dev/null 2>&1; echo $?; done'
    assert_output example 8192 1 0 1
    [[ -z $stderr ]]
}

@test "a sysctl that would touch the host, or is wrong, is refused by name" {
    # Its own namespaces stand in for the host's.
    LAUNCHER=(unshare --net --ipc --uts)
    local name value reason
    while read -r name value reason; do
        set_sysctls "\"$name\": \"$value\""
        run_script true
        assert_refused "linux.sysctl: $name" "$reason"
    done <<'END'
vm.no_such_setting 1 would change the host
kernel.hostname box use the field
net/../vm/no_such_setting 1 not the name of a setting
net.//.vm.no_such_setting 1 not the name of a setting
net.ipv4.no_such_setting 1 no such file
net.core.somaxconn many cannot set it to "many"
kernel.shmmax many expected a number
END
    set_sysctls '"net.core.somaxconn": "5"'
    join network /proc/self/ns/net
    run_bundle
    assert_refused "not allowed in the host's network namespace"
    set_sysctls '"kernel.shmmax": "5"'
    configure '.linux.namespaces |= map(select(.type != "ipc"))'
    run_bundle
    assert_refused "not allowed in the host's ipc namespace"
}
