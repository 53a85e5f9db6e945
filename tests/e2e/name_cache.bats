#!/usr/bin/env bats
# A guest that looks up a lot gets answers from the sentry's name cache, and must not be able to tell.

load helpers

teardown() {
    stop_bundle
}

# The sentry's other descriptors for a folder are O_PATH, which has no reading bit in /proc.
is_watched() {
    local fd
    for fd in "/proc/$SENTRY/fd/"*; do
        [[ $fd -ef $1 && $(stat -c %A "$fd" 2>/dev/null) == lr* ]] && return
    done
    return 1
}

is_not_watched() {
    ! is_watched "$1"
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
        until [ -s $0/go ]; do seen=; look $0; done
        seen=; look $0; echo $seen'
    configure '.process.user = {uid: 1000, gid: 1000} | .process.capabilities = {} | .process.args += [""]'
    mkdir "$BUNDLE/shared"
    add_mount bind "$BUNDLE/shared" /srv bind
    for way in "/data rootfs/data 1000" "/srv shared 1000" "/srv shared 0" "/data rootfs/data 1000 --overlay"; do
        read -r inside outside most_signals flags <<<"$way"
        configure ".process.args[-1] = \"$inside\""
        top=$BUNDLE/$outside
        mkdir -p "$top/a/b/c/d/e/f"
        touch "$top/go"
        cd "$top/a/b/c/d/e/f"
        mkdir -p created linked removed/folder renamed/old swapped/{1,2} replaced/{folder,next} closed
        touch removed/folder/file renamed/old/file swapped/{1/one,2/two} replaced/{folder/one,next/two} closed/file
        ln -s 1 swapped/link
        start_bundle ${flags:+"$flags"}
        find_processes
        # Changes reach the sentry as signals, for which the host may have no room.
        prlimit --pid "$SENTRY" --sigpending="$most_signals"
        eventually is_watched closed

        touch created/file
        ln closed/file linked/file
        rm removed/folder/file
        mv renamed/old renamed/new
        ln -sfn 2 swapped/link
        mv replaced/folder replaced/last
        mv replaced/next replaced/folder
        chmod 700 closed
        echo >"$top/go" # a size is never cached
        wait_for_bundle
        assert_output "removed/folder/file renamed/old/file swapped/link/one replaced/folder/one closed/file" ready \
            "created/file linked/file renamed/new/file swapped/link/two replaced/folder/two"
        cd /
        rm -r "${top:?}/"*
    done
}

@test "an idle sentry lets go of the folders that it watched" {
    busybox_bundle sh -c 'echo ready; until [ -e /srv/a/b/go ]; do :; done; sleep 60'
    mkdir -p "$BUNDLE/shared/a/b"
    add_mount bind "$BUNDLE/shared" /srv bind
    start_bundle
    find_processes
    eventually is_watched "$BUNDLE/shared/a/b"
    touch "$BUNDLE/shared/a/b/go"
    eventually is_not_watched "$BUNDLE/shared/a/b"
}
