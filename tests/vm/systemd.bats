#!/usr/bin/env bats
# What takes cgroup v2 or a running systemd: both of its managers, and a rootless podman.
# shellcheck disable=SC2016 # jq and the inner shells expand these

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

# assert_scope_has FILE=TEXT...
assert_scope_has() {
    local expected
    for expected; do
        [[ $(<"$scope/${expected%%=*}") == "${expected#*=}" ]] ||
            fail "expected $expected, got $(<"$scope/${expected%%=*}")" || return
    done
}

@test "weights and memory protection are on the scope, which has siblings, and outlast a reload" {
    IFS=: read -r major minor </sys/block/nvme0n1/dev
    limit '{cpu: {shares: 2048}, memory: {reservation: 8388608}, blockIO: {weight: 505}, unified: {"memory.min": "4M"}}'
    configure '.linux.cgroupsPath = "machine.slice:csbx:weights"'
    FLAGS=--systemd-cgroup start_container
    scope=/sys/fs/cgroup/machine.slice/csbx-weights.scope
    assert_scope_has cpu.weight=174 memory.low=8388608 memory.min=4194304 "io.weight=default 5000" container/memory.low=8388608
    csbx update --cpu-share 512 --memory-reservation 16M "$ID"
    systemctl daemon-reload
    assert_scope_has cpu.weight=59 memory.low=16777216 memory.min=4194304 "io.weight=default 5000"
    csbx update --cpu-idle 1 "$ID"
    assert_scope_has cpu.idle=1
    csbx update --cpu-idle 0 --cpu-share 1024 --memory-reservation -1 "$ID"
    assert_scope_has cpu.idle=0 cpu.weight=100 memory.low=max

    # A device takes a weight only once its cost model is on.
    echo "$major:$minor enable=1" >/sys/fs/cgroup/io.cost.qos
    csbx update --resources - "$ID" <<<"{\"blockIO\": {\"weightDevice\": [{\"major\": $major, \"minor\": $minor, \"weight\": 10}]}}"
    assert_scope_has "io.weight=default 5000"$'\n'"$major:$minor 1"
    echo "$major:$minor enable=0" >/sys/fs/cgroup/io.cost.qos
}

# look_at_job COMMAND...: that runs `csbx do`. Sets `folder` to the job's cgroup, and `memory_max` to what is
# there after systemd's managers have reloaded.
look_at_job() {
    rm -f "$BUNDLE/seen"
    run --separate-stderr "$@" "$CSBX" 'do' --memory 64M -- \
        sh -c 'read -r line; dd if=/dev/zero of=/dev/null bs=200M count=1; sleep 60' < <(
            eventually pgrep --oldest -x csbx-broker >"$BUNDLE/pid"
            systemctl daemon-reload
            as_tester systemctl --user daemon-reload
            echo "$(host_folder memory) $(cat "$(host_folder memory)/memory.max" 2>/dev/null)" >"$BUNDLE/seen"
            echo
        )
    assert_status 137
    assert_contains "$stderr" --memory
    read -r folder memory_max <"$BUNDLE/seen"
    eventually is_gone "$folder"
}

@test "a job alone in a scope gets a cgroup with its own limits inside that scope" {
    look_at_job systemd-run --scope --quiet --unit outer -p MemoryMax=1G
    [[ $folder == */outer.scope/* && $memory_max == 67108864 ]] || fail "$folder: $memory_max"
    eventually is_gone "${folder%/outer.scope/*}/outer.scope"
    look_at_job as_tester --unit inner
    [[ $folder == */user@1000.service/*/inner.scope/* && $memory_max == 67108864 ]] || fail "$folder: $memory_max"
    run as_tester "$CSBX" check
    assert_contains "$output" "ok       cgroups"
}

@test "a job stays in a scope that has other processes, and in a service" {
    look_at_job as_tester --unit busy timeout 300
    [[ $folder == */busy.scope/* ]] || fail "$folder"
    look_at_job systemd-run --pipe --quiet --unit plain -p TasksMax=infinity
    [[ $folder == */plain.service/* ]] || fail "$folder"
}

@test "the limits of an ordinary user's scope hold for the job" {
    run --separate-stderr as_tester -p TasksMax=30 timeout 300 "$CSBX" 'do' -- \
        sh -c 'for i in $(seq 40); do sleep 60 & done; echo escaped' </dev/null
    [[ $status != 0 && -z $output ]] || fail "status $status: $output"
    assert_contains "$stderr" fork
}

# in_container FOLDER COMMAND...: with that cgroup as the root of its view, and not alone in it.
in_container() {
    sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$1" unshare --cgroup --mount sh -ec \
        'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; eval "$SETUP"; "$@"; exit' - "${@:2}"
}

@test "jobs and containers run in a container's cgroup, which has processes, and leave it as it was" {
    limit '{memory: {limit: (32 * 1048576)}, pids: {limit: 30}, cpu: {quota: 90000}}'
    set_command sh -c 'dd if=/dev/zero of=/dev/null bs=300M count=9 2>/dev/null; echo $?'
    folder=/sys/fs/cgroup/container
    for handed_down in "" pids; do
        mkdir $folder
        export SETUP=${handed_down:+echo +$handed_down >/sys/fs/cgroup/cgroup.subtree_control}
        run --separate-stderr in_container $folder "$CSBX" 'do' --memory 64M -- dd if=/dev/zero of=/dev/null bs=300M count=9 </dev/null
        assert_status 137
        assert_contains "$stderr" --memory
        for path in "" /engine/one; do
            configure --arg path "$path" '.linux.cgroupsPath = $path'
            run --separate-stderr in_container $folder "$CSBX" --root "$STATE" run --bundle "$BUNDLE" "$ID" </dev/null
            assert_output 137
        done
        [[ $(<$folder/cgroup.subtree_control) == "$handed_down" ]]
        find $folder -depth -type d -exec rmdir {} +
    done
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
