#!/usr/bin/env bats
# A guest that looks up a lot gets answers from the sentry's name cache, and must not be able to tell.

load helpers

teardown() {
    stop_bundle
}

# True once the sentry watches the host's folder.
is_watched() {
    grep -qs "^inotify .* ino:$(printf %x "$(stat -c %i "$1")") " "/proc/$SENTRY/fdinfo/"*
}

@test "outside changes are seen by the very next call, on hostfs, on a bind mount and on the overlay" {
    # Each change has a folder to itself, since one change is enough to have a whole folder looked at again.
    busybox_bundle sh -c 'look() {
            for name in created/file linked/file removed/folder/file renamed/old/file renamed/new/file \
                swapped/link/one swapped/link/two replaced/folder/one replaced/folder/two closed/file; do
                if [ -e "$1/a/b/c/d/e/f/$name" ]; then seen="$seen $name"; fi
            done
        }
        look $0; echo $seen; echo ready
        until [ -e $0/signal/go ]; do seen=; look $0; done
        seen=; look $0; echo $seen'
    configure '.process.user = {uid: 1000, gid: 1000} | .process.capabilities = {} | .process.args += [""]'
    mkdir "$BUNDLE/shared"
    add_mount bind "$BUNDLE/shared" /srv bind
    for way in "/data rootfs/data" "/srv shared" "/data rootfs/data --overlay"; do
        read -r inside outside flags <<<"$way"
        configure ".process.args[-1] = \"$inside\""
        top=$BUNDLE/$outside
        mkdir -p "$top/signal" "$top/a/b/c/d/e/f"
        cd "$top/a/b/c/d/e/f"
        mkdir -p created linked removed/folder renamed/old swapped/{1,2} replaced/{folder,next} closed
        touch removed/folder/file renamed/old/file swapped/{1/one,2/two} replaced/{folder/one,next/two} closed/file
        ln -s 1 swapped/link
        start_bundle ${flags:+"$flags"}
        find_processes
        eventually is_watched closed

        touch created/file
        ln closed/file linked/file
        rm removed/folder/file
        mv renamed/old renamed/new
        ln -sfn 2 swapped/link
        mv replaced/folder replaced/last
        mv replaced/next replaced/folder
        chmod 700 closed
        touch "$top/signal/go"
        wait_for_bundle
        assert_output "removed/folder/file renamed/old/file swapped/link/one replaced/folder/one closed/file" ready \
            "created/file linked/file renamed/new/file swapped/link/two replaced/folder/two"
        cd /
        rm -r "${top:?}/"*
    done
}

@test "a change is seen after the host's queue of events has overflowed, and an idle sentry stops watching" {
    busybox_bundle sh -c 'echo ready; until [ -e /srv/a/b/c/d/e/f/quiet/go ] || [ -e /srv/busy/stop ]; do :; done
        echo seen; sleep 60'
    mkdir -p "$BUNDLE/shared/busy" "$BUNDLE/shared/a/b/c/d/e/f/quiet"
    add_mount bind "$BUNDLE/shared" /srv bind
    start_bundle
    find_processes
    eventually is_watched "$BUNDLE/shared/busy"
    kill -STOP "$SENTRY"
    touch "$BUNDLE/shared/busy/"{0,1}
    python3 -c 'import os, sys
for i in range(int(open("/proc/sys/fs/inotify/max_queued_events").read()) + 1):
    os.utime(f"{sys.argv[1]}/{i % 2}")' "$BUNDLE/shared/busy"
    touch "$BUNDLE/shared/a/b/c/d/e/f/quiet/go"
    kill -CONT "$SENTRY"
    eventually grep -qx seen "$BUNDLE/output"
    eventually bash -c "! ls -l /proc/$SENTRY/fd | grep -q inotify"
}
