#!/usr/bin/env bats
# Mount options, devices, and the broker's view.
# shellcheck disable=SC2016,SC2034 # the guest's shell expands these; the helpers read LAUNCHER

load helpers

setup() {
    busybox_bundle
    make_data_folder
}

teardown() {
    delete_containers
}

# with_submount: csbx runs where $DATA/sub is a tmpfs that has a file.
with_submount() {
    mkdir -p "$DATA/sub"
    LAUNCHER=(unshare --mount sh -c 'mount -t tmpfs tmpfs "$0" && echo below >"$0/file" && exec "$@"' "$DATA/sub")
}

add_user_namespace() {
    chmod o+x "$BATS_RUN_TMPDIR"
    chown -R 200000:200000 "$BUNDLE/rootfs"
    configure '.linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: 200000, size: 65536}]
        | .linux.gidMappings = .linux.uidMappings'
}

# in_view COMMAND...: runs a program of the root's in the broker's mount and pid namespaces.
in_view() {
    run --separate-stderr nsenter --target "$(csbx state "$ID" | jq .pid)" --mount --pid "$@"
}

@test "every option that features lists is accepted" {
    local option
    for option in $(csbx features | jq -r '.mountOptions[]' | grep -vxE 'r?idmap|remount'); do
        printf '{"destination": "/mnt", "source": "data", "options": ["bind", "%s"]}\n' "$option"
    done >"$BUNDLE/mounts"
    configure --slurpfile mounts "$BUNDLE/mounts" '.mounts += $mounts'
    run_script 'cat /mnt/file; grep -c " /mnt " /proc/mounts'
    assert_output from-host "$(wc -l <"$BUNDLE/mounts")"
}

@test "rbind takes the mounts below along, and the flags hold for them too" {
    with_submount
    add_mount bind data /plain bind
    add_mount bind data /all rbind rro rnoexec rnosuid rnodiratime
    run_script 'ls /plain/sub; cat /all/sub/file; touch /all/sub/new || grep " /all " /proc/mounts'
    assert_output below "hostfs /all hostfs ro,nosuid,noexec,nodiratime,relatime 0 0"
    assert_contains "$stderr" "Read-only file system"
}

@test "an overlay keeps writes in its upper folder, and is read-only without one" {
    local layers=$BUNDLE/layers
    mkdir "$layers"
    # The bundle's own file system may be an overlay, which cannot be an upper layer.
    LAUNCHER=(unshare --mount sh -c 'mount -t tmpfs tmpfs "$0" && mkdir "$0/upper" "$0/work" &&
        "$@" && cat "$0/upper/file"' "$layers")
    add_mount overlay "" /rw "lowerdir=$DATA" "upperdir=$layers/upper,workdir=$layers/work" private
    add_mount overlay overlay /ro "lowerdir=$DATA:$BUNDLE/rootfs/etc"
    run_script 'echo more >>/rw/file; cat /ro/file; ls /ro/passwd; ! touch /ro/new'
    assert_output from-host /ro/passwd from-host more
    assert_contains "$stderr" "Read-only file system"

    add_mount overlay overlay /typo "lowerdir=$DATA:$layers" r0
    run_bundle
    assert_refused "cannot mount an overlay" ",r0"
    add_mount overlay overlay /long "lowerdir=$(printf %05000d 0)"
    run_bundle
    assert_refused "shorter than 4096 bytes"
}

@test "a mount on a place that the sentry's /sys lacks is left out" {
    add_mount bind data /sys/fs/cgroup/systemd bind
    add_mount tmpfs tmpfs /sys/fs/selinux
    run_script 'ls /sys/fs'
    assert_output cgroup
    assert_contains "$stderr" "has no /sys/fs/cgroup/systemd" "has no /sys/fs/selinux"
}

@test "nosymfollow lets a link be read but not followed" {
    ln -s file "$DATA/link"
    add_mount bind data /follows bind
    add_mount bind data /mnt bind nosymfollow
    run_script 'cat /follows/link; readlink /mnt/link; ! cat /mnt/link'
    assert_output from-host file
    assert_contains "$stderr" "Too many levels of symbolic links"
}

@test "remount changes an earlier mount, and needs one" {
    add_mount tmpfs tmpfs /mnt
    add_mount tmpfs tmpfs /mnt remount ro
    run_script 'touch /mnt/new || grep -c " /mnt " /proc/mounts'
    assert_output 1
    add_mount tmpfs tmpfs /other remount
    run_bundle
    assert_refused '"remount" needs an earlier mount on /other'
}

@test "labels are passed over, propagation is warned of, and a misspelt option is refused" {
    add_mount tmpfs tmpfs /labelled 'context="system_u:object_r:container_file_t:s0:c1,c2"' mode=700
    add_mount bind data /mnt rbind rslave consistency=cached
    configure '.linux.rootfsPropagation = "rslave"'
    run_script 'stat -c %a /labelled'
    assert_output 700
    assert_contains "$stderr" "no later mount under $DATA reaches the sandbox" KEY=VALUE

    local option
    for option in readonly 'idmap=uids=0-1-1'; do
        configure --arg option "$option" '.mounts[-1].options = ["bind", $option]'
        run_bundle
        assert_refused "\"$option\""
    done
    configure 'del(.mounts[-1]) | .mounts[0].options += ["hidepid=2"]'
    run_bundle
    assert_refused hidepid=2
}

@test "tmpcopyup starts a tmpfs with what it covers, and leaves the root alone" {
    mkdir -p "$BUNDLE/rootfs/srv/folder"
    echo old >"$BUNDLE/rootfs/srv/folder/file"
    chmod 750 "$BUNDLE/rootfs/srv"
    add_mount tmpfs tmpfs /srv tmpcopyup
    add_mount tmpfs tmpfs /absent tmpcopyup
    set_command sh -c 'echo new >>/srv/folder/file; cat /srv/folder/file; stat -c %a /srv /absent; stat -f -c %T /srv'
    run_bundle
    assert_output old new 750 1777 tmpfs
    run_bundle
    assert_output old new 750 1777 tmpfs
    [[ $(<"$BUNDLE/rootfs/srv/folder/file") == old ]]
}

@test "a tmpfs holds no more than its size, even through a mapping" {
    rm -r "$BUNDLE"
    debian_bundle python3 /mnt/fill.py /tmp/small
    add_mount tmpfs tmpfs /tmp/small size=1m
    run_bundle
    assert_output 1024
}

need_idmapped_mounts() {
    run python3 "$BATS_TEST_DIRNAME/mounts/can_idmap.py" "$DATA"
    [[ $status != 77 ]] || skip "this file system has no idmapped mounts"
    assert_status 0
}

@test "a mount's own id mappings shift its owners both ways" {
    need_idmapped_mounts
    chown 1:2 "$DATA" "$DATA/file"
    add_mount bind data /mnt bind
    configure '.mounts[-1] += {uidMappings: [{containerID: 1, hostID: 0, size: 1}],
        gidMappings: [{containerID: 2, hostID: 0, size: 1}]}'
    run_script 'stat -c %u:%g /mnt/file; touch /mnt/new'
    assert_output 0:0
    [[ $(stat -c %u:%g "$DATA/new") == 1:2 ]]

    configure '.mounts[-1] |= (del(.uidMappings, .gidMappings) | .options += ["idmap"])'
    run_bundle
    assert_refused '"idmap" needs uidMappings'
}

@test "idmap gives a user namespace the host's ids, from a source that only root can reach" {
    need_idmapped_mounts
    add_user_namespace
    mkdir -m 700 "$BUNDLE/closed"
    mv "$DATA" "$BUNDLE/closed"
    add_mount bind closed/data /plain bind
    add_mount bind closed/data /mnt rbind ridmap
    run_script 'stat -c %u /plain/file /mnt/file; touch /mnt/new'
    assert_output 65534 0
    [[ $(stat -c %u:%g "$BUNDLE/closed/data/new") == 0:0 ]]
}

@test "linux.devices are the sentry's nodes, and one that it lacks gives ENXIO" {
    configure '.linux.devices = [
        {path: "/dev/fuse", type: "c", major: 10, minor: 229, fileMode: 8576, uid: 0, gid: 6},
        {path: "/dev/disk/first", type: "b", major: 8, minor: 0},
        {path: "/dev/null", type: "c", major: 1, minor: 3, fileMode: 384},
        {path: "/dev/ptmx", type: "c", major: 5, minor: 2},
        {path: "/dev/pipe", type: "p"},
        {path: "/opt/zeroes", type: "c", major: 1, minor: 5}]'
    run_script 'cd /dev; stat -c "%A %g %t:%T" fuse disk/first null pipe; readlink ptmx
        head -c 3 /opt/zeroes | wc -c; cat fuse disk/first 2>&1 | grep -c "No such device or address"'
    assert_output "crw------- 6 a:e5" "brw-rw-rw- 0 8:0" "crw------- 0 1:3" "prw-rw-rw- 0 0:0" pts/ptmx 3 2
    [[ -f $BUNDLE/rootfs/opt/zeroes ]]
}

@test "a bound device node opens the sentry's device, and cannot be changed" {
    mknod -m 644 "$DATA/null" c 1 3
    mknod -m 644 "$DATA/unknown" c 240 0
    add_mount bind data/null /etc/group rbind rw
    add_mount bind data/unknown /dev/unknown rbind slave nosuid noexec
    run_script 'echo gone >/etc/group; wc -c </etc/group; chmod 600 /etc/group; cat /dev/unknown; :'
    assert_output 0
    assert_contains "$stderr" "Read-only file system" "No such device or address"
    [[ $stderr != *warning* && $(stat -c %a "$DATA/null") == 644 ]]
}

@test "binds of the host's /proc, /sys and /dev/pts on themselves give the sandbox's own" {
    configure '.mounts |= map(if .destination | IN("/proc", "/sys", "/dev/pts", "/dev/mqueue", "/sys/fs/cgroup")
        then {destination, source: .destination, type: "bind", options: ["rbind", "nosuid"]} else . end)'
    run_script 'echo /proc/[0-9]*; grep -c hostfs /proc/mounts; grep " /dev/mqueue " /proc/mounts; : </dev/ptmx'
    assert_output /proc/1 1 "mqueue /dev/mqueue mqueue rw,nosuid,relatime 0 0"
}

@test "the host's whole /dev has the sandbox's terminals" {
    configure '.mounts |= map(select(.destination | startswith("/dev") | not))'
    add_mount bind /dev /dev rbind ro
    run_script 'exec 3</dev/ptmx; ls /dev/pts; head -c 3 /dev/zero | wc -c'
    assert_output 0 ptmx 3
}

@test "the broker's view has the real root, the binds and a procfs that leads nowhere" {
    configure '.root.readonly = false'
    add_mount bind data /mnt bind
    set_command sleep 600
    create_container
    in_view sh -c 'cat /mnt/file /proc/1/comm; echo copied >/new; ls /dev'
    assert_output from-host csbx-broker mqueue pts shm
    [[ $(<"$BUNDLE/rootfs/new") == copied ]]

    in_view sh -c 'touch /tmp/lost; echo name >/proc/1/comm; ls /proc/1/root/ /proc/2/cwd/'
    [[ -z $output && $(grep -c "Read-only" <<<"$stderr") == 2 && $(grep -c "Too many levels" <<<"$stderr") == 2 ]] ||
        fail "$output" "$stderr"
}

@test "noatime and nodiratime keep access times" {
    add_mount tmpfs tmpfs /plain
    add_mount tmpfs tmpfs /none noatime
    add_mount tmpfs tmpfs /files nodiratime
    run_script 'for place in /plain /none /files; do
        cd $place; mkdir dir; echo >file; touch -d @1000 dir file; ls dir; cat file >/dev/null
        echo $(($(stat -c %X dir) > 1000)) $(($(stat -c %X file) > 1000))
    done'
    assert_output "1 1" "0 0" "0 1"
}

@test "access times in a writable bind are as on the host" {
    local abi
    abi=$(dirname "$CSBX")/abi-tests
    TMPDIR=$BUNDLE/data "$abi" access_times | grep -q ' 0 failed, 0 skipped$' ||
        skip "the working folder is not mounted relatime"
    add_mount bind "$abi" /abi-tests bind ro
    add_mount bind "$BUNDLE/data" /data bind
    run_script 'TMPDIR=/data /abi-tests access_times'
    [[ $status == 0 && ${lines[-1]} == *" 0 failed, 0 skipped" ]] || fail "$output" "$stderr"
}
