#!/usr/bin/env bats
# csbx inside a container, where parts of /proc are covered and so a user namespace can mount no procfs.
# shellcheck disable=SC2016,SC2034 # the guest's shell expands these; the helpers read these

load helpers
load 'do'

setup() {
    ENTER=$BATS_TEST_DIRNAME/in_container/enter.sh
    DO_LAUNCHER=("$ENTER")
}

@test "the tests' container allows a user namespace no procfs" {
    run "$ENTER" unshare --user --map-root-user --pid --fork --mount-proc true
    assert_contains "$output" "mount /proc failed: Operation not permitted"
}

sees_only_its_own_processes() {
    run_do -- sh -c 'sleep 60 & grep -h "^P*Pid:" /proc/$!/status; cut -d" " -f1,4 /proc/$!/stat; echo /proc/[0-9]*'
    assert_output $'Pid:\t3' $'PPid:\t2' "3 2" "/proc/1 /proc/2 /proc/3"
    run --separate-stderr caller_csbx check
    assert_status 0
    assert_contains "$output" "ok       sandbox"
}

@test "a job runs and sees only its own processes, and check passes" {
    for_each_caller sees_only_its_own_processes
}

@test "a job runs when the files that csbx reads from /proc are covered too" {
    call_as user
    EXTRA_MASKS="cpuinfo loadavg meminfo stat uptime vmstat" run_do -- python3 -c 'print(6 * 7)'
    assert_output 42
}

@test "the memory ceiling counts the job, and not a sandbox beside it" {
    call_as user
    local hold='import sys, time; held = b"x" * (int(sys.argv[1]) << 20); print("held", flush=True)'
    run_do --memory 64M -- python3 -c "$hold; time.sleep(60)" 200
    assert_status 137
    run "${TIME_LIMIT[@]}" "$ENTER" "${AS_CALLER[@]}" sh -c '
        "$0" do -- python3 -c "$1; time.sleep(60)" 200 >neighbour &
        until [ -s neighbour ]; do sleep 0.1; done
        "$0" do --memory 64M -- python3 -c "$1; time.sleep(1)" 8' "$DO_CSBX" "$hold" </dev/null
    assert_output held
}

@test "the system call tests of signals, timers and /proc pass" {
    busybox_bundle
    add_mount bind "$(dirname "$CSBX")/abi-tests" /abi-tests bind ro
    add_mount tmpfs tmpfs /tmp
    grant_docker_capabilities
    configure '.process.noNewPrivileges = false | del(.process.rlimits) | .linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: 0, size: 65536}] | .linux.gidMappings = .linux.uidMappings'
    LAUNCHER=("$ENTER")
    run_script '/abi-tests signal timer proc'
    [[ $status == 0 && ${lines[-1]} == *" 0 failed, 0 skipped" ]] || fail "$(grep -v '^ok ' <<<"$output")" "$stderr"
}

@test "root without CAP_SYS_ADMIN runs a job, which can use other users' files" {
    call_as root
    # Docker's default set.
    AS_CALLER=(setpriv --bounding-set "-all,+audit_write,+chown,+dac_override,+fowner,+fsetid,+kill,+mknod,\
+net_bind_service,+net_raw,+setfcap,+setgid,+setpcap,+setuid,+sys_chroot" --)
    install -m 600 -o 1001 -g 1002 /dev/null theirs
    run_do --rw . -- sh -c 'echo written >theirs; stat -c %u:%g theirs'
    assert_output 1001:1002
    assert_equal "$(<theirs)" written

    AS_CALLER=(setpriv --bounding-set -all --)
    run_do -- true
    assert_do_refused CAP_SETUID "as an ordinary user"
}

@test "a job does not remove as abandoned the new cgroup of a csbx outside its pid namespace" {
    call_as root
    caller_csbx 'do' --pids 50 --rw . -- sh -c 'touch started; until [ -e go ]; do sleep 0.1; done' </dev/null 3>&- &
    local job=$! own
    eventually test -e started
    own=$(find /sys/fs/cgroup \( -name csbx.1 -o -name 'csbx.1.*' \) -print -quit 2>/dev/null) || true
    [[ -z $own ]] || mkdir "${own%/*}/csbx.$$"
    touch go
    wait "$job"
    [[ -n $own ]] || fail "the job had no cgroup"
    rmdir "${own%/*}/csbx.$$"
}
