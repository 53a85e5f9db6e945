#!/usr/bin/env bats
# A job's standard streams, and how it ends when they stall or fail.
# shellcheck disable=SC2016,SC2034 # the guest's shell expands these; do.bash reads DO_LAUNCHER

load helpers
load 'do'

teardown() {
    delete_containers
}

# drive CASE: see streams/driver.py.
drive() {
    run "${TIME_LIMIT[@]}" "${AS_CALLER[@]}" /usr/bin/python3 - "$1" "$DO_CSBX" "${EXTRA_FLAGS[@]}" \
        <"$BATS_TEST_DIRNAME/streams/driver.py" 3>&-
    assert_status 0
}

# redirected REDIRECTION COMMAND...
redirected() {
    eval '"${@:2}"' "$1"
}

lost_output_fails() {
    local message="csbx: cannot write standard output: no space left on device"
    run --separate-stderr redirected '>/dev/full' caller_csbx 'do' --report "$REPORT" --audit "$AUDIT" -- echo hello
    assert_status 125
    assert_equal "$stderr" "$message"
    assert_report '.reason == "error"' '.exit_code == 125' '.message | test("standard output")'
    assert_audited '.event == "end" and .exit_code == 125'

    run --separate-stderr redirected '>/dev/full' caller_csbx 'do' -- yes
    assert_status 125
    assert_equal "$stderr" "$message"
    run --separate-stderr redirected '>/dev/full' caller_csbx 'do' -- sh -c 'echo hello; exit 3'
    assert_status 3
    assert_equal "$stderr" "$message"
    run redirected '2>/dev/full' caller_csbx 'do' --report "$REPORT" -- sh -c 'echo hello >&2'
    assert_report '.exit_code == 125' '.message | test("standard error")'
    run redirected '>/dev/full' caller_csbx 'do' -- true
    assert_output

    DO_LAUNCHER=(unshare --mount sh -c 'mount -t tmpfs -o size=4k none "$0" && exec "$@" >"$0/out"' "$RESULTS")
    run_do -- head -c 5000 /dev/zero
    DO_LAUNCHER=()
    assert_status 125
    assert_equal "$stderr" "$message"
}

@test "output that cannot be written fails the job, and is named" {
    for_each_caller lost_output_fails
}

@test "it also fails an exec, and a detached container's report" {
    REPORT=$BATS_TEST_TMPDIR/report
    busybox_bundle sh -c 'echo lost; until [ -e /tmp/end ]; do sleep 0.05; done'
    jq -n --arg report "$REPORT" '{$report}' >"$BUNDLE/policy.json"
    csbx run --detach --policy "$BUNDLE/policy.json" --bundle "$BUNDLE" "$ID" </dev/null >/dev/full 2>"$BUNDLE/log" 3>&-
    run --separate-stderr redirected '>/dev/full </dev/null' csbx exec "$ID" echo hello
    assert_status 125
    assert_contains "$stderr" "cannot write standard output"
    csbx exec --detach "$ID" touch /tmp/end </dev/null >/dev/null 2>&1 3>&-
    eventually has_status stopped
    assert_report '.reason == "error"' '.exit_code == 125'
    assert_contains "$(<"$BUNDLE/log")" "cannot write standard output"
}

@test "a ceiling ends csbx although nobody reads its pipe, socket or terminal" {
    for_each_caller drive unread_output
}

@test "a timeout also ends the wait for output of a job that has finished, and says that it is lost" {
    for_each_caller drive unread_at_exit
}

@test "a detached container stops at its timeout although nobody reads its standard error" {
    busybox_bundle sh -c 'yes >&2'
    configure '.annotations["csbx.timeout"] = "300ms"'
    mkfifo "$BUNDLE/unread"
    local unread
    exec {unread}<>"$BUNDLE/unread"
    csbx run --detach --bundle "$BUNDLE" "$ID" </dev/null >/dev/null 2>&"$unread" 3>&-
    eventually has_status stopped
    exec {unread}>&-
}

@test "nothing outlives a signal to csbx while its standard error is full" {
    for_each_caller drive killed_while_blocked
}

@test "without a ceiling a slow reader gets everything, and csbx's line last" {
    call_as user
    drive slow_reader
}

input_is_left_in_place() {
    seq 100000 >list
    run redirected '<list' eval 'read -r _; caller_csbx do -- true; read -r line; echo "$line"
        caller_csbx do -- sh -c "read -r a; read -r b; echo \$a \$b"; read -r line; echo "$line"
        caller_csbx do -- dd bs=1000 count=200 iflag=fullblock of=/dev/null status=none; wc -c'
    assert_output 2 "3 4" 5 $(($(wc -c <list) - 10 - 200000))
    run redirected '<list' eval 'caller_csbx do -- wc -l; wc -c'
    assert_output 100000 0
    run redirected '<list' eval 'caller_csbx do --timeout 1s -- sh -c "read -r a; sleep 100" 2>&-; head -n 1'
    assert_output 2
}

@test "a file on standard input is left where the job stopped reading" {
    for_each_caller input_is_left_in_place
}

@test "what is typed stays for the shell unless the job reads it" {
    for_each_caller drive typed_ahead
}

@test "Ctrl-Z stops all of a job that has no terminal, and bg and fg continue it" {
    for_each_caller drive suspend
}

@test "no clipboard sequence reaches a terminal, and a pipe gets every byte" {
    for_each_caller drive clipboard
}

output_is_truncated() {
    run_do --report "$REPORT" --truncate-output 20 -- sh -c 'seq 100000; seq 3 >&2; exit 3'
    assert_status 3
    assert_equal "$output" "$(seq 5; echo "[csbx: 588875 bytes left out by --truncate-output]"; seq 100000 | tail -c 10)"
    assert_equal "$stderr" "$(seq 3)"
    assert_report '.reason == "exit"' '.output_omitted_bytes == 588875' '.output_bytes == 588901'
    run caller_csbx 'do' --truncate-output 8 -- sh -c 'echo a; echo b >&2; seq 100; echo y >&2; echo z'
    assert_output a b "[csbx: 292 bytes left out by --truncate-output]" y z
    run_do --truncate-output 4 --timeout 1s -- sh -c 'printf 123456789; sleep 100'
    assert_status 124
    assert_equal "$output" $'12\n[csbx: 5 bytes left out by --truncate-output]\n89'
    run eval 'caller_csbx do --truncate-output 1K -- yes | head -n 1'
    assert_output y
}

@test "--truncate-output keeps each stream's head and tail, and lets the job finish" {
    for_each_caller output_is_truncated
}

grace_is_given() {
    run_do --report "$REPORT" --timeout 1s --kill-after 1m -- sh -c '
        trap "wait; echo cleaned; exit 0" TERM; (trap "echo child; exit" TERM; sleep 100 & wait) & wait'
    assert_status 124
    assert_equal "$output" $'child\ncleaned'
    assert_contains "$stderr" "it ran for 1s"
    assert_report '.reason == "timeout"' '.signal == null' '.wall_seconds < 50'
    run_do --timeout 1s --kill-after 1m -- sh -c '(trap "sleep 0.3; echo outlived; exit" TERM; sleep 100 & wait); true'
    assert_status 124
    assert_equal "$output" outlived
    # Longer than the watchdog's margin.
    run_do --report "$REPORT" --timeout 500ms --kill-after 2.5s -- sh -c 'trap "" TERM; sleep 100'
    assert_report '.reason == "timeout"' '.exit_code == 124' '.signal == 9' '.wall_seconds >= 3'
    run_do --report "$REPORT" --timeout 500ms --kill-after 1m --max-output 1K -- sh -c 'trap yes TERM; sleep 100 & wait'
    assert_report '.exit_code == 124' '.wall_seconds < 50'
    run_do --kill-after 1s -- true
    assert_do_refused "--kill-after" "needs --timeout"
}

@test "--kill-after sends every process TERM at the timeout, and KILL later" {
    for_each_caller grace_is_given
}

report_goes_to_descriptor() {
    drive report_descriptor
    run redirected '5>"$REPORT"' caller_csbx 'do' --report-fd 5 -- sh -c 'echo hi; exit 3'
    assert_report '.reason == "exit"' '.exit_code == 3' '.output_bytes == 3' '.peak_memory_bytes > 0'
    run redirected '5>"$REPORT"' caller_csbx 'do' --ro missing --report-fd 5 -- true
    assert_report '.reason == "error"' '.exit_code == 125' '.message | test("missing")'
    run -127 redirected '5>"$REPORT"' caller_csbx 'do' --report-fd 5 -- missing
    assert_report '.reason == "error"' '.exit_code == 127'
    run --separate-stderr redirected '5>/dev/full' caller_csbx 'do' --report-fd 5 -- true
    assert_do_refused "--report-fd 5: No space left"
    run_do --report-fd 99 -- true
    assert_do_refused "descriptor 99 is not open"
}

@test "--report-fd gets the report of any run, and the job does not get the descriptor" {
    for_each_caller report_goes_to_descriptor
}
