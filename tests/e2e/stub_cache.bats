#!/usr/bin/env bats
# Calls that the stub answers by itself: which they are, and that changes from outside are still seen.

load helpers

setup_file() {
    # If a kind of call is missing below, see whether its instruction straddles two pages: those are not rewritten.
    cc -static -O2 -D_GNU_SOURCE -I"$REPOSITORY" -o "$BATS_FILE_TMPDIR/stub_cache" \
        "$BATS_TEST_DIRNAME/fast_path/stub_cache.c"
}

setup() {
    grep -qw fsgsbase /proc/cpuinfo || skip "the fast path needs FSGSBASE"
    EXTRA_FLAGS+=(--fast-path=on)
    busybox_bundle
    DATA=$BUNDLE/data/files
    mkdir -p "$DATA" "$BUNDLE/data/marks"
    cp "$BATS_FILE_TMPDIR/stub_cache" "$BUNDLE/rootfs/bin"
    add_mount bind "$BUNDLE/data" /data bind ro
    add_mount bind "$DATA" /writable bind
    add_mount tmpfs tmpfs /tmp
}

teardown() {
    delete_containers
}

ALL=" stat missing readlink fstat close pread read advise fsync geteuid lock epoll_ctl"

@test "the stub answers all but open in a tmpfs, and tells nothing about a file of the host's" {
    seq 1000 | tee "$BUNDLE/rootfs/file" >"$DATA/file"
    run_script 'cp /file /tmp; for folder in /data/files /tmp / /writable; do stub_cache used $folder; done' --overlay
    local host=" close advise geteuid epoll_ctl"
    assert_output "$host" "$ALL" " close advise fsync geteuid lock epoll_ctl" "$host"
}

@test "the stub answers nothing in /proc, nor a call that the profile may refuse" {
    seq 1000 >"$DATA/file"
    configure '.linux.seccomp = {defaultAction: "SCMP_ACT_ALLOW", syscalls: [{action: "SCMP_ACT_ERRNO",
        names: ["close", "newfstatat", "pread64", "fsync", "fcntl", "epoll_ctl"], args: [{index: 0, op: "SCMP_CMP_EQ", value: 99}]}]}'
    run_script 'cp /data/files/file /tmp; stub_cache used /tmp; stub_cache used /proc'
    assert_output " missing readlink" ""
}

@test "the stub posts changes to the sentry's own files and streams, and to no file of the host's" {
    grant CHOWN FOWNER
    run_script 'for folder in /tmp / /writable; do stub_cache posted $folder; done' --overlay
    local streams=" to-pipe from-pipe send" files=" write pwrite fchmod fchown futimens"
    assert_output "$files$streams" "$files$streams" "$streams"
}

@test "posted writes fill a tmpfs and the disk limit no further than others" {
    add_mount tmpfs tmpfs /small size=3m
    fill_both() {
        run_script 'stub_cache fill /small' "$1"
        echo "$output"
        csbx "$1" 'do' --rootfs "$BUNDLE/rootfs" --disk 8M -- stub_cache fill /tmp
    }
    local expected
    expected=$(fill_both --fast-path=off)
    [[ $expected == [23]??????$'\n'[678]?????? ]] || fail "$expected"
    assert_equal "$(fill_both --fast-path=on)" "$expected"
}

# told: sets `size` to what write-and-stay has written, once it has.
told() {
    size=$(($(od -An -N8 -td8 "$BUNDLE/data/marks/mark")))
    ((size))
}

@test "a posted write that no call follows is in a copy, in a snapshot and in the changes of a killed job" {
    local size options=(--rootfs "$BUNDLE/rootfs" --rw "$BUNDLE/data/marks:/marks" --cow "$DATA:/work")
    export XDG_DATA_HOME=$BUNDLE/store
    cd "$BUNDLE"
    for taker in cp snapshot; do
        head -c 16 /dev/zero >data/marks/mark
        csbx up box "${options[@]}" 3>&-
        csbx exec --detach box -- stub_cache write-and-stay /work >/dev/null 2>&1 3>&-
        eventually told
        if [[ $taker == cp ]]; then
            csbx cp box:/work/new copy
        else
            csbx snapshot create box saved
            csbx 'do' --from saved "${options[@]}" -- cat /work/new >copy
        fi
        assert_equal "$(stat -c %s copy)" "$size"
        csbx down box
    done
    run csbx 'do' "${options[@]}" --timeout 1s --changes layer.tar -- stub_cache write-and-stay /work
    assert_status 124
    told
    assert_equal "$(tar -xOf layer.tar --wildcards '*new' | wc -c)" "$size"
}

# sees EXPECTED COMMAND...: gives the guest time to keep its answers, makes the change, and asks at once.
sees() {
    local seen
    sleep 0.15
    "${@:2}"
    printf '?' >&"${COPROC[1]}"
    read -r seen <&"${COPROC[0]}"
    assert_equal "$seen" "$1"
}

overwrite() {
    printf %s "$1" 1<>"$2"
}

@test "a guest that keeps asking sees an outside change as soon as it is told of it" {
    cd "$DATA"
    printf a >file
    chmod 644 file
    set_command stub_cache watch /data/files
    coproc csbx run "$BUNDLE" 3>&-
    sees "1 644 a none -1" true
    sees "1 644 b none -1" overwrite b file
    sees "3 644 c none -1" overwrite cde file
    sees "3 600 c none -1" chmod 600 file
    sees "3 600 c old -1" ln -s old link
    sees "3 600 c newer -1" ln -sf newer link
    sees "3 600 c newer -1" mkdir folder
    sees "3 600 c newer 2" overwrite xy folder/inner
    sees "3 600 c newer 3" overwrite xyz folder/inner
    sees "3 600 c newer -1" mv folder moved
    # No watch on the directory reports a write through this name.
    ln file "$BUNDLE/other-name"
    sees "3 600 c newer -1" true
    overwrite zzzz "$BUNDLE/other-name"
    sees "4 600 z newer -1" true
    local input=${COPROC[1]}
    exec {input}>&-
    wait "$COPROC_PID"
}

@test "a guest that learns of an outside change from another file sees it" {
    touch "$DATA/file" "$BUNDLE/data/marks/mark"
    set_command stub_cache race /data/files
    start_container
    python3 - "$DATA/file" "$BUNDLE/data/marks/mark" <<'END'
import sys, time
files = [open(path, "ab", buffering=0) for path in sys.argv[1:]]
for turn in range(3000):
    for file in files:
        file.write(b"x")
    # A folder that changes often is given up on for the rest of a second.
    time.sleep(0.2 if turn % 200 == 0 else 0.0002)
END
    eventually grep -qx -e 'done' -e 'stub_cache: .*' "$BUNDLE/output"
    grep -x 'done' "$BUNDLE/output" || fail "$(<"$BUNDLE/output")"
}

@test "a guest that learns through memory of a change by mapping, hard link or name sees it" {
    truncate --size=8 "$DATA/file"
    truncate --size=16 "$BUNDLE/data/marks/mark"
    ln "$DATA/file" "$BUNDLE/data/link"
    add_mount bind "$BUNDLE/data/marks" /marks bind
    timeout 60 "$BATS_FILE_TMPDIR/stub_cache" lead "$DATA" 3>&- &
    run_script 'stub_cache follow /data/files'
    wait $!
    assert_output "0 stale"
}

# may_lease FILE: the host gives a write lease only on a file that nobody else has open.
may_lease() {
    python3 -c 'import fcntl, sys; fcntl.fcntl(open(sys.argv[1]), fcntl.F_SETLEASE, fcntl.F_WRLCK)' "$1" 2>/dev/null
}

@test "a host file is closed on the host as soon as a guest has closed it" {
    cd "$DATA"
    echo old >file
    set_command sh -c 'while read -r command; do $command; echo; done'
    coproc csbx run "$BUNDLE" 3>&-
    answers() {
        local seen
        echo "$2" >&"${COPROC[1]}"
        read -r seen <&"${COPROC[0]}"
        assert_equal "$seen" "$1"
    }
    answers old "head -c 3 /writable/file"
    echo new >other && mv other file
    answers new "head -c 3 /writable/file"
    may_lease file
    local input=${COPROC[1]}
    exec {input}>&-
    wait "$COPROC_PID"
}

@test "a close that the stub has answered reaches the host before any guest's next call, or soon with none" {
    cd "$DATA"
    echo old >file
    for teller in child nobody; do
        set_command stub_cache "close-and-tell-$teller" /writable
        start_container
        [[ $teller == child ]] || eventually may_lease file
        may_lease file
        delete_containers
    done
}
