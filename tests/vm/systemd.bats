#!/usr/bin/env bats
# What takes cgroup v2 or a running systemd: both of its managers, and a rootless podman.

load ../e2e/helpers
load ../e2e/cgroups

setup_file() {
    useradd --create-home --uid 1000 tester
    systemctl start user@1000
    chmod o+x "$BATS_RUN_TMPDIR"
}

setup() {
    busybox_bundle sh -c 'echo ready; exec sleep 600'
}

teardown() {
    delete_containers
}

# as_tester COMMAND...: in a scope of that user's manager, as a desktop's programs are.
as_tester() {
    setpriv --reuid 1000 --regid 1000 --init-groups env --chdir /home/tester HOME=/home/tester \
        XDG_RUNTIME_DIR=/run/user/1000 systemd-run --user --scope --quiet "$@" 3>&-
}

is_gone() {
    [[ ! -e $1 ]]
}

@test "the system manager gives a scope, whose limits outlast a reload" {
    limit '{memory: {limit: (64 * 1048576)}, pids: {limit: 30}, unified: {"memory.high": "50M"}}'
    configure '.linux.cgroupsPath = "machine-test.slice:csbx:one"'
    FLAGS=--systemd-cgroup start_container
    scope=/sys/fs/cgroup/machine.slice/machine-test.slice/csbx-one.scope
    [[ $(host_folder memory) == "$scope/container" ]]
    systemctl is-active csbx-one.scope
    csbx update --cpu-quota 50000 --cpuset-cpus 1 "$ID"
    systemctl daemon-reload
    [[ $(cd "$scope/container" && cat memory.max memory.high cpu.max cpuset.cpus) == \
        $'67108864\n52428800\n50000 100000\n1' ]]
    assert_guest_sees 65536 1 67108864 max "50000 100000" 30

    csbx pause "$ID"
    grep -qx "frozen 1" "$scope/container/cgroup.events"
    csbx resume "$ID"
    csbx delete --force "$ID"
    eventually is_gone "$scope"

    configure '.linux.cgroupsPath = "/no/slice"'
    run_bundle --systemd-cgroup
    assert_refused cgroupsPath slice:prefix:name
}

@test "limits on I/O, bursts and huge pages reach their files" {
    IFS=: read -r major minor </sys/block/nvme0n1/dev
    limit "{blockIO: {weight: 505, throttleReadBpsDevice: [{major: $major, minor: $minor, rate: 9000000}]},
        cpu: {quota: 90000, burst: 1000, idle: 1}, memory: {reservation: 8388608},
        hugepageLimits: [{pageSize: \"2MB\", limit: 4194304}]}"
    start_container
    run cat "$(host_folder io)"/{io.max,io.weight,cpu.max.burst,cpu.idle,memory.low,hugetlb.2MB.max}
    assert_output "$major:$minor rbps=9000000 wbps=max riops=max wiops=max" "default 5000" 1000 1 8388608 4194304
}

@test "an ordinary user's job gets a cgroup where one is delegated" {
    run --separate-stderr as_tester "$CSBX" 'do' --memory 64M -- \
        sh -c 'echo ready; read -r line; dd if=/dev/zero of=/dev/null bs=200M count=1' < <(
            eventually pgrep -x csbx-broker >"$BUNDLE/pid"
            cat "$(host_folder memory)/memory.max" >"$BUNDLE/seen"
            echo
        )
    assert_status 137
    assert_contains "$stderr" --memory
    [[ $(<"$BUNDLE/seen") == 67108864 ]]
}

@test "a rootless podman publishes a port and has its limit enforced" {
    cp -a "$BUNDLE/rootfs" /home/tester/rootfs
    echo hello >/home/tester/rootfs/index.html
    chown -hR tester: /home/tester/rootfs
    podman=(as_tester podman --runtime "$CSBX" --events-backend file)
    "${podman[@]}" run --detach --name web --log-driver k8s-file --memory 64m --publish 127.0.0.1:8080:80 \
        --rootfs /home/tester/rootfs httpd -f -h /
    [[ $(curl --silent --retry 30 --retry-delay 1 --retry-all-errors --max-time 20 http://127.0.0.1:8080/) == hello ]]

    pgrep -x csbx-broker >"$BUNDLE/pid"
    assert_contains "$(host_folder memory)" user@1000.service/user.slice/libpod-
    assert_host_file memory - memory.max=67108864
    run "${podman[@]}" exec web dd if=/dev/zero of=/dev/null bs=200M count=1
    assert_status 137
    # This is what engines read. Debian 12's podman leaves OOMKilled false all the same, under runc too.
    grep -qx "oom_kill 1" "$(host_folder memory)/memory.events"
    "${podman[@]}" rm --force --time 0 web
}
