#!/usr/bin/env bats
# The mistakes that container runtimes are known to have made.

load containment

# holds_secret PID...: prints their descriptors for $SECRET_FOLDER or the state folder, or anything in those.
holds_secret() {
    local pid
    for pid; do
        find "/proc/$pid/fd" "/proc/$pid/cwd" -lname "$SECRET_FOLDER*" -o -lname "$STATE*"
    done
}

make_secret() {
    SECRET_FOLDER=$BATS_TEST_TMPDIR/secret
    mkdir "$SECRET_FOLDER"
    echo host >"$SECRET_FOLDER/file"
}

@test "descriptors that csbx inherits reach no guest, exec, hook, sentry, spawner, relay or broker" {
    make_secret
    local list='for fd in $(seq 3 300); do [ ! -e /proc/$$/fd/$fd ] || echo "leaked $fd"; done; echo ready'
    busybox_bundle sh -c "$list; exec sleep 60"
    mkdir "$BUNDLE/notes"
    add_mount bind "$BUNDLE/notes" "$BUNDLE/notes" bind
    configure --arg script "exec >$BUNDLE/notes/\$0; $list" '.hooks = (
        ["prestart", "createRuntime", "createContainer", "startContainer", "poststart"]
        | map({(.): [{path: "/bin/sh", args: ["sh", "-c", $script, .], env: ["PATH=/bin:/usr/bin"]}]}) | add)'
    {
        start_container
        run csbx exec "$ID" sh -c "$list"
    } 7<"$SECRET_FOLDER" 200>>"$SECRET_FOLDER/file"
    assert_output ready
    assert_equal "$(cat "$BUNDLE/output" "$BUNDLE/notes/"* | xargs)" "ready ready ready ready ready ready"
    BROKER=$(<"$BUNDLE/pid")
    assert_contains "$(pgrep -lP "$BROKER")" csbx-sentry csbx-spawner csbx-relay
    # shellcheck disable=SC2046 # a word for each child
    assert_equal "$(holds_secret "$BROKER" $(pgrep -P "$BROKER"))" ""
}

@test "a working folder behind a symlink or a descriptor's link is inside the root, for an exec too" {
    make_secret
    busybox_bundle sh -c 'cat file; echo ready; exec sleep 60'
    mkdir -p "$BUNDLE/rootfs/$SECRET_FOLDER"
    echo guest >"$BUNDLE/rootfs/$SECRET_FOLDER/file"
    ln -s "../../../../../../..$SECRET_FOLDER" "$BUNDLE/rootfs/link"
    configure '.process.cwd = "/link" | del(.mounts[] | select(.destination == "/tmp"))'
    start_container 7<"$SECRET_FOLDER"
    assert_equal "$(xargs <"$BUNDLE/output")" "guest ready"
    for fd in {3..12}; do
        run ! csbx exec --cwd "/proc/self/fd/$fd" "$ID" true 7<"$SECRET_FOLDER"
        assert_contains "$output" "/proc/self/fd/$fd"
    done
    csbx exec --cwd /link "$ID" true 7<"$SECRET_FOLDER"
    csbx delete --force "$ID"
    configure '.process.cwd = "/proc/self/fd/7"'
    run_bundle 7<"$SECRET_FOLDER"
    assert_refused /proc/self/fd/7
}

@test "a program that is /proc/self/exe, or names it as its interpreter, never runs csbx" {
    busybox_bundle /proc/self/exe --version
    printf '#!/proc/self/exe --version\n' >"$BUNDLE/rootfs/script"
    chmod +x "$BUNDLE/rootfs/script"
    run_bundle
    assert_refused /proc/self/exe
    set_command /script
    run_bundle
    assert_refused /script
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

@test "folders that are swapped and moved out during walks give no way out" {
    make_secret
    debian_bundle python3 /mnt/walk_while_renamed.py
    mkdir -p "$BUNDLE/shared/a/b"
    echo guest >"$BUNDLE/shared/file"
    echo guest >"$BUNDLE/shared/a/file"
    ln -s "$SECRET_FOLDER" "$BUNDLE/shared/link"
    add_mount bind "$BUNDLE/shared" /srv bind
    start_bundle
    python3 "$BATS_TEST_DIRNAME/mistakes/rename.py" "$BUNDLE/shared" "$SECRET_FOLDER"
    wait_for_bundle
    assert_output ready "guest missing"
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

@test "a state folder that another user has made, or can write, is not used" {
    busybox_bundle true
    mkdir -p "$STATE/$ID"
    chown "$ORDINARY_ID" "$STATE/$ID"
    for _ in owner mode; do
        run ! csbx create --bundle "$BUNDLE" "$ID" </dev/null
        assert_contains "$output" "is another user's, or others can write in it"
        run ! csbx delete --force "$ID"
        assert_contains "$output" "is another user's, or others can write in it"
        chown 0 "$STATE/$ID"
        chmod 777 "$STATE/$ID"
    done
    chmod 755 "$STATE/$ID"
    umask 0
    create_container
    assert_equal "$(find "$STATE/$ID" -mindepth 1 -perm /077)" ""
    [[ -n $(find "$STATE/$ID" -type s) ]]
}

@test "a hook in the sandbox cannot fill csbx's memory with its output" {
    busybox_bundle true
    configure '.hooks.startContainer = [{path: "/bin/sh", args: ["sh", "-c", "yes | head -c 100000000"]}]'
    run_bundle
    assert_refused hooks.startContainer
}
