#!/usr/bin/env bats
# What a sandbox looks like from the host, and what its guests cannot get to.

load helpers

teardown() {
    stop_bundle
}

# field PID NAME: a line of /proc/PID/status.
field() {
    sed -n "s/^$2:\s*//p" "/proc/$1/status"
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "expected: $2" "got: $1"
}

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
    assert_equal "$(awk '/^Max core/ {print $5, $6}' "/proc/$GUEST/limits")" "1 1"
    for space in user pid_for_children mnt net ipc uts; do
        [[ $(readlink "/proc/$GUEST/ns/$space") != $(readlink "/proc/$SENTRY/ns/$space") ]]
        [[ $(readlink "/proc/$GUEST/ns/$space") != $(readlink "/proc/$BROKER/ns/$space") ]]
    done
}

assert_guest_confined() {
    assert_confined "$GUEST"
    assert_equal "$(readlink "/proc/$GUEST/exe")" "/memfd:csbx-stub (deleted)"
    (($(<"/proc/$GUEST/oom_score_adj") > $(<"/proc/$SENTRY/oom_score_adj")))
}

# The guest's host descriptors, but for the inert ones that stand where a loan was.
host_descriptors() {
    find "/proc/$GUEST/fd" -type l -printf '%f %l\n' | grep -v 'anon_inode:\[eventfd\]' | sed 's/socket:.*/socket/' | sort
}

@test "a guest on the seccomp platform is confined, and holds nothing of the host's but the stub" {
    start_holder --platform=seccomp
    assert_guest_confined
    assert_equal "$(host_descriptors)" "255 /memfd:csbx-stub (deleted)"
}

@test "a guest on the ptrace platform is confined, and holds only the stub and the socket for loans" {
    start_holder --platform=ptrace
    assert_guest_confined
    assert_equal "$(host_descriptors)" $'253 socket\n255 /memfd:csbx-stub (deleted)'
}

@test "the spawner is confined as a guest is, stays stopped, and is out of the guests' sight and reach" {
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

@test "the idle init reaps orphans and survives its guests, and the command ends the sandbox as any process would" {
    for flags in "${MODES[@]}"; do
        # shellcheck disable=SC2016,SC2086 # the guest's shell expands it, and the flags are a list
        run --separate-stderr csbx $flags "do" -- sh -c 'orphan=$(sleep 0.05 >/dev/null & echo $!)
            while [ -e /proc/$orphan ]; do sleep 0.02; done
            kill -KILL 1; cut -d" " -f1-3 /proc/1/stat; echo $$; sleep 0 & wait $! || echo lost; sleep 600 & kill -TERM $$' </dev/null
        assert_equal "$status ${lines[*]}" "143 1 (csbx-init) S 2"
    done
}

@test "the sentry has a filter, an empty root, namespaces of its own and four file capabilities" {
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

@test "no folder that the sentry holds leads out by dots, and a read-only root is read-only to it too" {
    busybox_bundle sh -c 'cd /etc; echo ready; sleep 60'
    touch "$BUNDLE/outside"
    start_bundle
    find_processes
    roots=0
    for held in "/proc/$SENTRY/fd/"* "/proc/$SENTRY/cwd"; do
        [[ ! -e $held/../outside && ! -e $held/../../outside && ! -e $held/../exe ]]
        [[ -e $held/bin/busybox ]] || continue
        ((++roots))
        run ! touch "$held/new"
    done
    ((roots))
}

@test "the broker is pid 1 and has the real root file system as its root" {
    busybox_bundle sh -c 'echo ready; sleep 60'
    start_bundle
    find_processes
    assert_equal "$(field "$BROKER" NSpid | awk '{print $NF}')" 1
    cmp "/proc/$BROKER/root/bin/busybox" "$BUNDLE/rootfs/bin/busybox"
}

@test "symlinks and dots lead out of neither the root nor a mount" {
    busybox_bundle
    mkdir -p "$BUNDLE/shared/inner"
    echo host >"$BUNDLE/secret"
    echo guest >"$BUNDLE/rootfs/secret"
    for folder in "$BUNDLE/rootfs" "$BUNDLE/shared"; do
        ln -s ../secret "$folder/relative"
        ln -s "$BUNDLE/secret" "$folder/absolute"
        ln -s ../../../../../.. "$folder/up"
    done
    add_mount bind "$BUNDLE/shared" /mnt bind
    # shellcheck disable=SC2016 # the guest's shell expands it
    run_script 'for path in /../secret /relative /absolute /up/secret /mnt/../secret /mnt/inner/../../secret \
        /mnt/relative /mnt/absolute /mnt/up/secret /proc/1/root/../secret /proc/self/cwd/../secret
        do cat $path 2>/dev/null || echo none; done'
    assert_output guest guest none guest guest guest guest none guest guest guest
}

@test "a folder that is moved out of a mount under a guest gives no way further out" {
    busybox_bundle sh -c 'cd /mnt/inner; echo ready; until [ -e go ]; do sleep 0.05; done; cat ../secret 2>&1; ls ..'
    mkdir -p "$BUNDLE/shared/inner"
    touch "$BUNDLE/shared/inside" "$BUNDLE/secret"
    add_mount bind "$BUNDLE/shared" /mnt bind
    start_bundle
    mv "$BUNDLE/shared/inner" "$BUNDLE/inner"
    touch "$BUNDLE/inner/go"
    wait_for_bundle
    assert_output ready "cat: can't open '../secret': No such file or directory" inside
}

@test "a mount target behind a symlink is made inside the root" {
    busybox_bundle cat /link/file
    echo bound >"$BUNDLE/file"
    ln -s "$BUNDLE/elsewhere" "$BUNDLE/rootfs/link"
    add_mount bind "$BUNDLE/file" /link/file bind
    run_bundle
    assert_output bound
    [[ ! -e $BUNDLE/elsewhere ]]
}

@test "a guest leaves no set-id file, file capability or device node in a bind mount" {
    debian_bundle python3 /mnt/leave_privileges.py
    mkdir "$BUNDLE/shared"
    install -m 6755 /bin/true "$BUNDLE/shared/mapped"
    install -m 4755 /bin/true "$BUNDLE/shared/truncated"
    add_mount bind "$BUNDLE/shared" /srv bind
    run_bundle
    assert_output "chmod EPERM" "create ok" "mknod EPERM" "setxattr EPERM" "link EPERM" "map ok" "truncate ok"
    assert_equal "$(find "$BUNDLE/shared" -perm /6000 -o -type c)" ""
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

@test "killing the sentry ends every guest within a second" {
    assert_death_ends_guests SENTRY
}

@test "killing the broker ends every guest within a second" {
    assert_death_ends_guests BROKER
}

@test "killing csbx run ends the sandbox" {
    busybox_bundle sh -c 'echo ready; sleep 600'
    start_bundle
    find_processes
    kill -KILL "$CSBX_PID"
    eventually has_ended "$GUEST"
    eventually has_ended "$BROKER"
}

@test "a signal that the sentry does not see being sent still reaches a blocked guest" {
    debian_bundle python3 -c '
import os, signal
signal.signal(signal.SIGUSR1, lambda *_: os._exit(7))
print("ready", flush=True); os.read(os.pipe()[0], 1)'
    start_bundle
    find_processes
    sleep 0.2
    kill -USR1 "$GUEST"
    wait_for_bundle
    assert_status 7
}

@test "docs/syscalls.md is what the table gives" {
    make --silent -C "$REPOSITORY" BUILD="$(dirname "$CSBX")" "$(dirname "$CSBX")/syscall-docs"
    "$(dirname "$CSBX")/syscall-docs" | diff - "$REPOSITORY/docs/syscalls.md"
}

@test "a guest that makes every call finds each in the class that the docs give" {
    busybox_bundle /walk
    cc -static -D_GNU_SOURCE -o "$BUNDLE/rootfs/walk" "$BATS_TEST_DIRNAME/confinement/walk_calls.c"
    run_bundle --strace="$BUNDLE/trace"
    assert_equal "$status ${#lines[@]}" "0 600"
    run awk -f "$BATS_TEST_DIRNAME/confinement/check_classes.awk" "$REPOSITORY/docs/syscalls.md" "$BUNDLE/trace" - <<<"$output"
    assert_output
}

@test "a call that csbx lacks gives ENOSYS and is named once in the debug log" {
    debian_bundle python3 -c '
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for _ in range(2): print(libc.msgget(0, 0), errno.errorcode[ctypes.get_errno()])'
    run_bundle --debug
    assert_output "-1 ENOSYS" "-1 ENOSYS"
    assert_equal "$(grep -c msgget <<<"$stderr")" 1
}
