#!/usr/bin/env bats
# runc's verbs: a container from create to delete, as an engine drives it.

load helpers

SERVE='trap "echo term; exit 7" TERM; trap "echo usr1" USR1; echo ready; while :; do sleep 60 & wait; done'

setup() {
    busybox_bundle sh -c "$SERVE"
}

teardown() {
    stop_bundle
    delete_containers
    [[ ! -d $STATE-runc/$ID ]] || runc --root "$STATE-runc" delete --force "$ID"
}

monitor() {
    "${TIME_LIMIT[@]}" python3 "$BATS_TEST_DIRNAME/lifecycle/monitor.py" "$BUNDLE/pid" "$@" 3>&-
}

# both ARGUMENT...: csbx exits as runc does, and has runc's error text in its own.
both() {
    run --separate-stderr runc --log-format json --root "$STATE-runc" "$@" </dev/null
    local expected_status=$status expected
    expected=$(jq -r 'select(.level == "error").msg | sub("^runc create failed: "; "")' <<<"$stderr")
    run --separate-stderr csbx "$@" </dev/null
    assert_status "$expected_status" && assert_contains "$stderr" "$expected"
}

create_under_runc() {
    runc --root "$STATE-runc" create --bundle "$BUNDLE" "$ID" </dev/null >/dev/null 2>&1 3>&-
}

has_stopped_under_runc() {
    [[ $(runc --root "$STATE-runc" state "$ID" | jq -r .status) == stopped ]]
}

@test "a container is created, started, signalled and deleted" {
    configure '.annotations = {"a.b": "c \"d\""}'
    create_container
    rm "$BUNDLE/config.json"
    run csbx state "$ID"
    run jq -r '.id, .status, .pid, .bundle, .rootfs, .annotations["a.b"], (.created[:19] + "Z" | now - fromdate < 600)' \
        <<<"$output"
    assert_output "$ID" created "$(<"$BUNDLE/pid")" "$BUNDLE" "$BUNDLE/rootfs" 'c "d"' true
    [[ ! -s $BUNDLE/output ]]

    csbx start "$ID"
    has_status running
    eventually grep -qx ready "$BUNDLE/output"
    local signal count=0
    for signal in USR1 sigusr1 10; do
        csbx kill "$ID" "$signal"
        ((++count))
        eventually awk "/usr1/ { n++ } END { exit n != $count }" "$BUNDLE/output"
    done
    csbx kill "$ID"
    eventually has_status stopped
    [[ $(tail -n 1 "$BUNDLE/output") == term && $(csbx state "$ID" | jq .pid) == 0 ]]
    csbx delete "$ID"
    assert_nothing_left
}

@test "each verb in each state answers as runc does" {
    local verb
    for verb in state start kill pause resume ps delete; do
        both "$verb" "$ID"
        both "$verb" a/b
        both "$verb" ..
    done
    both exec "$ID" true
    both delete --force "$ID"

    create_container
    create_under_runc
    both create --bundle "$BUNDLE" "$ID"
    both resume "$ID"
    both pause "$ID"
    both start "$ID"
    both resume "$ID"
    diff <(csbx state "$ID" | jq 'keys, .status') <(runc --root "$STATE-runc" state "$ID" | jq 'keys, .status')
    both start "$ID"
    both start "$ID"
    both delete "$ID"
    both kill "$ID" NOTHING
    both exec "$ID"
    both list --format yaml
    both pause "$ID"
    both pause "$ID"
    both exec "$ID" true
    both delete "$ID"
    both kill "$ID" KILL
    eventually has_status stopped
    eventually has_stopped_under_runc
    for verb in start kill pause resume; do
        both "$verb" "$ID"
    done
    both kill --all "$ID"
    both exec "$ID" true
    both delete "$ID"
    assert_nothing_left
}

@test "the pid in the pid file is adopted, leads a session and exits with the workload's status" {
    set_command sh -c 'exit 42'
    run monitor "$CSBX" --root "$STATE" run --detach --pid-file "$BUNDLE/pid" --bundle "$BUNDLE" "$ID"
    assert_status 42
    csbx delete "$ID"

    set_command sleep 60
    # shellcheck disable=SC2016 # for the inner shell
    run monitor sh -c '"$@" run -d --pid-file "$0/pid" -b "$0" '"$ID"' && "$@" kill '"$ID"' KILL' \
        "$BUNDLE" "$CSBX" --root "$STATE"
    assert_status 137
}

@test "the pid file replaces an old one, and leaves the rest of its folder alone" {
    mkdir "$BUNDLE/pids"
    echo old >"$BUNDLE/pids/pid"
    echo mine >"$BUNDLE/pids/pid.new"
    csbx create --bundle "$BUNDLE" --pid-file "$BUNDLE/pids/pid" "$ID" </dev/null >"$BUNDLE/output" 2>&1 3>&-
    [[ $(<"$BUNDLE/pids/pid") == "$(csbx state "$ID" | jq .pid)" ]]
    [[ $(<"$BUNDLE/pids/pid.new") == mine ]]
    run ls -A "$BUNDLE/pids"
    assert_output pid pid.new
}

@test "a created container ends on TERM, and delete takes it as it is" {
    create_container
    csbx kill "$ID"
    eventually has_status stopped
    csbx delete "$ID"
    create_container
    csbx delete "$ID"
    [[ ! -s $BUNDLE/output ]]
    assert_nothing_left
}

@test "kill --all reaches every process" {
    set_command sh -c "sh -c 'trap \"echo child\" USR1; echo ready; while :; do sleep 60 & wait; done' & wait"
    start_container
    csbx kill --all "$ID" USR1
    eventually grep -qx child "$BUNDLE/output"
}

@test "a paused container gets its signals when resumed, and can be deleted" {
    start_container
    csbx pause "$ID"
    has_status paused
    csbx kill "$ID" USR1
    csbx exec --ignore-paused "$ID" echo late >"$BUNDLE/late" 3>&- &
    sleep 0.2
    [[ $(<"$BUNDLE/output") == ready && ! -s $BUNDLE/late ]]
    csbx resume "$ID"
    wait $!
    [[ $(<"$BUNDLE/late") == late ]]
    eventually grep -qx usr1 "$BUNDLE/output"
    csbx pause "$ID"
    csbx delete --force "$ID"
    assert_nothing_left
}

@test "list and ps show containers and their processes" {
    run csbx list --format json
    assert_output '[]'
    start_container
    mkdir "$STATE/left-by-an-old-run"
    touch "$STATE/@notify-trial"
    local pid
    pid=$(<"$BUNDLE/pid")
    run csbx list --quiet
    assert_output "$ID"
    run csbx list
    [[ ${lines[0]} =~ ^ID\ +PID\ +STATUS\ +BUNDLE\ +CREATED\ +OWNER$ && ${#lines[@]} == 2 ]]
    [[ ${lines[1]} =~ ^$ID\ +$pid\ +running\ +$BUNDLE\ +20[^\ ]+Z\ +root$ ]]
    diff <(csbx list -f json | jq '.[]') <(csbx state "$ID")

    run --separate-stderr csbx ps --format json "$ID"
    [[ -z $stderr ]]
    # shellcheck disable=SC2046 # a word for each child
    jq -e --argjson pid "$pid" '([$pid] + $ARGS.positional) - . == [] and index(1) == null' \
        --jsonargs $(pgrep -P "$pid") <<<"$output"
    run csbx ps "$ID" -A -o comm,pid
    [[ ${lines[0]} =~ COMMAND\ +PID && $output =~ csbx-broker\ +$pid && $output != *bats* ]]
}

@test "an empty folder of an earlier csbx is no container, and its id is free" {
    mkdir -p "$STATE/$ID"
    run --separate-stderr csbx state "$ID"
    assert_contains "$stderr" "does not exist"
    create_container
    has_status created
}

@test "a damaged state file is named, and delete --force still cleans up" {
    local damage
    for damage in 'truncate -s 20 state.json' 'sed -i /version/s/1/99/ state.json' 'rm state.json' \
        'rm state.json; mkdir state.json' 'echo [] >saved-config.json'; do
        start_container
        [[ $damage != truncate* ]] || csbx pause "$ID"
        (cd "$STATE/$ID" && eval "$damage")
        run --separate-stderr csbx state "$ID"
        assert_status 1
        [[ $damage == 'rm state.json' ]] || assert_contains "$stderr" "$STATE/$ID/" "delete --force"
        csbx list
        csbx delete --force "$ID"
        has_ended "$(<"$BUNDLE/pid")"
        assert_nothing_left
    done
}

@test "another process with the broker's pid is left alone" {
    create_container
    csbx kill "$ID" KILL
    sleep 60 3>&- &
    local other=$! record
    record=$(jq ".broker.pid = $other" "$STATE/$ID/state.json")
    echo "$record" >"$STATE/$ID/state.json"
    has_status stopped
    csbx delete --force "$ID"
    run ! has_ended "$other"
    kill "$other"
}

@test "a create that fails leaves nothing" {
    run --separate-stderr csbx create --bundle "$BUNDLE" --pid-file /absent/pid "$ID"
    assert_refused --pid-file /absent/pid
    run --separate-stderr csbx create --bundle "$BUNDLE" --console-socket socket "$ID"
    assert_refused "cannot use console socket"
    run --separate-stderr csbx create --bundle "$BUNDLE" --no-pivot "$ID"
    assert_refused --no-pivot
    run --separate-stderr csbx create --bundle "$BUNDLE" "$(printf 'x%.0s' {1..256})"
    assert_refused "invalid container ID format"
    run --separate-stderr csbx run --detach "$BUNDLE"
    assert_refused "need an id"
    # shellcheck disable=SC2016 # for the inner shell
    run --separate-stderr sh -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"' - "$CSBX" --root "$STATE" run "$BUNDLE"
    assert_refused LISTEN_FDS
    set_command absent
    run -127 --separate-stderr csbx create --bundle "$BUNDLE" "$ID"
    assert_refused "executable file not found in"
    configure '.process.terminal = true'
    run --separate-stderr csbx create --bundle "$BUNDLE" "$ID"
    assert_refused "without setting console socket"
    run --separate-stderr csbx create --bundle "$BUNDLE" --console-socket /absent "$ID"
    assert_refused --console-socket /absent
}

@test "a create that is killed at any moment leaves nothing that delete --force does not remove" {
    local delay
    for delay in 0.00{1..9} 0.01{0,2,4,6,8} 0.0{2,3,5}; do
        timeout --signal=KILL --foreground "$delay" "$CSBX" --root "$STATE" create --bundle "$BUNDLE" "$ID" \
            </dev/null >/dev/null 2>&1 3>&- || true
        csbx delete --force "$ID"
        eventually assert_nothing_left
    done
}

@test "of several creates with one id, one succeeds" {
    local try
    for try in 1 2 3 4; do
        (csbx create --bundle "$BUNDLE" "$ID" </dev/null >"$BUNDLE/try$try" 2>&1 3>&- || true) &
    done
    wait
    [[ $(cat "$BUNDLE"/try? | grep -c "already exists") == 3 ]]
    has_status created
}

@test "an attached run can be reached by its id, and frees it even when killed" {
    local ending
    for ending in kill delete SIGKILL; do
        "$CSBX" --root "$STATE" run --bundle "$BUNDLE" "$ID" </dev/null >"$BUNDLE/output" 2>&1 3>&- &
        CSBX_PID=$!
        eventually has_status running
        case $ending in
        kill) csbx kill "$ID" 9 ;;
        delete) csbx delete --force "$ID" ;;
        SIGKILL) kill -KILL "$CSBX_PID" ;;
        esac
        wait_for_bundle
        assert_status 137
    done
    eventually has_status stopped
    set_command true
    csbx run --bundle "$BUNDLE" "$ID"
    assert_nothing_left
    csbx run --keep --bundle "$BUNDLE" "$ID"
    has_status stopped
    run ! csbx run --bundle "$BUNDLE" "$ID"
    assert_contains "$output" "already exists"
}

@test "a detached container reads and writes files, all of them before it has stopped" {
    cd "$BATS_TEST_TMPDIR"
    head -c 3000000 /dev/urandom >data
    echo given >in
    set_command sh -c 'cat; cat <&3 >&4; stat -L -c %F /proc/self/fd/[0-4] | sort -u >&2'
    # shellcheck disable=SC2016 # for the inner shell
    monitor sh -c 'exec "$@" <data >copy 2>kinds 3<in 4>out' - \
        "$CSBX" --root "$STATE" run --detach --preserve-fds 2 --pid-file "$BUNDLE/pid" --bundle "$BUNDLE" "$ID"
    cmp data copy
    [[ $(<out) == given && $(<kinds) == fifo ]]
}

@test "a detached container writes to the user's terminal, and leaves what is typed there alone" {
    set_command sh -c 'echo from inside; cat; echo input ended'
    # shellcheck disable=SC2016 # for the inner shell
    run "${TIME_LIMIT[@]}" python3 "$BATS_TEST_DIRNAME/terminal/user.py" "see from inside" 'type mine\n' "see got mine" \
        -- sh -c '"$@"; sleep 0.2; read -r line; echo got $line' - \
        "$CSBX" --root "$STATE" run --detach --bundle "$BUNDLE" "$ID" 3>&-
    assert_status 0
    has_status running
}

@test "--preserve-fds passes nothing that it was not given, and no folder" {
    preserve() {
        csbx --log "$BUNDLE/log" run --preserve-fds 1 "$BUNDLE"
    }
    run --separate-stderr eval 'preserve 3>&-'
    assert_refused "descriptor 3 is not open"
    run --separate-stderr eval 'preserve 3</'
    assert_refused "descriptor 3 is not a stream"
    run --separate-stderr eval "preserve 3<>$BUNDLE/file"
    assert_refused "not for both"
}

@test "a terminal goes to the console socket, also by a long path, and is resized from there" {
    local long script='stty size; trap "stty size; exit 5" WINCH; echo resize; while :; do sleep 0.05; done'
    long=$BATS_TEST_TMPDIR/$(printf 'x%.0s' {1..120})
    mkdir "$long"
    STATE=$long/state
    set_command sh -c "$script"
    configure '.process.terminal = true | .process.consoleSize = {height: 11, width: 22}'
    run monitor --terminal "$long/first" "$CSBX" --root "$STATE" run --detach --console-socket "$long/first" \
        --pid-file "$BUNDLE/pid" --bundle "$BUNDLE" "$ID"
    assert_status 5
    [[ $output == $'11 22\nresize\n33 77' ]]
    csbx delete "$ID"

    jq .process "$BUNDLE/config.json" >"$BUNDLE/process.json"
    configure '.process.terminal = false'
    create_container
    run monitor --terminal "$long/second" "$CSBX" --root "$STATE" exec --detach --console-socket "$long/second" \
        --pid-file "$BUNDLE/pid" --process "$BUNDLE/process.json" "$ID"
    assert_status 5
    [[ $output == $'11 22\nresize\n33 77' ]]
}

@test "the line about a ceiling reaches the terminal that an engine holds" {
    set_command sleep 100
    configure '.process.terminal = true | .annotations["csbx.timeout"] = "300ms"'
    run monitor --terminal "$BUNDLE/socket" "$CSBX" --root "$STATE" run --detach --console-socket "$BUNDLE/socket" \
        --pid-file "$BUNDLE/pid" --bundle "$BUNDLE" "$ID"
    assert_status 124
    assert_contains "$output" "csbx: the job was stopped: it ran for 300ms"
}

@test "exec's flags change the process as runc's do" {
    start_container
    create_under_runc
    local script='id -u; id -G; pwd; env | grep -e ^TERM= -e ^NEW= | sort; grep -e CapBnd -e NoNew /proc/self/status'
    local flags
    for flags in "" "-c CAP_CHOWN -c CAP_SETUID --no-new-privs --user 0:5" \
        "--no-new-privs=false -u 7 -g 8 -g 9 --cwd /etc -e TERM=dumb -e NEW=a=b"; do
        # shellcheck disable=SC2086 # a list of flags
        diff <(csbx exec $flags "$ID" sh -c "$script" 2>&1) \
            <(runc --root "$STATE-runc" exec $flags "$ID" sh -c "$script" 2>&1)
    done
    for flags in "--user x" "--user 1:" "-g -1" "--cwd etc" "--env X" "--cap CHOWN" "--cgroup inner" \
        "--process /absent" "--preserve-fds 999"; do
        # shellcheck disable=SC2086 # a list of flags
        run --separate-stderr csbx exec $flags "$ID" true
        assert_status 255
        assert_contains "$stderr" "exec failed: "
    done
    run --separate-stderr csbx exec "$ID" absent
    assert_status 255
    assert_contains "$stderr" "executable file not found in"
    run csbx exec "$ID" sh -c 'cat; exit 3' <<<piped
    assert_status 3
    [[ $output == piped ]]
    run csbx exec --tty "$ID" sh -c 'tty; exit 4' </dev/null
    assert_status 4
    assert_contains "$output" /dev/pts/0
}

@test "a detached exec's pid passes signals on, ends with its guest, and leaves that one's children their output" {
    start_container
    cd "$BATS_TEST_TMPDIR"
    # shellcheck disable=SC2016 # for the inner shell
    local engine='"$@" </dev/null >said 2>&1; until grep -q ready said; do sleep 0.05; done; kill -$0 $(cat bundle/pid)'
    local exec=("$CSBX" --root "$STATE" exec --detach --pid-file "$BUNDLE/pid" "$ID")
    run monitor sh -c "$engine" TERM "${exec[@]}" sh -c "$SERVE"
    assert_status 7
    [[ $(<said) == $'ready\nterm' ]]

    run monitor sh -c "$engine" KILL "${exec[@]}" sh -c 'echo ready; exec tail -f /dev/null'
    is_gone() {
        [[ $(csbx exec "$ID" sh -c 'pidof tail; echo "status $?"') == "status 1" ]]
    }
    eventually is_gone

    run monitor sh -c "$engine" 0 "${exec[@]}" sh -c '(until [ -e /tmp/go ]; do sleep 0.05; done; echo later) & echo ready'
    assert_status 0
    csbx exec "$ID" touch /tmp/go
    eventually grep -qx later said
    has_status running
}

@test "with --log, errors go there and to standard error, and the broker's only there" {
    local log=$BUNDLE/log
    run --separate-stderr csbx --log "$log" --log-format json state 'a"\b'
    assert_refused "invalid container ID format"
    [[ $(jq -r 'keys[], .level, "csbx: " + .msg, (now - (.time | fromdate) < 600)' "$log") == \
        $'level\nmsg\ntime\nerror\n'"$stderr"$'\ntrue' ]]

    csbx --log "$log" --log-format=json create --bundle "$BUNDLE" --pid-file "$BUNDLE/pid" "$ID" \
        </dev/null >"$BUNDLE/output" 2>&1 3>&-
    kill -KILL "$(pgrep -P "$(<"$BUNDLE/pid")" -x csbx-sentry)"
    eventually has_status stopped
    assert_contains "$(jq -r .msg "$log")" "the sentry was killed"
    [[ ! -s $BUNDLE/output ]]
}

@test "the default state folder is under XDG_RUNTIME_DIR for the root of a user namespace alone" {
    export XDG_RUNTIME_DIR=$BATS_TEST_TMPDIR
    STATE=$XDG_RUNTIME_DIR/csbx
    create_container
    # In a user namespace, root cannot enter the home of a user who has the checkout.
    run unshare --user --map-root-user /proc/self/fd/7 list --quiet 7<"$CSBX"
    assert_output "$ID"
    run "$CSBX" list --quiet
    assert_status 0
    [[ $output != *"$ID"* ]]
}

@test "each command has help, and checkpoint is not among them" {
    local verb
    for verb in create start state kill delete run exec list ps pause resume; do
        run csbx "$verb" --help
        assert_status 0
        assert_contains "${lines[0]}" "Usage: csbx" "$verb"
    done
    run --separate-stderr csbx checkpoint --help
    assert_refused checkpoint
    run --separate-stderr csbx state
    assert_refused '"state" requires exactly 1 argument(s)'
    run --separate-stderr csbx --log-format xml list
    assert_refused --log-format xml
    csbx --systemd-cgroup=false --rootless=true --cgroup-manager disabled --debug list
}

@test "start returns once the program has been loaded, and succeeds even if it ends at once" {
    set_command sleep 60
    create_container
    csbx start "$ID"
    # shellcheck disable=SC2046 # a word for each child
    grep -qs /bin/sleep $(pgrep -P "$(<"$BUNDLE/pid")" | sed 's|.*|/proc/&/maps|')
    csbx delete --force "$ID"
    set_command true
    create_container
    csbx start "$ID"
}

@test "events fails if it cannot watch the container" {
    configure '.linux.resources.pids.limit = 50'
    create_container
    # shellcheck disable=SC2034 # for csbx()
    local LAUNCHER=(strace -o /dev/null -e inject=pidfd_open:error=EMFILE)
    run --separate-stderr csbx events "$ID"
    assert_status 1
    assert_contains "$stderr" "too many open files"
}
