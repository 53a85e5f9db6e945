#!/usr/bin/env bats
# The invariants of docs/security.md, as the host sees them. Tests in tests/e2e that have the tag "containment"
# check the third and the seventh, and broken_sentry.bats the rest of the fifth.

load containment

# start_holder [GLOBAL-FLAG...]: a guest that has files, a pipe and sockets open.
start_holder() {
    debian_bundle python3 -c '
import mmap, os, socket, time
held = open("/etc/passwd"), open("/tmp/file", "w"), os.pipe(), socket.socketpair(), socket.create_server(("", 0))
with open("/etc/group") as mapped: mmap.mmap(mapped.fileno(), 0, prot=mmap.PROT_READ).close()
print("ready", flush=True); time.sleep(60)'
    start_bundle "$@"
    find_processes
}

# assert_confined PID: what a guest and the spawner have in common.
assert_confined() {
    local set space GUEST=$1
    assert_equal "$(field "$GUEST" Seccomp) $(field "$GUEST" NoNewPrivs) $(field "$GUEST" TracerPid)" "2 1 $SENTRY"
    for set in Inh Prm Eff Bnd Amb; do
        assert_equal "$(field "$GUEST" Cap$set)" 0000000000000000
    done
    assert_equal "$(field "$GUEST" Uid | xargs) $(field "$GUEST" Gid | xargs)" "65534 65534 65534 65534 65534 65534 65534 65534"
    assert_equal "$(ls -A "/proc/$GUEST/root/")" ""
    assert_equal "$(cut -d' ' -f5,6 "/proc/$GUEST/mountinfo")" "/ ro,nosuid,nodev,noexec,relatime"
    # A hard limit of zero, as under sudo, may be beyond csbx's right to raise.
    local core=1
    (ulimit -Hc 1) 2>/dev/null || core=0
    assert_equal "$(awk '/^Max core/ {print $5, $6}' "/proc/$GUEST/limits")" "$core $core"
    for space in user pid_for_children mnt net ipc uts; do
        [[ $(readlink "/proc/$GUEST/ns/$space") != $(readlink "/proc/$SENTRY/ns/$space") ]]
        [[ $(readlink "/proc/$GUEST/ns/$space") != $(readlink "/proc/$BROKER/ns/$space") ]]
    done
}

assert_guest_confined() {
    assert_confined "$GUEST"
    assert_equal "$(readlink "/proc/$GUEST/exe")" "/memfd:csbx-stub (deleted)"
}

# The guest's host descriptors, but for the inert ones that stand where a loan was.
host_descriptors() {
    find "/proc/$GUEST/fd" -type l -printf '%f %l\n' | grep -v 'anon_inode:\[eventfd\]' | sed 's/socket:.*/socket/' | sort
}

@test "1: a guest that makes every call finds each in the class that the docs give" {
    busybox_bundle /walk
    cc -static -D_GNU_SOURCE -o "$BUNDLE/rootfs/walk" "$BATS_TEST_DIRNAME/invariants/walk_calls.c"
    run_bundle --strace="$BUNDLE/trace"
    assert_equal "$status ${#lines[@]}" "0 600"
    run awk -f "$BATS_TEST_DIRNAME/invariants/check_classes.awk" "$REPOSITORY/docs/syscalls.md" "$BUNDLE/trace" - <<<"$output"
    assert_output
}

@test "2: a guest on the seccomp platform is confined, and holds only the stub and, read-only, code that it runs" {
    start_holder --platform=seccomp
    assert_guest_confined
    local number file others=()
    while read -r number file; do
        if grep -q " r-xp .* $file\$" "/proc/$GUEST/maps" && [[ $file == /usr/* ]]; then
            assert_equal "$(stat -c %A "/proc/$GUEST/fd/$number")" lr-x------
        else
            others+=("$number $file")
        fi
    done < <(host_descriptors)
    assert_equal "${others[*]}" "255 /memfd:csbx-stub (deleted)"
}

@test "2: a guest on the ptrace platform is confined, and holds only the stub and the socket for injected descriptors" {
    start_holder --platform=ptrace
    assert_guest_confined
    assert_equal "$(host_descriptors)" $'253 socket\n255 /memfd:csbx-stub (deleted)'
}

@test "4: the host executes only the stub, and the guest's /proc/self/exe leads to its own program" {
    busybox_bundle /script
    printf '#!/bin/sh\n%s\n' 'cmp /proc/$$/exe /bin/busybox && echo ready; sleep 60; true' >"$BUNDLE/rootfs/script"
    chmod +x "$BUNDLE/rootfs/script"
    start_bundle
    find_processes
    eventually pgrep -P "$GUEST"
    for pid in "$GUEST" $(pgrep -P "$GUEST"); do
        assert_equal "$(readlink "/proc/$pid/exe")" "/memfd:csbx-stub (deleted)"
        run -1 grep -F "$(realpath "$CSBX")" "/proc/$pid/maps"
    done
    # Sealed, even against the host's root.
    for pid in "$GUEST" "$SPAWNER"; do
        run ! dd if=/dev/zero of="/proc/$pid/exe" bs=1 count=1 conv=notrunc
        [[ $output == *"Operation not permitted"* || $output == *"Text file busy"* ]] || fail "$output"
    done
}

@test "5: the sentry has a filter, an empty root, namespaces of its own and four file capabilities" {
    SECRET=not-for-the-sentry start_holder
    for thread in "/proc/$SENTRY/task/"*; do
        assert_equal "$(field "${thread##*/}" Seccomp) $(field "${thread##*/}" CapPrm)" "2 000000000000001b"
    done
    assert_equal "$(ls -A "/proc/$SENTRY/root/")" ""
    for space in pid mnt net ipc uts; do
        [[ $(readlink "/proc/$SENTRY/ns/$space") != $(readlink "/proc/$BROKER/ns/$space") ]]
    done
    assert_equal "$(tr -d '\0' <"/proc/$SENTRY/environ")" ""
    # Standard output is a file of the host's, and standard input its /dev/null.
    assert_equal "$(find "/proc/$SENTRY/fd" -lname "$BUNDLE/*" -o -lname /dev/null)" ""
}

@test "5: the spawner is confined as a guest is, stays stopped, and is out of the guests' sight and reach" {
    busybox_bundle sh -c 'kill -KILL -1 2>/dev/null; echo /proc/[0-9]*; sh -c "echo \$\$"; echo ready; sleep 60'
    SECRET=not-for-the-spawner start_bundle
    find_processes
    assert_confined "$SPAWNER"
    assert_equal "$(xargs <"$BUNDLE/output")" "/proc/1 2 ready"
    assert_equal "$(readlink "/proc/$SPAWNER/exe")" "/memfd:csbx-spawner (deleted)"
    assert_equal "$(awk '$6 ~ /^\// {print $6}' "/proc/$SPAWNER/maps")" /memfd:csbx-spawner
    assert_equal "$(field "$SPAWNER" State)" "t (tracing stop)"
    assert_equal "$(readlink "/proc/$SPAWNER/ns/"{pid,pid_for_children})" "$(readlink "/proc/$SENTRY/ns/pid" "/proc/$GUEST/ns/pid")"
    assert_equal "$(tr -d '\0' <"/proc/$SPAWNER/environ")" ""
    assert_equal "$(readlink "/proc/$SPAWNER/fd/"* | grep -Ev '^(anon_inode:seccomp|/memfd:csbx-stub)')" ""
}

# assert_death_ends_guests BROKER|SENTRY
assert_death_ends_guests() {
    busybox_bundle sh -c 'trap "" TERM; sleep 600 & cat /dev/zero >/dev/null & while :; do :; done & echo ready; wait'
    start_bundle
    find_processes
    local running pid
    running="$GUEST $(pgrep -P "$GUEST")"
    assert_equal "$(wc -w <<<"$running")" 4
    kill -KILL "${!1}"
    sleep 1
    for pid in $running; do
        has_ended "$pid"
    done
    wait_for_bundle
    assert_status 125
    assert_contains "$output" "the ${1,,} was killed by signal 9"
    assert_nothing_left
}

@test "6: killing the sentry ends every guest within a second" {
    assert_death_ends_guests SENTRY
}

@test "6: killing the broker ends every guest within a second" {
    assert_death_ends_guests BROKER
}

@test "6: killing csbx run ends the sandbox" {
    busybox_bundle sh -c 'echo ready; sleep 600'
    start_bundle
    find_processes
    kill -KILL "$CSBX_PID"
    eventually has_ended "$GUEST"
    eventually has_ended "$BROKER"
}

@test "7: the host's OOM killer takes a guest first, even one that asks to be spared" {
    busybox_bundle sh -c 'echo -1000 >/proc/self/oom_score_adj; echo ready; sleep 60'
    grant SYS_RESOURCE
    start_bundle
    find_processes
    for pid in "$SENTRY" "$BROKER"; do
        (($(<"/proc/$GUEST/oom_score_adj") > $(<"/proc/$pid/oom_score_adj")))
    done
}
