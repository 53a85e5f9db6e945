#!/usr/bin/env bats
# A broken sentry (see broken_sentry.bats), and the snapshots that other sandboxes use.

load containment
load ../e2e/lasting
load ../e2e/snapshots

setup_file() {
    cc -D_GNU_SOURCE -I"$REPOSITORY" -o "$BATS_FILE_TMPDIR/broken-sentry" \
        "$BATS_TEST_DIRNAME"/broken_sentry/*.c "$REPOSITORY/base/fd.c"
}

teardown() {
    down_all
}

# break_sentry SANDBOX: it tries to change all that it can reach, and dies after.
break_sentry() {
    local broker
    broker=$(lasting_csbx state "$1" | jq -r .pid)
    "${TIME_LIMIT[@]}" "$BATS_FILE_TMPDIR/broken-sentry" "$(pgrep -P "$broker" -x csbx-sentry)" \
        files "$XDG_DATA_HOME" scratch/.csbx-scratch-*/* --read-only bundle/rootfs "$STORE/snapshots"
}

attack_snapshot() {
    "$REPOSITORY/rootfs-tools/busybox-bundle" bundle
    find_lasting_places
    mkdir scratch "$XDG_DATA_HOME"
    give_to_caller . "$XDG_DATA_HOME"
    # Each can even write to the folder that holds the store.
    local options=(--rootfs bundle/rootfs --scratch scratch --rw "$XDG_DATA_HOME:/rw") name sums before
    up maker "${options[@]}"
    step maker 'head -c 2000000 /dev/urandom >/tmp/large; echo small >/tmp/small; cp /bin/busybox /tmp'
    sums=$(step maker 'md5sum /tmp/*')
    lasting_csbx snapshot create maker shared
    up started --from shared "${options[@]}"
    up returned "${options[@]}"
    lasting_csbx rollback returned shared
    up bystander --from shared --rootfs bundle/rootfs
    before=$(fingerprint "$STORE/snapshots")

    break_sentry maker
    for name in started returned; do
        step "$name" 'md5sum /tmp/*; /tmp/busybox true' >/dev/null
        break_sentry "$name"
    done
    assert_equal "$(fingerprint "$STORE/snapshots")" "$before"
    assert_equal "$(step bystander 'md5sum /tmp/*')" "$sums"
}

@test "a broken sentry cannot alter a snapshot that it made, started from or was rolled back to" {
    for_each_caller attack_snapshot
}
