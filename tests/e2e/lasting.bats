#!/usr/bin/env bats
# `csbx up` and `down`, and the verbs that work on a lasting sandbox.
# shellcheck disable=SC2016,SC2034 # the sandbox expands these; the helpers use DO_FLAGS

load helpers
load 'do'
load lasting

teardown() {
    down_all
}

broker_of() {
    lasting_csbx state "$1" | jq .pid
}

# assert_failed PART...: it failed with a line that has each PART.
assert_failed() {
    assert_status 1 && assert_contains "$stderr" "$@"
}

assert_all_removed() {
    local left
    left=$(find "$LASTING_STATE" -mindepth 1 && find "$STORE/sandboxes" -mindepth 2)
    [[ -z $left ]] || fail "left behind:" "$left"
}

keeps_state_between_steps() {
    up dev --cow . --user 1234 --env GREETING=hello --changes "$CHANGES" --report "$REPORT" --audit "$AUDIT"
    lasting_csbx exec dev sh -c 'echo "$GREETING" >file' </dev/null
    run_lasting exec dev sh -c 'id -u; pwd; cat file'
    assert_output 1234 "$WORK" hello
    [[ ! -e file && ! -e $CHANGES ]]
    run_lasting down dev
    assert_output
    assert_equal "$stderr" ""
    assert_report '.reason == "down" and .exit_code == 0'
    assert_audited '.event == "end" and .reason == "down"'
    assert_equal "$(tar -xOf "$CHANGES" "${WORK#/}/file")" hello
    assert_all_removed
}

@test "a sandbox keeps its files between steps, and down writes its results" {
    for_each_caller keeps_state_between_steps
    DO_FLAGS=(--platform=ptrace)
    keeps_state_between_steps
}

takes_the_verbs() {
    echo '{"memory": "256M", "idle-timeout": "1h"}' >policy.json
    up dev --policy policy.json --timeout 1h
    run_lasting list
    assert_contains "$output" dev running "$WORK"
    run_lasting state dev
    assert_equal "$(jq '.sandbox.deadline | length > 0' <<<"$output")" true
    # The broker, the sentry, the spawner and the init.
    run_lasting ps --format json dev
    assert_equal "$(jq length <<<"$output")" 4
    run_lasting events --stats dev
    assert_equal "$(jq -c '.data | [.memory.usage.limit, .memory.usage.usage > 0, .pids.current > 0]' <<<"$output")" \
        "[268435456,true,true]"
    run_lasting update --memory 1G dev
    assert_failed "a ceiling of 256M"
    lasting_csbx update --memory 128M dev
    run_lasting exec dev grep MemTotal /proc/meminfo
    assert_contains "$output" 131072

    lasting_csbx pause dev
    sandbox_has_status dev paused
    run_lasting pause dev
    assert_failed "paused already"
    lasting_csbx events --stats dev >/dev/null
    lasting_csbx resume dev
    lasting_csbx exec dev true </dev/null
    run_lasting delete dev
    assert_failed "not stopped"

    lasting_csbx events --interval 10ms dev >"$RESULTS/events" &
    local events=$!
    eventually grep -q stats "$RESULTS/events"
    lasting_csbx kill dev
    wait "$events"
    eventually sandbox_has_status dev stopped
    lasting_csbx delete dev
    assert_all_removed
}

@test "list, state, ps, events, update, pause, resume, kill and delete work on a sandbox" {
    for_each_caller takes_the_verbs
}

writes_results_when_paused() {
    up dev --cow . --changes "$CHANGES"
    lasting_csbx exec dev sh -c 'touch file; while :; do :; done >/dev/null 2>&1 &' </dev/null
    lasting_csbx pause dev
    lasting_csbx down dev
    tar -tf "$CHANGES" "${WORK#/}/file"
}

@test "down writes the changes of a paused sandbox" {
    for_each_caller writes_results_when_paused
}

takes_results_at_down() {
    up dev --cow .
    lasting_csbx exec dev touch file </dev/null
    run_lasting down dev --changes missing/changes.tar
    assert_failed --changes
    sandbox_has_status dev running
    lasting_csbx down dev --changes "$CHANGES" --report "$REPORT" --report-fd 4 4>"$RESULTS/copy"
    assert_report '.reason == "down"'
    cmp "$REPORT" "$RESULTS/copy"
    caller_csbx changes "$CHANGES" --apply .
    [[ -e file ]]

    up dev --cow .
    lasting_csbx kill dev KILL
    run_lasting down dev --changes "$CHANGES"
    assert_failed "--changes: the sandbox dev has stopped"
    [[ -e $CHANGES ]] || fail "the earlier file is gone"
}

@test "down can be asked for the results, and keeps the sandbox if it cannot write the changes" {
    for_each_caller takes_results_at_down
}

@test "--timeout ends a sandbox, even a paused one, and its results are written" {
    call_as root
    up dev --timeout 1500ms --cow . --changes "$CHANGES" --report "$REPORT"
    lasting_csbx exec dev touch file </dev/null
    lasting_csbx pause dev
    eventually sandbox_has_status dev stopped
    assert_report '.reason == "timeout" and .exit_code == 124'
    tar -tf "$CHANGES" "${WORK#/}/file"
    run_lasting state dev
    assert_equal "$(jq -r .sandbox.reason <<<"$output")" timeout
    run_lasting down dev
    assert_status 0
    assert_contains "$stderr" "the sandbox was stopped: it ran for 1500ms"
}

@test "--idle-timeout spares a sandbox that runs a step, and ends one that only has daemons" {
    call_as user
    up dev --idle-timeout 1s --report "$REPORT"
    run_lasting exec dev sh -c 'sleep 60 >/dev/null 2>&1 & sleep 1.3; echo alive'
    assert_output alive
    eventually sandbox_has_status dev stopped
    assert_report '.reason == "idle-timeout" and .exit_code == 124 and .wall_seconds >= 2.3'
}

@test "with --kill-after, down lets the processes finish" {
    call_as user
    up dev --cow . --kill-after 1m --changes "$CHANGES"
    lasting_csbx exec dev sh -c '(trap "echo saved >file; exit" TERM; touch ready; while :; do sleep 0.05; done) \
        >/dev/null 2>&1 & until [ -e ready ]; do sleep 0.01; done' </dev/null
    lasting_csbx down dev
    assert_equal "$(tar -xOf "$CHANGES" "${WORK#/}/file")" saved
}

@test "--cpu-time counts all steps together" {
    call_as user
    up dev --cpu-time 200ms
    run_lasting exec dev sh -c 'while :; do :; done'
    assert_status 137
    eventually sandbox_has_status dev stopped
    run_lasting down dev
    assert_contains "$stderr" "it used 200ms of processor time"
}

# dies_with PROCESS-NAME
dies_with() {
    up dev --cow . --changes "$CHANGES" --report "$REPORT"
    local broker record=$LASTING_STATE/dev scratch cgroups
    broker=$(broker_of dev) scratch=$(jq -r .scratch "$record/state.json")
    cgroups=$(sed -n 's,^.*=/,/,p' "$record/cgroup")
    if [[ $1 == csbx-broker ]]; then kill -KILL "$broker"; else kill -KILL "$(pgrep -P "$broker" -x "$1")"; fi
    eventually sandbox_has_status dev stopped
    run_lasting down dev
    assert_failed "--changes" "not written"
    assert_report '.reason == "error"'
    for path in "$scratch" $cgroups; do [[ ! -e $path ]] || fail "left behind: $path"; done
    assert_all_removed
}

@test "a sandbox whose processes die is stopped, and down cleans up and says what is lost" {
    for_each_caller dies_with csbx-broker
    for_each_caller dies_with csbx-sentry
}

outlasts_a_restart() {
    up dev
    up other
    local scratch
    scratch=$(jq -r .scratch "$LASTING_STATE/dev/state.json")
    kill -KILL "$(broker_of dev)" "$(broker_of other)"
    eventually sandbox_has_status dev stopped
    eventually sandbox_has_status other stopped
    rm -r "$LASTING_STATE"
    run_lasting up dev
    assert_failed "the name dev is taken; csbx down dev"
    run_lasting list
    assert_equal "$(awk '{ print $1, $3 }' <<<"$output")" $'ID STATUS\ndev stopped\nother stopped'
    run_lasting down dev
    assert_status 0
    assert_contains "$stderr" "the host was restarted"
    [[ ! -e $scratch ]]
    lasting_csbx delete other
    assert_all_removed
}

@test "after the state folder has been wiped a sandbox is listed as stopped, and down cleans up" {
    for_each_caller outlasts_a_restart
}

@test "down saves the changes of a sandbox that runs on after a logout has wiped the state folder" {
    call_as user
    up dev --cow . --changes "$CHANGES"
    lasting_csbx exec dev touch file </dev/null
    rm -r "$LASTING_STATE"
    lasting_csbx down dev
    tar -tf "$CHANGES" "${WORK#/}/file"
    assert_all_removed
}

@test "down removes a sandbox whose files in the store a crash has emptied" {
    call_as user
    up dev
    kill -KILL "$(broker_of dev)"
    eventually sandbox_has_status dev stopped
    rm -r "$LASTING_STATE"
    truncate -s 0 "$STORE"/sandboxes/*/dev/*
    lasting_csbx down dev
    assert_all_removed
}

@test "down fails if the changes could not be written, also at an earlier end" {
    call_as user
    mkdir "$RESULTS/gone"
    give_to_caller "$RESULTS"
    up dev --cow . --changes "$RESULTS/gone/changes.tar"
    rmdir "$RESULTS/gone"
    lasting_csbx kill dev
    eventually sandbox_has_status dev stopped
    run_lasting down dev
    assert_failed "changes.tar is not written" "not all of its results"
    assert_all_removed
}

lets_go_of_its_caller() {
    find_lasting_places
    # The pipe is standard output, standard error and descriptor 7, and `cat` waits for all of them.
    lasting_csbx up piped 2>&1 7>&1 | "${TIME_LIMIT[@]}" cat
    # `script` hangs up the terminal when its command has ended.
    script -qec "${AS_CALLER[*]} $DO_CSBX --root $LASTING_STATE up typed" /dev/null </dev/null 3>&-
    run_lasting exec typed echo alive
    assert_output alive
}

@test "up holds no descriptor of its caller, and survives the terminal" {
    for_each_caller lets_go_of_its_caller
}

@test "what the sentry logs later is in the file that state names, and down prints it" {
    call_as user
    DO_FLAGS=(--debug)
    up dev 2>/dev/null
    lasting_csbx exec dev perl -e 'syscall(136)' </dev/null
    eventually grep -q ustat "$(lasting_csbx state dev | jq -r .sandbox.log)"
    run_lasting down dev
    assert_contains "$stderr" ustat
}

@test "names that are taken, unknown or malformed and options that do not fit get a clear error" {
    call_as user
    up dev --report "$REPORT" --audit "$AUDIT"
    run_lasting up dev --audit "$AUDIT"
    assert_failed "the name dev is taken"
    run_lasting up dev --audit "$AUDIT" --memory much
    assert_failed --memory
    [[ -e $AUDIT ]] || fail "the running sandbox has lost its log"
    lasting_csbx down dev

    run_lasting down dev
    assert_failed "there is no sandbox dev"
    for name in ../x "a b" . "" "$(printf 'x%.0s' {1..256})"; do
        run_lasting up "$name"
        assert_failed "cannot name a sandbox"
    done
    run_lasting up
    assert_failed "up needs a name"
    run_lasting up dev -- make
    assert_failed "no command"
    run_lasting up dev --report-fd 4 4>/dev/null
    assert_failed "--report-fd is not for up"
    run_lasting up dev --workdir /missing
    assert_failed /missing
    assert_all_removed
    run_do --idle-timeout 1s -- true
    assert_do_refused "--idle-timeout is for csbx up"
}

@test "down leaves a container alone" {
    busybox_bundle true
    create_container
    run --separate-stderr csbx down "$ID"
    delete_containers
    assert_failed "is a container"
}

# race COUNT ARGUMENT...: runs that many at once, and prints how many succeeded.
race() {
    local i pids=() won=0
    for ((i = 0; i < $1; i++)); do
        lasting_csbx "${@:2}" </dev/null 2>>"$RESULTS/losers" &
        pids+=($!)
    done
    for i in "${pids[@]}"; do ! wait "$i" || ((++won)); done
    echo "$won"
}

@test "of commands that race on one name one wins, and the others say why" {
    call_as user
    find_lasting_places
    for _ in 1 2 3; do
        assert_equal "$(race 4 up dev)" 1
        lasting_csbx exec dev true </dev/null
        assert_equal "$(race 4 down dev)" 1
        assert_all_removed
    done
    run grep -v -e "the name dev is taken" -e "there is no sandbox dev" "$RESULTS/losers"
    assert_equal "$output" ""
}

up_and_down() {
    up dev || true
    lasting_csbx down dev
}

@test "an up that is killed at any moment leaves a name that down or up frees" {
    call_as root
    find_lasting_places
    for delay in 0.002 0.004 0.006 0.008 0.012; do
        timeout -s KILL "$delay" "$DO_CSBX" --root "$LASTING_STATE" up dev 3>&- || true
        # Its children hold the name for the moment that they outlive it.
        eventually up_and_down
        assert_all_removed
    done
}

@test "another user can neither see nor control a sandbox" {
    call_as root
    up dev
    local other=(setpriv --reuid "$ORDINARY_ID" --regid "$ORDINARY_ID" --clear-groups --) verb
    for verb in list "state dev" "exec dev true" "pause dev" "kill dev" "down dev"; do
        # shellcheck disable=SC2086 # several words
        run --separate-stderr "${other[@]}" "$DO_CSBX" --root "$LASTING_STATE" $verb
        [[ $status != 0 && -z $output ]] || fail "$verb: $status $output"
    done
    run ! "${other[@]}" ls "$STORE"
    sandbox_has_status dev running
}

keeps_out_of_own_folders() {
    local top=${WORK%/*}
    find_lasting_places
    # Neither exists yet when this sandbox starts.
    DO_FLAGS=(--host-sockets)
    up first --rw "$top"
    up second
    run_lasting exec first sh -c 'cd "$1"; ls . data; ls state; ls data/csbx; mkdir data/csbx; mv state x; mv data x
        mkdir new; mv -T new state' sh "$top"
    assert_equal "${output//$'\n'/ }" ".: data results work  data:"
    assert_equal "$(grep -c -e "Permission denied" -e "busy" <<<"$stderr")" 6

    # Not even the sentry's own descriptors lead there.
    local sentry trees=0 fd
    sentry=$(pgrep -P "$(broker_of first)" -x csbx-sentry)
    for fd in /proc/"$sentry"/fd/*; do
        [[ -d $fd/results ]] || continue
        ((++trees))
        assert_equal "$(find "$fd/state/" "$fd/data/csbx/" -mindepth 1)" ""
    done
    [[ $trees -gt 0 ]]

    for folder in "$STORE" "$LASTING_STATE/second"; do
        run_lasting 'do' --ro "$folder" -- true
        assert_status 125
        assert_contains "$stderr" "which no job may see"
    done
}

@test "no job reaches the store or the state folder, whatever is mounted" {
    for_each_caller keeps_out_of_own_folders
}

@test "an idle sandbox takes less than 4 MiB" {
    # The sanitizers' allocator takes more.
    [[ -z ${CSBX_SANITIZED:-} ]] || return 0
    call_as user
    up dev
    lasting_csbx exec dev true </dev/null
    local pid kib=0
    for pid in $(lasting_csbx ps --format json dev | jq '.[]'); do
        kib=$((kib + $(awk '/^Pss_(Anon|Shmem):/ { sum += $2 } END { print sum }' "/proc/$pid/smaps_rollup")))
    done
    echo "$kib KiB"
    [[ $kib -lt 4096 ]]
}
