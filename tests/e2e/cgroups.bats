#!/usr/bin/env bats
# linux.resources, update and events, on whichever version of cgroups the host has.

load helpers
load cgroups

setup() {
    busybox_bundle sh -c 'echo ready; exec sleep 600'
}

teardown() {
    stop_bundle
    delete_containers
    [[ -z ${PARENT-} ]] || find /sys/fs/cgroup -name "$PARENT" -prune -exec rmdir {} + 2>/dev/null || true
}

# Has the container's cgroup made below one of its own, which stays when the container is deleted.
use_parent() {
    PARENT=$ID-parent
    configure --arg path "$PARENT/inner" '.linux.cgroupsPath = $path'
}

# set_host_file FOLDER V1-FILE=TEXT V2-FILE=TEXT
set_host_file() {
    local setting=$2
    [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || setting=$3
    echo "${setting#*=}" >"$1/${setting%%=*}"
}

@test "limits reach the host's files and the guest's view, follow an update, and go with the container" {
    limit '{memory: {limit: (64 * 1048576), swap: (64 * 1048576)}, pids: {limit: 30},
        cpu: {shares: 512, quota: 50000, period: 200000, cpus: "0"}, devices: [{allow: true, access: "rwm"}]}'
    configure --arg path "$ID" '.linux.cgroupsPath = $path'
    start_container
    assert_host_file memory memory.limit_in_bytes=67108864 memory.max=67108864
    assert_host_file memory memory.memsw.limit_in_bytes=67108864 memory.swap.max=0
    assert_host_file cpu cpu.shares=512 cpu.weight=59
    assert_host_file cpu cpu.cfs_quota_us=50000 "cpu.max=50000 200000"
    assert_host_file cpuset cpuset.cpus=0 cpuset.cpus=0
    assert_host_file pids pids.max=62 pids.max=62
    assert_guest_sees 65536 1 67108864 0 "50000 200000" 30
    [[ $(csbx exec "$ID" cat /proc/self/cgroup) == 0::/ ]]

    csbx update --memory 128M --memory-swap 192M --pids-limit -1 --cpu-quota -1 \
        --cpuset-cpus "$(grep -Po 'Cpus_allowed_list:\s*\K.*' /proc/self/status)" "$ID"
    assert_host_file memory memory.limit_in_bytes=134217728 memory.max=134217728
    assert_guest_sees 131072 "$(nproc)" 134217728 67108864 "max 200000" max
    run --separate-stderr csbx update --resources - "$ID" <<<'{"pids": {"limit": 9, "limt": 1}, "memory": {"limit": 0}}'
    assert_contains "$stderr" "unknown keys" pids.limt
    assert_guest_sees 131072 "$(nproc)" 134217728 67108864 "max 200000" 9

    folders=$(for controller in memory cpu cpuset pids; do host_folder $controller; done)
    csbx delete --force "$ID"
    for folder in $folders; do [[ ! -e $folder ]]; done
}

@test "a policy's ceilings tighten the config, and no update passes them" {
    limit '{memory: {limit: (32 * 1048576)}, pids: {limit: 1000}}'
    echo '{"version": 1, "memory": "64M", "pids": 20, "cpus": 0.5}' >"$BUNDLE/policy.json"
    FLAGS="--policy $BUNDLE/policy.json" start_container
    assert_guest_sees 32768 1 33554432 33554432 "50000 100000" 20
    csbx update --resources - "$ID" <<<'{"unified": {"memory.max": "1G"}, "pids": {"limit": -1}, "cpu": {"period": 10000}}'
    assert_guest_sees 65536 1 67108864 0 "5000 10000" 20
    assert_host_file memory memory.limit_in_bytes=67108864 memory.max=67108864
}

@test "under a ceiling, an update of the quota or the period alone keeps the other" {
    limit '{cpu: {quota: 30000, period: 200000}}'
    configure '.annotations = {"csbx.cpus": "0.5"}'
    local manager step
    for manager in cgroupfs disabled; do
        FLAGS="--cgroup-manager $manager" start_container
        for step in "period 300000=30000 300000" "quota 40000=40000 300000" "period 400000=40000 400000" \
            "quota -1=200000 400000" "period 50000=25000 50000"; do
            # shellcheck disable=SC2086 # an option and its value
            csbx update --cpu-${step%=*} "$ID"
            run csbx exec "$ID" cat /sys/fs/cgroup/cpu.max </dev/null
            assert_output "${step#*=}"
        done
        csbx delete --force "$ID"
    done
}

@test "a pids.limit of 0 allows no second process, unless podman wrote it" {
    limit '{pids: {limit: 0}}'
    local manager
    for manager in cgroupfs disabled; do
        run_script '/bin/echo forked; true' --cgroup-manager $manager
        assert_contains "$stderr" "can't fork"
    done
    configure '.annotations = {"io.container.manager": "libpod"}'
    run_script '/bin/echo forked; cat /sys/fs/cgroup/pids.max; true'
    assert_output forked max

    configure 'del(.annotations, .linux.resources)'
    set_command sh -c 'echo ready; exec sleep 600'
    start_container
    csbx update --pids-limit 0 "$ID"
    assert_host_file pids pids.max=33 pids.max=33
}

@test "an update warns of the options for kernel memory, and applies the rest" {
    limit '{pids: {limit: 30}}'
    start_container
    local option
    for option in --kernel-memory --kernel-memory-tcp; do
        run -0 --separate-stderr csbx update "$option" 64M --pids-limit 20 "$ID"
        assert_contains "$stderr" warning "$option" ignored
    done
    assert_host_file pids pids.max=52 pids.max=52
}

@test "out of memory kills the greedy process alone, and events says so" {
    limit '{memory: {limit: (32 * 1048576), swap: (32 * 1048576)}, pids: {limit: 50}}'
    start_container
    csbx events --interval 50ms "$ID" >"$BUNDLE/events" 3>&- &
    listener=$!
    eventually grep -q stats "$BUNDLE/events"
    run csbx exec "$ID" sh -c 'dd if=/dev/zero of=/dev/null bs=100M count=1; echo $?'
    [[ ${lines[-1]} == 137 ]]
    eventually grep -qxF "{\"type\":\"oom\",\"id\":\"$ID\"}" "$BUNDLE/events"
    has_status running
    csbx events --stats "$ID" | jq --exit-status '.type == "stats" and (.data | .memory.usage.limit == 33554432
        and .memory.usage.usage > 0 and .memory.usage.failcnt >= 0 and .memory.raw.shmem >= 0
        and .cpu.usage.total > 0 and .pids.limit == 50 and .pids.current > 1)'
    csbx kill "$ID" KILL
    wait $listener
}

@test "a process that runs out in the middle of a read takes no other with it" {
    limit '{memory: {limit: (16 * 1048576), swap: (16 * 1048576)}}'
    run_script 'for i in $(seq 12); do dd if=/dev/zero of=/dev/null bs=50M count=1; echo -n "$? "; done'
    assert_output "$(printf '137 %.0s' {1..12})"
}

@test "the broker hears of an OOM kill from inside a user namespace" {
    chmod o+x "$BATS_RUN_TMPDIR"
    configure '.linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: 200000, size: 65536}] | .linux.gidMappings = .linux.uidMappings'
    echo '{"version": 1, "memory": "32M"}' >"$BUNDLE/policy.json"
    run_script 'dd if=/dev/zero of=/dev/null bs=100M count=1; sleep 30' --policy "$BUNDLE/policy.json"
    assert_status 137
    assert_contains "$stderr" --memory
}

@test "without a cgroup, the broker kills the greedy process and the rest is refused by name" {
    script='dd if=/dev/zero of=/dev/null bs=300M count=9 2>/dev/null; echo $?'
    limit '{memory: {limit: (32 * 1048576)}}'
    run_script "$script" --cgroup-manager disabled
    assert_output 137
    limit '{cpu: {cpus: "0"}}'
    run_bundle --cgroup-manager disabled
    assert_refused linux.resources.cpu.cpus "cannot be enforced"
}

@test "bad limits are refused, and leave no cgroup" {
    configure --arg path "$ID" '.linux.cgroupsPath = $path'
    limit '{memory: {limit: (64 * 1048576), swap: (32 * 1048576)}}'
    run_bundle
    assert_refused memory.swap
    limit '{cpu: {cpus: "9999"}}'
    run_bundle
    assert_refused linux.resources.cpu.cpus
    [[ -z $(find /sys/fs/cgroup -name "$ID" 2>/dev/null) ]]
    limit '{}'
    configure '.linux.cgroupsPath = "a/../../b"'
    run_bundle
    assert_refused cgroupsPath

    configure --arg path "$ID" '.linux.cgroupsPath = $path'
    start_container
    run --separate-stderr csbx run "$BUNDLE" </dev/null
    assert_contains "$stderr" "is not empty"
    has_status running
    run --separate-stderr csbx update --memory lots "$ID"
    assert_contains "$stderr" "--memory" lots
    run --separate-stderr csbx events --interval 0 "$ID"
    assert_contains "$stderr" "greater than 0"
}

@test "the cgroup of a killed run goes with the next" {
    limit '{pids: {limit: 50}}'
    start_bundle
    find_processes
    echo "$BROKER" >"$BUNDLE/pid"
    folder=$(host_folder pids)
    [[ -d $folder ]]
    stop_bundle
    eventually has_ended "$BROKER"
    run_script true
    [[ ! -e $folder ]]
}

@test "the JVM, Node and Go find their limits" {
    command -v debootstrap >/dev/null || skip "it needs the Debian root"
    rm -r "$BUNDLE"
    debian_bundle
    limit '{memory: {limit: (400 * 1048576)}, cpu: {quota: 100000, period: 100000}}'
    run_script 'java -XshowSettings:system -XX:+PrintCommandLineFlags -version 2>&1
        node -p "os.totalmem() / 2 ** 20 + \" \" + os.cpus().length"
        GODEBUG=schedtrace=1000 go version 2>&1 | grep -o -m1 "gomaxprocs=[0-9]*"'
    assert_status 0
    assert_contains "$output" cgroupv2 "CPU Count: 1" "400 1" gomaxprocs=1
    [[ $output =~ MaxHeapSize=([0-9]+) ]]
    ((BASH_REMATCH[1] < 200 * 1048576))
}

@test "an update orders settings that depend on each other, and delete removes cgroups made inside" {
    start_container
    cpu=$(host_folder cpu)
    [[ -e $cpu/cpu.idle ]] || skip "the kernel is older than Linux 5.15"
    csbx update --cpu-quota 50000 --cpu-burst 40000 --cpu-idle 1 "$ID"
    csbx update --cpu-quota 20000 --cpu-burst 10000 --cpu-idle 0 --cpu-share 512 "$ID"
    assert_host_file cpu cpu.cfs_quota_us=20000 "cpu.max=20000 100000"
    assert_host_file cpu cpu.cfs_burst_us=10000 cpu.max.burst=10000
    assert_host_file cpu cpu.shares=512 cpu.weight=59
    mkdir -p "$cpu/child/grandchild"
    csbx delete --force "$ID"
    [[ ! -e $cpu ]]
}

@test "a job that fails at a limit is told where that limit was set" {
    greedy='dd if=/dev/zero of=/dev/null bs=100M count=1; exit 1'
    limit '{memory: {limit: (32 * 1048576), swap: (32 * 1048576)}, pids: {limit: 3}}'
    run_script "$greedy"
    assert_contains "$stderr" "a larger linux.resources.memory.limit allows more"
    echo '{"version": 1, "memory": "64M"}' >"$BUNDLE/policy.json"
    run_script 'for i in 1 2 3 4; do sleep 30 & done' --policy "$BUNDLE/policy.json"
    assert_contains "$stderr" "a larger linux.resources.pids.limit allows more"
    run_script "$greedy" --policy "$BUNDLE/policy.json"
    assert_contains "$stderr" "more than 32M of memory; a larger linux.resources.memory.limit allows more"
    echo '{"version": 1, "memory": "16M"}' >"$BUNDLE/policy.json"
    run_script "$greedy" --policy "$BUNDLE/policy.json"
    assert_contains "$stderr" "more than 16M of memory; a larger --memory allows more"
}

@test "a parent's smaller limits hold, and are not taken for the job's ceilings" {
    use_parent
    echo '{"version": 1, "memory": "256M"}' >"$BUNDLE/policy.json"
    FLAGS="--policy $BUNDLE/policy.json" start_container
    set_host_file "$(host_folder cpu)/.." cpu.cfs_quota_us=50000 cpu.max=50000
    csbx update --cpu-quota 200000 "$ID"
    assert_host_file cpu cpu.cfs_quota_us=50000 "cpu.max=200000 100000"
    csbx update --cpu-quota 40000 --cpu-period 20000 "$ID"
    assert_host_file cpu cpu.cfs_quota_us=10000 "cpu.max=40000 20000"

    set_host_file "$(host_folder memory)/.." memory.limit_in_bytes=32M memory.max=32M
    set_host_file "$(host_folder memory)/.." memory.memsw.limit_in_bytes=32M memory.swap.max=0
    run csbx exec "$ID" sh -c 'awk "BEGIN { for (s = 1; ; ) s = s s }"; echo $?'
    [[ ${lines[-1]} == 137 ]]
    csbx exec "$ID" true
    has_status running
}

@test "a job cannot leave the limits of its caller's cgroup" {
    start_container
    PARENT=$ID-parent
    caller=$(dirname "$(host_folder pids)")/$PARENT
    mkdir "$caller"
    echo 30 >"$caller/pids.max"
    run --separate-stderr sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$caller" \
        "$CSBX" 'do' -- sh -c 'for i in $(seq 40); do sleep 60 & done; echo escaped' </dev/null
    [[ $status != 0 && -z $output ]] || fail "status $status: $output"
    assert_contains "$stderr" fork
    rmdir "$caller"
}

@test "a job is scheduled as one group, however many sessions it has" {
    "$CSBX" 'do' -- sh -c 'echo ready; exec sleep 600' </dev/null >"$BUNDLE/output" 3>&- &
    CSBX_PID=$!
    eventually grep -q ready "$BUNDLE/output"
    pgrep -P "$CSBX_PID" -x csbx-broker >"$BUNDLE/pid"
    folder=$(host_folder cpu)
    [[ $folder == */csbx.$CSBX_PID* ]] || fail "it is in $folder"
    kill "$CSBX_PID"
    wait_for_bundle
    [[ ! -e $folder ]]
}

@test "a frozen cgroup is refused" {
    use_parent
    start_container
    parent=$(dirname "$(host_folder freezer)")
    csbx delete --force "$ID"
    set_host_file "$parent" freezer.state=FROZEN cgroup.freeze=1
    run_script true
    set_host_file "$parent" freezer.state=THAWED cgroup.freeze=0
    assert_refused "is frozen"
}
