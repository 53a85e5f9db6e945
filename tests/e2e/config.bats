#!/usr/bin/env bats
# Each field of config.json takes effect.

load helpers

setup() {
    busybox_bundle
    make_data_folder
}

teardown() {
    stop_bundle
}

@test "process.args arrive exactly" {
    set_command printf '[%s]\n' 'two words' '' '$HOME' é --strict
    run_bundle
    assert_output '[two words]' '[]' '[$HOME]' '[é]' '[--strict]'
}

@test "the program is looked up in the PATH of process.env" {
    install -D <(printf '#!/bin/sh\necho "$0"\n') "$BUNDLE/rootfs/opt/tools/greet"
    configure '.process.env = ["PATH=/nowhere:/opt/tools"] | .process.args = ["greet"]'
    run_bundle
    assert_output /opt/tools/greet
}

@test "process.env is the whole environment, and nothing of the host's enters" {
    configure '.process.env = ["PATH=/bin", "HOME=/home", "EMPTY=", "PAIR=a=b c"] | .process.args = ["env"]'
    HOST_SECRET=1 run_bundle
    assert_output PATH=/bin HOME=/home EMPTY= "PAIR=a=b c"
}

@test "HOME comes from the root's /etc/passwd when process.env has none" {
    run_script 'echo "$HOME"'
    assert_output /root
}

@test "no descriptor of the host enters but the standard three" {
    run_script 'ls /proc/$$/fd; :' 7<"$DATA/file"
    assert_output 0 1 2
}

@test "process.cwd is the working folder" {
    configure '.process.cwd = "/etc"'
    run_script 'pwd; head -c 4 passwd'
    assert_output /etc root
}

@test "process.user sets the ids, the groups and the umask" {
    configure '.process.user = {uid: 1000, gid: 1001, additionalGids: [5, 2000], umask: 63}'
    run_script 'id -u; id -G; touch /tmp/new; stat -c "%u:%g %a" /tmp/new'
    assert_output 1000 "1001 5 2000" "1000:1001 600"
}

@test "a user is kept out of other users' files" {
    chmod 600 "$BUNDLE/rootfs/etc/group"
    configure '.process.user = {uid: 1000, gid: 1000}'
    run_script 'cat /etc/group'
    assert_status 1
    assert_contains "$stderr" "Permission denied"
}

@test "process.capabilities sets each of the five sets" {
    configure '.process.user.uid = 1000 | .process.capabilities = {
        bounding: ["CAP_CHOWN", "CAP_KILL", "CAP_SETUID"], permitted: ["CAP_CHOWN", "CAP_KILL"],
        effective: ["CAP_CHOWN"], inheritable: ["CAP_CHOWN", "CAP_KILL"], ambient: ["CAP_KILL"]}'
    set_command awk '/^Cap/ { print $1 $2 }' /proc/self/status
    run_bundle
    assert_output CapInh:0000000000000021 Cap{Prm,Eff}:0000000000000020 CapBnd:00000000000000a1 \
        CapAmb:0000000000000020
}

@test "root can do only what its capabilities allow" {
    local script='touch /tmp/file; chown 7 /tmp/file; stat -c %u /tmp/file'
    run_script "$script"
    assert_output 0
    grant CHOWN
    run_script "$script"
    assert_output 7
}

@test "an unknown capability gets a warning" {
    configure '.process.capabilities.bounding += ["CAP_TIME_TRAVEL"]'
    run_script 'echo ran'
    assert_output ran
    assert_contains "$stderr" warning CAP_TIME_TRAVEL
}

@test "process.rlimits are reported and enforced" {
    configure '.process.rlimits = [{type: "RLIMIT_NOFILE", soft: 20, hard: 30}]'
    run_script 'ulimit -Sn; ulimit -Hn; ulimit -Hn 31 || echo refused; paste $(yes /dev/null | head -n 20) 2>&1; :'
    assert_status 0
    assert_contains "$output" $'20\n30\nrefused\n' "Too many open files"
}

@test "process.noNewPrivileges decides whether a set-uid program gains its owner's id" {
    rm -r "$BUNDLE"
    debian_bundle
    configure '.mounts[7].options = ["mode=1777"]'
    local script='install -m 4755 /usr/bin/id .; setpriv --reuid 1000 ./id -u'
    run_script "$script"
    assert_output 1000
    configure '.process.noNewPrivileges = false'
    run_script "$script"
    assert_output 0
}

# assert_oom_scores ASKED RUNTIME GUEST: what the guest sees, and what the host has for the others and for it.
assert_oom_scores() {
    configure --argjson score "$1" '.process.oomScoreAdj = $score'
    set_command sh -c 'cat /proc/self/oom_score_adj; echo ready; exec sleep 120'
    start_bundle
    find_processes
    local scores
    scores=$(cat "$BUNDLE/output" /proc/{"$BROKER","$SENTRY","$GUEST"}/oom_score_adj | xargs)
    stop_bundle
    [[ $scores == "$1 ready $2 $2 $3" ]] || fail "for $1 got: $scores"
}

@test "process.oomScoreAdj is what guests see, and on the host they stay ahead of broker and sentry" {
    assert_oom_scores 1000 500 1000
    assert_oom_scores 200 100 600
    # Lowering it takes CAP_SYS_RESOURCE.
    if (echo -997 >/proc/self/oom_score_adj) 2>/dev/null; then
        assert_oom_scores -997 -997 -497
    else
        local own
        own=$(</proc/self/oom_score_adj)
        assert_oom_scores -997 "$own" $((own + 500))
    fi
}

@test "process.scheduler, process.ioPriority and linux.personality are applied" {
    configure '.process.scheduler = {policy: "SCHED_BATCH", nice: 19} | .linux.personality.domain = "LINUX32"
        | .process.ioPriority = {class: "IOPRIO_CLASS_BE", priority: 6}'
    run_script 'cut -d " " -f 19,41 /proc/self/stat; ionice -p $$; uname -m'
    assert_output "19 3" "best-effort: prio 6" i686
}

@test "an engine's stock labels pass in silence, and what would restrict more is refused by name" {
    configure '.process.apparmorProfile = "containers-default-0.50.1"
        | .process.selinuxLabel = "system_u:system_r:container_t:s0:c1,c2"
        | .linux.mountLabel = "system_u:object_r:container_file_t:s0:c1,c2"'
    run_script 'echo ran'
    assert_output ran
    [[ -z $stderr ]]

    cp "$BUNDLE/config.json" "$BUNDLE/stock.json"
    local field value
    while read -r field value; do
        jq ".$field = $value" "$BUNDLE/stock.json" >"$BUNDLE/config.json"
        run_bundle
        assert_refused "$field: not supported"
    done <<'END'
process.apparmorProfile "deny-write"
process.selinuxLabel "system_u:system_r:tighter_t:s0"
linux.intelRdt {closID: "slow"}
linux.netDevices {dummy0: {}}
END
}

@test "what is only a matter of speed, and is not supported, gets a warning" {
    configure '.process.scheduler = {policy: "SCHED_FIFO", priority: 5} | .process.execCPUAffinity.final = "0"
        | .linux.memoryPolicy.mode = "MPOL_LOCAL"'
    run_script 'echo ran'
    assert_output ran
    assert_contains "$stderr" {SCHED_FIFO,execCPUAffinity,memoryPolicy}": not supported, and ignored"
}

@test "a config that uses everything that features lists is accepted" {
    csbx features >"$BUNDLE/features.json"
    jq -e '.ociVersionMax == "1.2.0" and (.hooks | length) == 6 and (.linux.capabilities | length) > 40
        and (.linux.seccomp.actions | length == 8 and index("SCMP_ACT_NOTIFY") == null)
        and .linux.apparmor.enabled == false' "$BUNDLE/features.json"
    configure --slurpfile all "$BUNDLE/features.json" '$all[0].linux as $has
        | .process.capabilities.bounding = $has.capabilities
        | .linux.namespaces = ($has.namespaces - ["user"] | map({type: .}))
        | .linux.seccomp = {defaultAction: "SCMP_ACT_ALLOW", architectures: $has.seccomp.archs,
            flags: $has.seccomp.supportedFlags,
            syscalls: (($has.seccomp.actions | map({names: ["acct"], action: .}))
                + ($has.seccomp.operators | map({names: ["sync"], action: "SCMP_ACT_LOG", args: [{index: 0, op: .}]})))}'
    run_script 'echo ran'
    assert_output ran
    [[ -z $stderr ]]
}

@test "root.readonly decides whether writes reach the root" {
    run_script 'echo new >/etc/new'
    assert_contains "$stderr" "Read-only file system"
    [[ ! -e $BUNDLE/rootfs/etc/new ]]
    configure '.root.readonly = false'
    run_bundle
    [[ $(<"$BUNDLE/rootfs/etc/new") == new ]]
}

@test "root.path may be absolute" {
    mv "$BUNDLE/rootfs" "$BATS_TEST_TMPDIR/moved"
    configure --arg path "$BATS_TEST_TMPDIR/moved" '.root.path = $path'
    run_script 'head -c 4 /etc/passwd'
    assert_output root
}

@test "hostname names the sandbox and not the host" {
    local before
    before=$(uname -n)
    configure '.hostname = "box-7"'
    run_script 'uname -n; cat /proc/sys/kernel/hostname'
    assert_output box-7 box-7
    [[ $(uname -n) == "$before" ]]
}

@test "a bound folder is shared in both directions" {
    add_mount bind "$DATA" /mnt rbind
    run_script 'cat /mnt/file; echo from-guest >/mnt/new'
    assert_output from-host
    [[ $(<"$DATA/new") == from-guest ]]
}

@test "a bound file covers the root's own" {
    add_mount none data/file /etc/group bind
    run_script 'cat /etc/group; echo from-guest >>/etc/group'
    assert_output from-host
    [[ $(<"$DATA/file") == $'from-host\nfrom-guest' ]]
}

@test "a read-only bind refuses writes" {
    add_mount bind data /mnt bind ro
    run_script 'echo changed >/mnt/file; rm -f /mnt/file; cat /mnt/file'
    assert_output from-host
    assert_contains "$stderr" "Read-only file system"
}

@test "a destination need not exist, even on a read-only root" {
    add_mount bind data /new/folder bind
    add_mount bind data/file /other/file bind
    run_script 'cat /new/folder/file /other/file'
    assert_output from-host from-host
}

@test "a later mount goes on top of an earlier one" {
    add_mount tmpfs tmpfs /mnt
    add_mount bind data /mnt/inner bind
    run_script 'ls /mnt; cat /mnt/inner/../inner/file'
    assert_output inner from-host
}

@test "a tmpfs has its mode, owner and size, and leaves nothing on the host" {
    add_mount tmpfs tmpfs /scratch mode=0757 uid=3 gid=4 size=64k
    configure '.process.user.uid = 9'
    run_script 'stat -c "%a %u:%g" /scratch; head -c 99999 /dev/zero >/scratch/big; stat -c %s /scratch/big'
    assert_output "757 3:4" 65536
    [[ ! -e $BUNDLE/rootfs/scratch/big ]]
}

@test "noexec stops programs on a mount" {
    add_mount tmpfs tmpfs /mnt noexec
    run_script 'for folder in /tmp /mnt; do cp /bin/busybox $folder/true; $folder/true; echo $?; done'
    assert_output 0 126
}

@test "the stock mounts are there" {
    run_script 'for folder in /proc /sys /dev /dev/pts /dev/shm; do stat -f -c %T $folder; done
        ls -d /dev/mqueue /sys/fs/cgroup'
    assert_output proc sysfs tmpfs devpts tmpfs /dev/mqueue /sys/fs/cgroup
}

@test "/dev has the usual nodes" {
    run_script 'cd /dev; stat -L -c "%n %t:%T" null zero full random urandom tty ptmx; readlink stdin'
    assert_output "null 1:3" "zero 1:5" "full 1:7" "random 1:8" "urandom 1:9" "tty 5:0" "ptmx 5:2" \
        /proc/self/fd/0
}

@test "a masked file reads as empty and a masked folder lists nothing" {
    add_mount bind data /mnt bind
    configure '.linux.maskedPaths += ["/etc/group", "/mnt", "/absent"]'
    run_script 'wc -c </etc/group; ls -A /mnt | wc -l'
    assert_output 0 0
}

@test "a read-only path refuses writes on a writable root" {
    configure '.root.readonly = false | .linux.readonlyPaths += ["/etc", "/absent"]'
    run_script 'touch /etc/new || echo refused; touch /new && echo written'
    assert_output refused written
}

@test "the workload is pid 1 and sees no other process" {
    run_script 'echo $$ /proc/[0-9]*'
    assert_output "1 /proc/1"
}

@test "a new network namespace has loopback alone" {
    run_script 'awk -F: "NR > 2 { print \$1 }" /proc/net/dev | xargs'
    assert_output lo
}

@test "a namespace whose path is missing is named" {
    configure --arg path "$BUNDLE/absent" '(.linux.namespaces[] | select(.type == "network")).path = $path'
    run_script true
    assert_refused "$BUNDLE/absent"
}

@test "in a user namespace, the host's ids are mapped" {
    # The mapped root must be able to reach the bundle.
    chmod o+x "$BATS_RUN_TMPDIR"
    chown -R 200000:200000 "$BUNDLE/rootfs" "$DATA"
    add_mount bind data /mnt bind
    configure '.linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: 200000, size: 65536}]
        | .linux.gidMappings = .linux.uidMappings'
    run_script 'id -u; stat -c %u:%g /mnt/file; touch /mnt/new'
    assert_output 0 0:0
    [[ $(stat -c %u:%g "$DATA/new") == 200000:200000 ]]
}
