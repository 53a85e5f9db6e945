#!/usr/bin/env bats
# `csbx exec` in a lasting sandbox: one step, its limits and its report.
# shellcheck disable=SC2016,SC2034,SC2154 # the sandbox's shell expands these; the helpers use and set variables

load helpers
load 'do'
load lasting
load steps

teardown() {
    [[ -z ${SERVER:-} ]] || kill "$SERVER"
    down_all
    delete_containers
}

basics() {
    up dev --env KEPT=1 --env REPLACED=old
    run_lasting exec dev echo plain -- --timeout
    assert_output "plain -- --timeout"
    run_lasting exec -- dev echo before
    assert_output before
    run_lasting exec dev --cwd /usr -e REPLACED=new -- sh -c 'echo $PWD $KEPT $REPLACED; echo error >&2; exit 3'
    assert_status 3
    assert_equal "$output/$stderr" "/usr 1 new/error"
    step 'mkdir sub; echo kept >sub/file'
    step --cwd sub 'cat file'
    assert_output kept
    step --report "$REPORT" 'kill -9 $$'
    assert_status 137
    assert_report '.reason == "signal" and .signal == 9 and .message == null'
    run -127 lasting_csbx exec dev -- no-such-program
    run_lasting exec dev -- /etc/passwd
    assert_status 126
    run -127 lasting_csbx exec dev -- 'echo a'
    assert_contains "$output" "put sh -c before it"
    install -D /bin/true "$WORK/bin/host-only"
    PATH=$WORK/bin:$PATH run -127 lasting_csbx exec dev -- host-only
    assert_contains "$output" "the host has $WORK/bin/host-only, which a job sees only by --tools"
}

@test "a step has the sandbox's files and variables, and the statuses of do" {
    for_each_caller basics
}

@test "bad input is refused with status 125, and the report says why" {
    call_as user
    up dev --max-output 1K --rw .
    refuses() {
        echo stale >"$REPORT"
        run_lasting exec --report "$REPORT" "${@:2}"
        assert_status 125
        assert_contains "$stderr" "$1"
        assert_report '.reason == "error" and .exit_code == 125'
    }
    refuses "there is no sandbox other" other -- true
    refuses "--timeout" --timeout soon dev -- true
    refuses "at most 1K" --max-output 2K dev -- true
    refuses "needs a command" dev --
    refuses "/missing" --cwd /missing dev -- true
    refuses 'no user "nemo"' --user nemo dev -- true
    refuses "NAME=VALUE" --env broken dev -- true
    refuses "--detach" --detach dev -- true
    refuses "descriptor 9 is not open" --report-fd 9 dev -- true
    step --report inside.json true
    assert_status 125
    assert_contains "$stderr" "which the job can write"
    assert_processes
    lasting_csbx pause dev
    refuses "is paused" dev -- true
}

@test "neither a step nor down writes a result over another of the sandbox's own" {
    call_as user
    up dev --cow . --audit "$AUDIT" --report "$REPORT" --changes "$CHANGES"
    refuses() {
        run_lasting "${@:2}"
        assert_refused "is the sandbox's own $1"
    }
    refuses --audit exec --report ../results/./audit.jsonl dev -- true
    assert_status 125
    refuses --audit exec --timeout soon --report "$AUDIT" dev -- true
    refuses --audit exec --report "$AUDIT" --unknown dev -- true
    refuses --report exec dev --report "$REPORT" -- true
    refuses --changes exec --report "$CHANGES" dev -- true
    refuses --audit down dev --report "$AUDIT"
    refuses --audit down dev --changes "$AUDIT"
    refuses --changes down dev --report "$CHANGES"
    assert_equal "$(ls "$RESULTS")" audit.jsonl
    lasting_csbx down dev --report "$REPORT"
    assert_audited '.event == "start"' '.event == "end"'
}

@test "a user is looked up in the sandbox's own tables, as they are now" {
    call_as user
    up dev
    step 'printf "ada:x:1234:55::/home/ada:/bin/sh\r\n" >>/etc/passwd; printf "crew:x:77:bob,ada" >>/etc/group'
    step --user ada 'echo $(id -u) $(id -G) $HOME $USER; touch /root/x 2>/dev/null || echo refused'
    assert_output "1234 55 77 /home/ada ada" refused
    step --user 4321:crew 'echo $(id -u) $(id -g) $HOME'
    assert_output "4321 77 /tmp"
    lasting_csbx down dev
    up dev --user 1000
    step --user root 'touch /etc/x && chown 5 /etc/x && echo $HOME'
    assert_output /root
}

timeout_ends_tree() {
    up dev
    step 'tail -f /dev/null &'
    step --timeout 1s --report "$REPORT" \
        'setsid sleep 600 & (sleep 600 &); (trap "" TERM; while :; do :; done) & echo started; sleep 600'
    assert_stopped 124 "it ran for 1s; a larger --timeout allows more"
    assert_equal "$output" started
    assert_report '.version == 1 and .reason == "timeout" and .exit_code == 124 and .step == 2' \
        '.wall_seconds >= 1 and .cpu_seconds > 0.01 and .peak_memory_bytes > 0 and .output_bytes == 8' \
        '.limits_reached == {timeout: 1}'
    assert_processes tail
}

@test "a timeout ends the step's daemons too, and nothing else" {
    call_as root
    timeout_ends_tree
    call_as user
    DO_FLAGS=(--platform=ptrace)
    timeout_ends_tree
}

@test "output is bounded or truncated for each step by itself" {
    call_as user
    up dev --max-output 1M
    step --max-output 5 --report "$REPORT" 'sleep 600 & echo 1234567; wait'
    assert_status 137
    assert_equal "$output" 12345
    assert_contains "$stderr" "stopped: it wrote more than 5 bytes of output; a larger --max-output allows more"
    assert_report '.reason == "max-output" and .output_bytes == 5'
    assert_processes
    step --max-output 5 'printf 12345'
    assert_output 12345
    run_lasting exec --truncate-output 12 --report-fd 7 dev -- seq 1000 7>"$REPORT"
    assert_output 1 2 3 "[csbx: 3881 bytes left out by --truncate-output]" "" 1000
    assert_report '.reason == "exit" and .output_bytes == 3893 and .output_omitted_bytes == 3881'
    # The sandbox's ceiling holds for each step, and not for their sum.
    for _ in 1 2; do
        assert_equal "$(lasting_csbx exec dev -- head -c 900K /dev/zero | wc -c)" 921600
    done
    assert_equal "$(lasting_csbx exec dev -- yes | wc -c)" 1048576
}

background_lives_on() {
    up dev
    local script='(until [ -e go ]; do sleep 0.05; done; seq 100000 && cat && echo alive >finished) <&0 & seq 50000'
    assert_equal "$(lasting_csbx exec dev -- sh -c "$script" </dev/null | tail -n 1)" 50000
    lasting_csbx exec dev -- sh -c 'sleep 600 & echo to-a-file' </dev/null >file
    assert_equal "$(<file)" to-a-file
    step --timeout 20s 'touch go; until cat finished 2>/dev/null; do sleep 0.05; done'
    assert_output alive
    eventually assert_processes sleep
}

@test "a step returns with its output when its command does; the rest lives on, and is reaped" {
    for_each_caller background_lives_on
}

@test "steps run side by side, and the audit and each report say which did what" {
    call_as user
    up dev --audit "$AUDIT" --deny-path /tmp/secret
    lasting_csbx exec --report "$RESULTS/first" dev -- \
        sh -c 'touch /tmp/one; until [ -e /tmp/two ]; do sleep 0.05; done' </dev/null &
    local first=$!
    eventually assert_audited '.path == "/tmp/one"'
    step --report "$REPORT" 'touch /tmp/two; (cat /tmp/secret); getent hosts name.test'
    wait "$first"
    assert_contains "$stderr" "the step failed after a refusal: look up name.test" "add --allow-net name.test"
    assert_report '.step == 2 and .refusals_by_rule["deny-path"] == 1 and .refusals_by_rule["allow-net"] > 0'
    assert_equal "$(jq -c '[.step, .refusal_count]' "$RESULTS/first")" "[1,0]"
    assert_audited '.path == "/tmp/one" and .step == 1' '.path == "/tmp/secret" and .step == 2' \
        '.subject == "name.test" and .step == 2'
    assert_not_audited '.pid > 0 and .step == null'
}

@test "a connection is recorded and counted for the step that made it" {
    call_as user
    head -c 100000 /dev/zero >file
    timeout 120 python3 -u -m http.server --bind 127.0.0.1 0 >server.log 2>&1 3>&- &
    SERVER=$!
    eventually grep -q ' port ' server.log
    local port
    port=$(sed -En 's/.* port ([0-9]+) .*/\1/p' server.log)
    up dev --audit "$AUDIT" --allow-net "localhost:$port"
    for number in 1 2 3 4 5; do
        run_lasting exec --report "$REPORT" dev -- curl -sSo /dev/null "http://127.0.0.1:$port/file"
        assert_status 0
        assert_report '.net_sent_bytes > 0 and .net_received_bytes > 100000 and .net_received_bytes < 101000'
        assert_audited ".event == \"connect\" and .step == $number" ".event == \"disconnect\" and .step == $number"
    done
}

@test "a step ends with its caller and with its sandbox, but a detached one outlives the caller" {
    call_as user
    up dev
    start_step() {
        : >output
        "${AS_CALLER[@]}" "$DO_CSBX" --root "$LASTING_STATE" exec dev -- \
            sh -c 'setsid sleep 600 & echo ready; wait' </dev/null >output 2>&1 3>&- &
        CSBX_PID=$!
        eventually grep -q ready output
    }
    find_lasting_places
    for signal in KILL TERM; do
        start_step
        kill -"$signal" "$CSBX_PID"
        wait_for_bundle output
        eventually assert_processes
    done
    lasting_csbx exec --detach dev -- tail -f /dev/null </dev/null >/dev/null 2>&1
    eventually assert_processes tail
    start_step
    lasting_csbx down dev
    wait_for_bundle output
    assert_status 137
    assert_contains "$output" "the step was stopped: its sandbox has ended"
}

@test "unwritable output fails a step, a stalled reader cannot outlast its timeout, and input keeps its place" {
    call_as user
    up dev
    run --separate-stderr eval 'lasting_csbx exec --report "$REPORT" dev -- echo lost >/dev/full'
    assert_status 125
    assert_contains "$stderr" "cannot write standard output"
    assert_report '.reason == "error"'
    printf 'one\ntwo\n' >input
    assert_equal "$({ lasting_csbx exec dev -- sh -c 'read -r line; echo got $line'; cat; } <input)" $'got one\ntwo'
    assert_equal "$(lasting_csbx exec dev -- yes </dev/null | head -n 1)" y
    mkfifo stalled
    run --separate-stderr eval 'lasting_csbx exec --timeout 200ms --truncate-output 1G dev -- yes 1<>stalled'
    assert_status 124
}

@test "on a terminal a step is interactive, and what it leaves behind survives the terminal" {
    call_as user
    up dev
    find_lasting_places
    run "${TIME_LIMIT[@]}" "${AS_CALLER[@]}" /usr/bin/python3 - "$DO_CSBX" --root "$LASTING_STATE" exec dev -- \
        <"$BATS_TEST_DIRNAME/steps/terminal.py"
    assert_status 0
    eventually assert_processes
}

@test "in a container, exec takes -- too, and a limit makes it a step" {
    busybox_bundle sh -c 'echo ready; exec sleep 600'
    start_container
    run --separate-stderr csbx exec "$ID" -- missing </dev/null
    assert_status 255
    run --separate-stderr csbx exec --timeout 200ms "$ID" -- sh -c 'sleep 601 & wait' </dev/null
    assert_stopped 124 "it ran for 200ms; a larger --timeout allows more"
    run csbx exec "$ID" ps
    [[ $output == *"sleep 600"* && $output != *"sleep 601"* ]] || fail "$output"
}
