#!/usr/bin/env bats
# The store of snapshots: their names, their bases, and what failures leave.
# shellcheck disable=SC2016 # inner shells expand these

load helpers
load 'do'
load lasting
load snapshots

teardown() {
    down_all
}

go_back_and_copy() {
    mkdir project
    echo host >project/kept
    give_to_caller project
    up dev --cow project
    step dev 'echo one >project/new; echo two >/tmp/file; rm project/kept'
    run_lasting snapshot create dev ready
    assert_silent
    step dev 'echo broken >project/new; rm /tmp/file; touch project/later'

    local show='cat project/* /tmp/file'
    run_lasting rollback dev ready
    assert_silent
    assert_equal "$(step dev "$show")" $'one\ntwo'
    up copy --from ready --cow project
    assert_equal "$(step copy "$show; echo own >/tmp/file")" $'one\ntwo'
    lasting_csbx down dev
    run_lasting 'do' --from ready --cow project -- sh -c "$show"
    assert_silent one two

    run_lasting snapshot list
    assert_contains "$output" NAME ready dev default
    run_lasting snapshot list --format json
    jq -e 'length == 1 and (.[0] | .name == "ready" and .sandbox == "dev" and .bytes > 0 and .files > 2)' <<<"$output"
    assert_equal "$(stat -c %a "$STORE" "$STORE/snapshots/ready")" $'700\n700'
}

@test "a snapshot serves rollback, up and do, and outlives its sandbox" {
    for_each_caller go_back_and_copy
}

@test "a name that is taken, unknown or malformed is refused, and leaves nothing" {
    call_as user
    run_lasting snapshot list --quiet
    assert_silent
    assert_lasting_refuses 'no such snapshot: ready' 'do' --from ready -- true
    assert_lasting_refuses 'no such snapshot: ready' snapshot delete ready
    assert_lasting_refuses dev snapshot create dev ready
    up dev
    lasting_csbx snapshot create dev ready
    assert_lasting_refuses 'exists already' snapshot create dev ready
    assert_lasting_refuses 'no such snapshot: other' rollback dev other
    assert_lasting_refuses 'no such snapshot: other' up copy --from other
    assert_lasting_refuses 'no such snapshot: other' snapshot export other out.tar
    local name
    for name in '' . .. ../sandboxes a/b .hidden 'a b' $'a\e[2J' é "$(printf %0129d 0)"; do
        assert_lasting_refuses 'no name for a snapshot' snapshot create dev "$name"
        assert_lasting_refuses 'no name for a snapshot' snapshot delete "$name"
        assert_lasting_refuses 'no name for a snapshot' rollback dev "$name"
        [[ $stderr != *$'\e'* ]]
    done
    assert_lasting_refuses 'no name for a snapshot' snapshot create dev "sha256:$(printf %064d 0)"
    assert_lasting_refuses 'give create, list' snapshot make dev ready
    assert_snapshots ready
    assert_equal "$(lasting_csbx list --quiet)" dev
    [[ ! -e out.tar ]]
}

@test "the audit log has each snapshot that was made and each rollback, in order with the steps" {
    call_as user
    up dev --audit "$AUDIT"
    lasting_csbx snapshot create dev ready
    assert_lasting_refuses ready snapshot create dev ready
    step dev 'mkdir /tmp/lost'
    assert_lasting_refuses other rollback dev other
    lasting_csbx rollback dev ready
    step dev 'mkdir /tmp/kept'
    lasting_csbx down dev
    assert_equal "$(jq -r 'select(.event == "snapshot" or .event == "change") | .operation, .name // .path' "$AUDIT" | xargs)" \
        "create ready mkdir /tmp/lost rollback ready mkdir /tmp/kept"
    assert_equal "$(caller_csbx audit --json "$AUDIT" | jq .warnings.unknown_event)" 0
}

@test "a working folder that a snapshot has moved is found at its new place, and not made again at the old" {
    call_as user
    mkdir -p project/old/deep
    echo text >project/old/deep/file
    give_to_caller project
    cd project/old/deep
    local options=(--cow "$WORK/project:/work" --deny-path .env)
    up dev "${options[@]}"
    step dev 'mv /work/old /work/new'
    lasting_csbx snapshot create dev moved
    run_lasting 'do' --from moved "${options[@]}" --workdir /work/new/deep -- cat file
    assert_silent text
    assert_lasting_refuses "permission denied" 'do' --from moved "${options[@]}" --deny-path /work/old/deep/file \
        --workdir /work/new/deep -- cat file
    assert_lasting_refuses "--workdir chooses another folder" 'do' --from moved "${options[@]}" -- true

    lasting_csbx rollback dev moved
    assert_lasting_refuses "--cwd chooses another folder" exec dev -- true
    run_lasting exec --cwd /work dev -- ls
    assert_silent new
}

@test "a snapshot that the first version has stored still starts" {
    call_as user
    find_lasting_places
    mkdir -p "$STORE/snapshots"
    tar -C "$STORE/snapshots" -xf "$BATS_TEST_DIRNAME/images/stored-v1.tar.gz"
    chmod 700 "$STORE"
    give_to_caller "$XDG_DATA_HOME"
    run_lasting 'do' --from first -- sh -c 'cd /tmp; cat link; stat -c %h,%u,%g,%a twin; stat -c %s large
        tail -c 4 large; ls folder; test ! -e /usr/bin/yes'
    assert_output text 2,5,6,640 2097156 end fifo
    lasting_csbx snapshot export first "$RESULTS/checked.tar"
}

@test "--replace gives a name to a new snapshot, while a copy of the old one runs on" {
    call_as user
    up dev
    step dev 'echo old >/tmp/file'
    lasting_csbx snapshot create --replace dev ready
    up copy --from ready
    step dev 'echo new >/tmp/file'
    lasting_csbx snapshot create --replace dev ready
    assert_equal "$(step copy 'cat /tmp/file')" old
    run_lasting 'do' --from ready -- cat /tmp/file
    assert_silent new
    lasting_csbx down copy
    assert_snapshots ready
}

@test "a start or a rollback on another base is refused with what is missing, and a changed base is named" {
    call_as user
    mkdir project other
    "$REPOSITORY/rootfs-tools/busybox-bundle" bundle
    give_to_caller .
    up dev --cow project:/work
    up boxed --rootfs bundle/rootfs
    step dev 'echo kept >/tmp/kept; touch /work/gone; rm /work/gone'
    lasting_csbx snapshot create dev ready
    lasting_csbx snapshot create boxed rooted
    step boxed 'echo mine >/tmp/file'

    run_lasting 'do' --from ready -- sh -c 'cat /tmp/kept; test ! -e /work'
    assert_output kept
    assert_contains "$stderr" "the snapshot's changes, add --cow $WORK/project:/work"
    up partial --from ready
    step partial 'rm /tmp/kept'
    lasting_csbx rollback partial ready
    assert_equal "$(step partial 'test ! -e /work; cat /tmp/kept')" kept
    lasting_csbx snapshot create partial again
    run_lasting 'do' --from again -- cat /tmp/kept
    assert_silent kept
    up plain
    assert_lasting_refuses "needs --cow $WORK/project:/work" rollback plain ready
    assert_lasting_refuses "needs --cow $WORK/project:/work" up copy --from ready --cow other:/work
    assert_lasting_refuses "needs --cow $WORK/project:/work" 'do' --from ready --rw project:/work -- true
    assert_lasting_refuses "lies on --rootfs $WORK/bundle/rootfs, but" 'do' --from rooted -- true
    assert_lasting_refuses 'lies on the default root, but' rollback boxed ready
    assert_equal "$(step boxed 'cat /tmp/file')" mine
    run_lasting 'do' --from ready --cow project:/work --cow other -- true
    assert_silent

    touch project/added
    run_lasting 'do' --from ready --cow project:/work -- ls /work
    assert_output added
    assert_contains "$stderr" "warning: since snapshot ready was taken, the host has changed $WORK/project;"
    run_lasting rollback dev ready
    assert_output
    assert_contains "$stderr" "the host has changed $WORK/project;"
}

@test "a snapshot grants no mount, network or variable, and gives only its user and workdir as defaults" {
    call_as user
    mkdir shared
    touch shared/file
    give_to_caller shared
    up dev --rw shared:/shared --env TOKEN=secret --allow-net 192.0.2.1 --user 1000 --workdir /var/tmp
    lasting_csbx snapshot create dev ready
    run_lasting 'do' --from ready -- sh -c 'test -e /shared/file; echo $? "[$TOKEN]" $(id -u) $PWD'
    assert_silent '1 [] 1000 /var/tmp'
    run_lasting 'do' --from ready --user 0 --workdir /tmp -- sh -c 'echo $(id -u) $PWD'
    assert_silent '0 /tmp'
    up copy --from ready
    [[ $(lasting_csbx network dev) == *192.0.2.1* && $(lasting_csbx network copy) != *192.0.2.1* ]]
    run ! grep -r secret "$STORE/snapshots"
}

delete_in_use() {
    up dev
    step dev 'head -c 3M /dev/urandom >/tmp/large; echo small >/tmp/small'
    local sums
    sums=$(step dev 'md5sum /tmp/*')
    lasting_csbx snapshot create dev first
    up copy --from first
    lasting_csbx snapshot delete first
    assert_equal "$(lasting_csbx snapshot list --quiet)" ''
    assert_equal "$(step copy 'md5sum /tmp/*')" "$sums"

    # The one shares the bytes of the deleted snapshot, and the other finds that its parent is gone.
    lasting_csbx snapshot create copy second
    assert_equal "$(find "$STORE/snapshots/second" -size +1M -printf %n)" 2
    lasting_csbx down copy
    assert_snapshots second
    lasting_csbx snapshot create dev third
    lasting_csbx rollback dev second
    lasting_csbx snapshot delete second
    assert_equal "$(step dev 'md5sum /tmp/*')" "$sums"
    lasting_csbx rollback dev third
    assert_snapshots third
    assert_equal "$(step dev 'md5sum /tmp/*')" "$sums"
}

@test "deleting a snapshot in use breaks nothing, and its space comes back with its last user" {
    for_each_caller delete_in_use
}

@test "a job keeps its deleted snapshot until it ends" {
    call_as user
    up dev
    step dev 'echo kept >/tmp/file'
    lasting_csbx snapshot create dev ready
    mkfifo go
    lasting_csbx 'do' --from ready -- sh -c 'echo started; read -r line; cat /tmp/file' <go >output &
    local job=$! writer
    exec {writer}>go
    eventually grep -q started output
    lasting_csbx snapshot delete ready
    exec {writer}>&-
    wait "$job"
    assert_equal "$(<output)" $'started\nkept'
    assert_snapshots
}

@test "of commands that race for a name one wins, and those with names of their own all do" {
    call_as user
    up dev
    step dev 'head -c 4M /dev/urandom >/tmp/file'
    local i racers=() won=0
    for i in 1 2 3 4; do
        lasting_csbx snapshot create dev same 2>"$RESULTS/same$i" &
        racers+=($!)
        lasting_csbx snapshot create dev "own$i" 2>"$RESULTS/own$i" &
        racers+=($!)
    done
    for i in "${racers[@]}"; do
        ! wait "$i" || won=$((won + 1))
    done
    assert_equal "$won $(cat "$RESULTS"/own? "$RESULTS"/same? | grep -c 'same exists already')" '5 3'
    assert_snapshots own1 own2 own3 own4 same
    assert_equal "$(lasting_csbx 'do' --from same -- md5sum /tmp/file </dev/null)" "$(step dev 'md5sum /tmp/file')"
}

@test "a full disk fails a snapshot before the disk's reserve, and leaves nothing" {
    call_as root
    find_lasting_places
    mkdir "$XDG_DATA_HOME"
    unshare --mount sh -ec 'mount -t tmpfs -o size=20M tmpfs "$0"; touch "$1"; exec sleep 120' \
        "$XDG_DATA_HOME" "$RESULTS/mounted" >/dev/null 2>&1 3>&- &
    local holder=$!
    eventually test -e "$RESULTS/mounted"
    # shellcheck disable=SC2034 # for caller_csbx
    DO_LAUNCHER=(nsenter --mount="/proc/$holder/ns/mnt" --wd="$WORK")
    up dev
    step dev 'head -c 19M /dev/urandom >/tmp/file'
    assert_lasting_refuses 'has no room' snapshot create dev ready
    assert_equal "$(find "/proc/$holder/root$STORE/unnamed" -mindepth 1)$(lasting_csbx snapshot list --quiet)" ''
    step dev 'truncate -s 8M /tmp/file'
    lasting_csbx snapshot create dev ready
    lasting_csbx down dev
    kill "$holder"
}

@test "a damaged snapshot is refused by name, harms no sandbox, and can be deleted" {
    call_as user
    up dev
    step dev 'echo saved >/tmp/file'
    local damage
    for damage in 'rm index' 'truncate -s 100 index' 'flip index 130' 'rm manifest' 'flip manifest 30' \
        'truncate -s -1 manifest'; do
        echo "$damage"
        lasting_csbx snapshot create dev ready
        (cd "$STORE/snapshots/ready" && $damage)
        assert_lasting_refuses 'snapshot ready is damaged' 'do' --from ready -- true
        assert_lasting_refuses 'snapshot ready is damaged' rollback dev ready
        assert_lasting_refuses 'snapshot ready is damaged' snapshot export ready out.tar
        assert_contains "$(lasting_csbx snapshot list)" damaged
        lasting_csbx snapshot delete ready
        assert_snapshots
    done
    assert_equal "$(step dev 'cat /tmp/file')" saved

    lasting_csbx snapshot create dev ready
    flip "$STORE"/snapshots/ready/*.data 0
    assert_lasting_refuses 'snapshot ready is damaged' snapshot export ready out.tar
    assert_equal "$(ls -A)" ''
    run_lasting 'do' --from ready -- cat /tmp/file
    [[ $status != 0 && -z $output ]]
    sed -i 's/^csbx snapshot\x001/csbx snapshot\x002/' "$STORE/snapshots/ready/manifest"
    assert_lasting_refuses 'needs a newer csbx' 'do' --from ready -- true
}

@test "a paused sandbox gives a snapshot but takes no rollback, and a stopped one does neither" {
    call_as user
    up dev
    step dev 'echo saved >/tmp/file'
    lasting_csbx pause dev
    lasting_csbx snapshot create dev ready
    assert_lasting_refuses 'is paused' rollback dev ready
    sandbox_has_status dev paused
    run_lasting 'do' --from ready -- cat /tmp/file
    assert_silent saved
    lasting_csbx resume dev
    lasting_csbx kill dev KILL
    eventually sandbox_has_status dev stopped
    assert_lasting_refuses 'has stopped' snapshot create dev late
    assert_lasting_refuses 'has stopped' rollback dev ready
    assert_snapshots ready
}

@test "another user can neither see nor use a snapshot" {
    call_as root
    up dev
    lasting_csbx snapshot create dev ready
    find_lasting_places
    run --separate-stderr setpriv --reuid "$ORDINARY_ID" --regid "$ORDINARY_ID" --clear-groups sh -c \
        '"$0" snapshot list --quiet; "$0" snapshot delete ready; "$0" snapshot export ready; ls "$1"' "$DO_CSBX" "$STORE"
    assert_equal "$output" ''
    assert_contains "$stderr" 'Permission denied'
    assert_snapshots ready
}
