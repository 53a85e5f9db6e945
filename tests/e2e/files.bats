#!/usr/bin/env bats
# Files that the host shares with a guest, the overlay, and large trees.

load helpers

teardown() {
    stop_bundle
}

share() {
    mkdir -p "$BUNDLE/shared"
    add_mount bind "$BUNDLE/shared" /srv bind
}

@test "changes from outside to the root and to a bind mount are seen at once" {
    busybox_bundle sh -c 'look() { cat /etc/note /srv/folder/file /srv/new 2>/dev/null; stat -c %a /etc/note; }
        look; echo ready; until [ -e /srv/go ]; do usleep 10000; done; look'
    share
    for flags in "" --overlay; do
        mkdir "$BUNDLE/shared/folder"
        echo old >"$BUNDLE/shared/folder/file"
        install -m 644 "$BUNDLE/shared/folder/file" "$BUNDLE/rootfs/etc/note"
        start_bundle $flags
        echo replaced | install -m 600 /dev/stdin "$BUNDLE/rootfs/etc/note"
        rm -r "$BUNDLE/shared/folder"
        mkdir "$BUNDLE/shared/folder"
        echo remade >"$BUNDLE/shared/folder/file"
        echo added >"$BUNDLE/shared/new"
        touch "$BUNDLE/shared/go"
        wait_for_bundle
        assert_output old old 644 ready replaced remade added 600
        rm -r "${BUNDLE:?}/shared/"*
    done
}

@test "inotify reports the host's edits of a bind mount" {
    debian_bundle node -e '
        const seen = new Set(), watcher = require("fs").watch("/srv", (_, name) => {
            if (seen.add(name).has("second")) watcher.close();
        });
        process.on("exit", () => console.log([...seen].join(" ")));
        console.log("ready");'
    share
    start_bundle
    echo edit >"$BUNDLE/shared/first"
    mv "$BUNDLE/shared/first" "$BUNDLE/shared/second"
    wait_for_bundle
    assert_output ready "first second"
}

@test "flock and POSIX locks hold between a guest and the host, in both directions" {
    debian_bundle python3 /mnt/locks.py guest /srv
    share
    python3 "$BATS_TEST_DIRNAME/files/locks.py" host "$BUNDLE/shared" >"$BUNDLE/host-output" 3>&- &
    run_bundle
    wait $!
    assert_output "busy busy got"
    [[ $(<"$BUNDLE/host-output") == "busy busy got" ]]
}

# run_against_lease FILE [FLAG...]: a program of the host holds a lease on FILE until somebody wants the file.
run_against_lease() {
    rm -f "$BUNDLE/host-output"
    python3 -c '
import fcntl, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
with open(sys.argv[1]) as file:
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    print("leased", flush=True)
    sys.exit(not signal.sigtimedwait([signal.SIGIO], 60))' "$1" >"$BUNDLE/host-output" 3>&- &
    eventually grep -qx leased "$BUNDLE/host-output"
    run_bundle "${@:2}"
    wait $!
}

@test "an open waits until a program of the host has given up its lease" {
    busybox_bundle cat /srv/file
    share
    echo text >"$BUNDLE/shared/file"
    run_against_lease "$BUNDLE/shared/file"
    assert_output text
}

@test "an exec waits until a program of the host has given up its lease" {
    busybox_bundle env /srv/script
    share
    printf '#!/bin/sh\necho ran\n' >"$BUNDLE/shared/script"
    chmod +x "$BUNDLE/shared/script"
    run_against_lease "$BUNDLE/shared/script"
    assert_output ran
}

@test "a truncate that copies a file up waits until a program of the host has given up its lease" {
    debian_bundle python3 -c 'import os; os.truncate("/srv/file", 2); print(open("/srv/file").read())'
    mkdir "$BUNDLE/shared"
    echo text >"$BUNDLE/shared/file"
    jq -n --arg mount "$BUNDLE/shared:/srv" '{cow: [$mount]}' >"$BUNDLE/policy.json"
    run_against_lease "$BUNDLE/shared/file" --policy "$BUNDLE/policy.json"
    assert_output te
    [[ $(<"$BUNDLE/shared/file") == text ]]
}

@test "fsync, O_SYNC and sync reach the host" {
    debian_bundle python3 -c '
import os
fd = os.open("/srv/file", os.O_CREAT | os.O_WRONLY); os.write(fd, b"a"); os.fsync(fd)
os.write(os.open("/srv/file", os.O_WRONLY | os.O_DSYNC), b"b"); os.sync()'
    share
    local flushes=$BUNDLE/flushes
    set_command sh -c "echo ready; until [ -e /srv/go ]; do sleep 0.05; done; $(jq -r '.process.args | @sh' "$BUNDLE/config.json")"
    start_bundle
    find_processes
    strace -f -e trace=fsync,fdatasync,syncfs -o "$flushes" -p "$SENTRY" 2>"$BUNDLE/attached" 3>&- &
    eventually grep -q attached "$BUNDLE/attached"
    touch "$BUNDLE/shared/go"
    wait_for_bundle
    wait $!
    assert_status 0
    [[ $(grep -oE '[a-z]*sync[a-z]*\([0-9]+\) += 0' "$flushes" | cut -d'(' -f1 | xargs) == "fsync fdatasync syncfs" ]]
}

@test "names that the host gives to a file that a guest has changed on the overlay leave the change alone" {
    busybox_bundle sh -c 'echo upper | tee /moved /linked >/dev/null; echo ready
        until [ -e /go ]; do usleep 10000; done; cat /new; rm /new /twin /third; cat /moved /linked'
    grant_docker_capabilities
    cd "$BUNDLE/rootfs"
    echo lower | tee moved linked
    ln linked twin
    start_bundle --overlay
    mv moved new
    ln linked third
    touch go
    wait_for_bundle
    assert_output ready lower upper upper
}

@test "--overlay keeps every kind of change from the disk" {
    busybox_bundle
    mkdir -p "$BUNDLE/rootfs/tree/sub" "$BUNDLE/rootfs/gone/sub"
    echo lower >"$BUNDLE/rootfs/tree/sub/file"
    ln "$BUNDLE/rootfs/tree/sub/file" "$BUNDLE/rootfs/twin"
    add_mount tmpfs tmpfs /not/there
    grant_docker_capabilities
    before=$(fingerprint "$BUNDLE/rootfs")
    run_script 'set -e; echo upper >>/tree/sub/file; mv /tree /moved; rm -r /gone; mkdir /gone; chown 7 /moved
        cat /twin; ls /moved/sub /gone; stat -c %u /moved; test ! -e /tree' --overlay
    assert_output lower upper /gone: "" /moved/sub: file 7
    [[ $(fingerprint "$BUNDLE/rootfs") == "$before" ]]
}

@test "a tmpfs stops at its size and at its number of inodes, and recovers" {
    busybox_bundle
    add_mount tmpfs tmpfs /small size=1m nr_inodes=20
    # shellcheck disable=SC2016 # the guest's shell expands it
    run_script 'cd /small; for i in 1 2 3 4; do head -c 65536 /dev/zero >$i; done
        dd if=/dev/zero of=large bs=4k 2>&1 | grep -o "No space"; cat * | wc -c; rm *
        i=0; while touch $i 2>/dev/null; do i=$((i + 1)); done; echo $i'
    assert_output "No space" 1048576 19
}

sentry_memory() {
    awk '/^RssAnon/ {print $2 * 1024}' "/proc/$SENTRY/status"
}

# assert_unpacking_is_cheap FOLDER [GLOBAL-FLAG...]: each file has 6 bytes of name and 8 of content.
assert_unpacking_is_cheap() {
    local count=200000 before
    debian_bundle sh -c "echo ready; until [ -e /srv/go ]; do sleep 0.05; done; cd $1
        python3 /mnt/many_files.py $count | tar xf - && find many -type f | wc -l; exec sleep 600"
    share
    local limit
    limit=$(ulimit -Hn)
    ulimit -n 1024
    start_bundle "${@:2}"
    find_processes
    [[ $(awk '/^Max open files/ {print $5}' "/proc/$SENTRY/limits") == 1024 && $limit -gt 1024 ]]
    before=$(sentry_memory)
    touch "$BUNDLE/shared/go"
    TRIES=4000 eventually awk 'END {exit NR < 2}' "$BUNDLE/output"
    [[ $(sed 1d "$BUNDLE/output") == "$count" ]] || fail "$(<"$BUNDLE/output")"
    # The sanitizers' allocator takes more.
    [[ -z ${CSBX_SANITIZED:-} ]] || return 0
    local each=$((($(sentry_memory) - before) / count - 6 - 8))
    echo "# $each bytes a file" >&3
    ((each <= 400))
}

@test "200,000 files unpack on tmpfs within 1,024 descriptors and 400 bytes each" {
    assert_unpacking_is_cheap /tmp
}

@test "200,000 files unpack on the overlay within 1,024 descriptors and 400 bytes each" {
    assert_unpacking_is_cheap /var --overlay
}

@test "200,000 files unpack on hostfs within 1,024 descriptors and 400 bytes each" {
    assert_unpacking_is_cheap /srv
}
