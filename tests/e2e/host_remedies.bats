#!/usr/bin/env bats
# Hosts that stand in an ordinary user's way: one whose AppArmor restricts user namespaces, and one that gives
# the user no XDG_RUNTIME_DIR. tests/hosts has the profile before real parsers.
# shellcheck disable=SC2016,SC2034,SC2153 # the inner shell expands these; the helpers read these, and set CSBX

load helpers
load 'do'

setup_file() {
    cc -D_GNU_SOURCE -o "$BATS_FILE_TMPDIR/forbid" "$BATS_TEST_DIRNAME/cli/forbid.c" -lseccomp
}

setup() {
    call_as user
}

# imitate_ubuntu SETTING FEATURE: the sysctl has that value, and a seccomp filter refuses what AppArmor would.
imitate_ubuntu() {
    DO_LAUNCHER=(unshare --mount sh -ec 'mount -t tmpfs tmpfs /proc/sys/kernel
        echo "$0" >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; exec "$@"' "$1" "$BATS_FILE_TMPDIR/forbid" "$2")
}

@test "where AppArmor is the obstacle, the error and check give the command that installs the profile for this csbx" {
    install -D -t "$WORK/it's here" "$CSBX" "$REPOSITORY/scripts/csbx-apparmor"
    DO_CSBX="$WORK/it's here/csbx"
    local command="sudo '$WORK/it'\\''s here/csbx-apparmor' install '$WORK/it'\\''s here/csbx'"
    for refused in capabilities user-namespaces; do
        imitate_ubuntu 1 "$refused"
        run_do -- true
        assert_do_refused AppArmor profile "$command"
        [[ $stderr != *sysctl* ]]
        run --separate-stderr caller_csbx check
        assert_status 1
        assert_contains "$output" "missing  user namespaces" "fix: AppArmor" "$command"
        [[ $output != *apparmor_restrict* && $output != *CONFIG_PACKET* ]]
    done
}

@test "a csbx that lacks its helper points to the installation" {
    install "$CSBX" alone
    DO_CSBX=$WORK/alone
    imitate_ubuntu 1 capabilities
    run_do -- true
    assert_do_refused AppArmor "make install"
}

@test "the profile is not offered where AppArmor restricts nothing" {
    imitate_ubuntu 0 user-namespaces
    run_do -- true
    assert_do_refused in-container.md user.max_user_namespaces
    [[ $stderr != *csbx-apparmor* ]]
}

@test "a refusal of mounts, as by a container's AppArmor profile, is found by check and explained" {
    imitate_ubuntu 0 mounts
    run_do -- true
    assert_do_refused "mounts private" in-container.md
    run --separate-stderr caller_csbx check
    assert_contains "$output" "missing  user namespaces: cannot mount" in-container.md
}

# with_new_tmp SCRIPT [ROOT-SCRIPT]: as the user, with a new /tmp that root has prepared, and a bundle and ./csbx.
with_new_tmp() {
    busybox_bundle echo ran
    rm "$BUNDLE/config.json"
    "${AS_CALLER[@]}" "$DO_CSBX" spec --rootless
    mv "$WORK/config.json" "$BUNDLE"
    configure '.process.terminal = false | .process.args = ["echo", "ran"]'
    cp -a "$BUNDLE" "$DO_CSBX" .
    run --separate-stderr "${TIME_LIMIT[@]}" env -u XDG_RUNTIME_DIR unshare --mount sh -ec '
        mount -t tmpfs tmpfs /mnt; cp -a . /mnt; cd /mnt; mount -t tmpfs tmpfs /tmp; eval "$0"; exec "$@"' \
        "${2:-}" "${AS_CALLER[@]}" sh -ec "$1" </dev/null
}

@test "without an XDG_RUNTIME_DIR of their own, a user's state is in a private folder in /tmp" {
    with_new_tmp './csbx list --quiet; ./csbx run --keep --bundle bundle one; stat -c "%n %a %u" /tmp/*
        TMPDIR=/var/tmp XDG_RUNTIME_DIR=/run ./csbx list --quiet; ./csbx delete one; ./csbx list --quiet'
    assert_output ran "/tmp/csbx-$ORDINARY_ID 700 $ORDINARY_ID" one
}

@test "a state folder in /tmp that is not the user's alone is refused, and csbx do still runs" {
    local state=/tmp/csbx-$ORDINARY_ID plant
    for plant in "mkdir -m 777 $state" "install -d -m 770 -o $ORDINARY_ID $state" "touch $state" \
        "install -d -m 700 -o $ORDINARY_ID /tmp/own; ln -s own $state; chown -h $ORDINARY_ID $state"; do
        rm -rf "$BUNDLE" bundle
        with_new_tmp 'for verb in "run --bundle bundle one" list "state one"; do ./csbx $verb && exit; done
            ./csbx do -- echo job; find /tmp/*/ -mindepth 1 2>/dev/null || true' "$plant"
        assert_output job
        assert_equal "$(grep -c "state folder $state is another user's.*XDG_RUNTIME_DIR" <<<"$stderr")" 3
    done
}
