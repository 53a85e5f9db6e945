#!/usr/bin/env bats
# The hooks of config.json: where and when each runs, and what its failure does.
# shellcheck disable=SC2016 # the scripts are for the hooks' shells

load helpers

STAGES=(prestart createRuntime createContainer startContainer poststart poststop)

setup() {
    # The same path leads here on the host and in the container.
    NOTES=$BATS_TEST_TMPDIR/notes
    mkdir "$NOTES"
    busybox_bundle sh -c "echo workload >>$NOTES/ran; echo ready; exec sleep 60"
    add_mount bind "$NOTES" "$NOTES" bind
}

teardown() {
    delete_containers
}

# add_hook STAGE SCRIPT [TIMEOUT]
add_hook() {
    configure --arg stage "$1" --arg script "$2" --arg notes "$NOTES" --argjson timeout "${3:-null}" \
        '.hooks[$stage] += [{path: "/bin/sh", args: ["sh", "-c", $script, $stage], $timeout,
            env: ["PATH=/bin:/usr/bin", "NOTES=" + $notes]}]'
}

@test "each stage runs at its moment, in its namespaces, with the state on standard input" {
    local stage pid
    configure '.annotations = {key: "value"}'
    for stage in "${STAGES[@]}"; do
        add_hook "$stage" 'echo $0 >>$NOTES/order; cat >$NOTES/$0; readlink /proc/self/ns/net >$NOTES/$0.net'
    done
    add_hook prestart 'readlink /proc/$(jq .pid)/ns/net >$NOTES/seen.net'
    add_hook startContainer 'test ! -e $NOTES/ran && test ! -e /usr/bin/jq'
    create_container
    [[ $(xargs <"$NOTES/order") == "${STAGES[*]:0:3}" ]]
    pid=$(<"$BUNDLE/pid")
    [[ $(<"$NOTES/seen.net") == "$(readlink "/proc/$pid/ns/net")" ]]
    cmp "$NOTES"/{seen,createContainer}.net
    [[ $(sort -u "$NOTES"/{prestart,createRuntime}.net) == "$(readlink /proc/self/ns/net)" ]]
    csbx start "$ID"
    [[ $(xargs <"$NOTES/order") == "${STAGES[*]:0:5}" ]]
    csbx delete --force "$ID"
    [[ $(xargs <"$NOTES/order") == "${STAGES[*]}" ]]

    cd "$NOTES"
    run jq -r '"\(.status) \(.pid)"' "${STAGES[@]}"
    assert_output "creating $pid" "creating $pid" "creating 1" "created 1" "running $pid" "stopped 0"
    [[ $(jq -r '"\(.id) \(.bundle) \(.annotations.key)"' "${STAGES[@]}" | sort -u) == "$ID $BUNDLE value" ]]
}

@test "a startContainer hook is the root's program, run inside the sandbox under its own name" {
    set_command cat /tmp/note
    configure '.hostname = "inside"
        | .hooks.startContainer = [{path: "/bin/busybox", args: ["sh", "-c", "hostname >/tmp/note"]}]'
    run_bundle
    assert_output inside
    configure '.hooks.startContainer = [{path: "/usr/bin/jq"}]'
    run_bundle
    assert_refused hooks.startContainer /usr/bin/jq "no such file or directory"
}

@test "a failure or timeout before the start stops the container, and poststop still runs" {
    local stage
    add_hook poststop 'echo poststop >>$NOTES/order'
    cp "$BUNDLE/config.json" "$BUNDLE/plain.json"
    for stage in "${STAGES[@]:0:4}"; do
        cp "$BUNDLE/plain.json" "$BUNDLE/config.json"
        add_hook "$stage" 'echo the reason >&2; exit 3'
        add_hook "$stage" 'echo second >>$NOTES/order'
        run --separate-stderr csbx run --bundle "$BUNDLE" "$ID"
        assert_refused "error running hook #0: hooks.$stage" "exit status 3: the reason"
    done
    for stage in createRuntime startContainer; do
        cp "$BUNDLE/plain.json" "$BUNDLE/config.json"
        add_hook "$stage" 'exec sleep 600' 1
        run_bundle
        assert_refused "hooks.$stage" "timeout of 1s"
    done
    [[ $(uniq -c "$NOTES/order" | xargs) == "6 poststop" && ! -e $NOTES/ran ]]
}

@test "a failure of poststart or poststop is a warning" {
    set_command echo hello
    configure '.hooks.poststart = [{path: "/absent"}] | .hooks.poststop = [{path: "/bin/false"}]'
    add_hook poststop 'touch $NOTES/last'
    run_bundle
    assert_output hello
    assert_contains "$stderr" "warning: error running hook #0: hooks.poststart: /absent" hooks.poststop
    [[ -e $NOTES/last ]]
}

@test "a hook that is missing has status 127, and one that cannot be run 126" {
    set_command true
    configure '.hooks.poststop = [{path: "/absent"}, {path: "/dev/null"}]'
    run_bundle
    assert_contains "$stderr" "/absent: exit status 127" "/dev/null: exit status 126"
}

@test "a hook can ask for the state, and a creator that dies in one takes the broker along" {
    add_hook createRuntime "$CSBX --root $STATE state $ID >\$NOTES/new; mv \$NOTES/new \$NOTES/state; exec sleep 600"
    "$CSBX" --root "$STATE" create --bundle "$BUNDLE" "$ID" </dev/null >/dev/null 2>&1 3>&- &
    eventually test -e "$NOTES/state"
    [[ $(jq -r .status "$NOTES/state") == creating ]]
    kill -KILL $!
    eventually has_ended "$(jq .pid "$NOTES/state")"
    has_status stopped
    csbx delete "$ID"
    assert_nothing_left
}
