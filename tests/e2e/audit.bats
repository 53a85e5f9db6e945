#!/usr/bin/env bats
# --audit, --report, the line on standard error, and `csbx audit`.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'

teardown() {
    stop_bundle
}

assert_log_is_whole() {
    jq --exit-status --slurp 'map(.seq) == [range(length)] and all(.version == 1) and .[0].event == "start"
        and (last | .event == "end" and .lost == 0) and last.records == length' "$AUDIT" >/dev/null ||
        fail "the log is not whole:" "$(tail -n 5 "$AUDIT")"
}

actions_are_logged() {
    mkdir data
    echo in >data/input
    run_audited --ro "$WORK/data:/data" --workdir /tmp -- sh -c '
        ln -s /data/input link; cat link "" missing; ls /data; echo x >/data/new
        mkdir d; echo x >d/a; mv d/a d/b; ln d/b d/c; chmod 600 d/b; rm d/b d/c; rmdir d; exit 3'
    assert_status 3
    [[ $stderr != *csbx* ]] || fail "nothing was refused, and yet: $stderr"
    assert_log_is_whole
    local change='.event == "change" and .result == "ok" and .operation =='
    assert_audited '.event == "exec" and .path == "/usr/bin/cat" and .args == ["cat", "link", "", "missing"]' \
        '.event == "open" and .path == "/data/input" and .access == "read" and .result == "ok" and .pid > 1' \
        '.event == "open" and .path == "/tmp/missing" and .result == "ENOENT"' \
        '.event == "open" and .path == "/data" and .access == "list"' \
        '.event == "open" and .path == "/data/new" and .access == "write" and .result == "EROFS"' \
        "$change"' "symlink" and .path == "/tmp/link" and .target == "/data/input"' \
        "$change"' "create" and .path == "/tmp/d/a"' "$change"' "rename" and .target == "/tmp/d/b"' \
        "$change"' "link" and .path == "/tmp/d/c" and .target == "/tmp/d/b"' \
        "$change"' "mkdir"' "$change"' "chmod"' "$change"' "unlink"' "$change"' "rmdir"' \
        '.event == "end" and .reason == "exit" and .exit_code == 3' \
        '(.time | sub("\\.\\d{6}Z"; "Z") | fromdate) - now | fabs < 600'
    assert_report '.version == 1' '.reason == "exit"' '.exit_code == 3' '.output_bytes > 9' '.refusals == []' \
        '.wall_seconds > 0' '.cpu_seconds > 0' '.peak_memory_bytes > 0'
    [[ $(ls -A "$RESULTS") == $'audit.jsonl\nreport.json' ]]
}

@test "the log has each exec, open and change, and the report the end" {
    for_each_caller actions_are_logged
}

@test "the summary is short after Python has started, with repeated refusals first" {
    call_as user
    mkdir a.key b.key
    run_audited --ro a.key:/tmp/a.key --ro b.key:/tmp/b.key --deny-path '*.key' -- /usr/bin/python3 -c '
import os, asyncio, http.client, unittest
for name in "a", "b", "b":
    os.path.exists(f"/tmp/{name}.key/inner")
open("/tmp/out", "w")'
    assert_status 0
    [[ $(count_audited '.event == "open"') -gt 100 ]]
    run caller_csbx audit "$AUDIT"
    assert_status 0
    [[ ${#lines[@]} -lt 30 ]] || fail "too long:" "$output"
    assert_contains "$output" $'Refused:\n      2x look for /tmp/b.key' /tmp/a.key 'python3' \
        '/tmp/out  (create, write)' 'paths in /usr/' 'Contacted: nothing'
    run caller_csbx audit --all - <"$AUDIT"
    assert_contains "$output" /asyncio/

    run --separate-stderr csbx audit "$REPORT"
    assert_refused "$REPORT: no audit record"
    run --separate-stderr csbx audit <(echo '{"version": 2}')
    assert_refused "its version is not 1"
    run --separate-stderr csbx audit /missing
    assert_refused "/missing: no such file"
}

@test "a guest's names stay text in the log, the report, the summary and the line on standard error" {
    call_as root
    run_audited --deny-path '*.key' -- sh -c '
        name=$(printf "/tmp/\033[2J\377\342\200\256\"\\\\\n."); : >"$name"; true 2>/dev/null <"${name}key"'
    assert_status 2
    local shown='/tmp/\x1b[2J\xff\xe2\x80\xae"\\\n.'
    assert_contains "$stderr" "read ${shown}key; --deny-path '*.key' guards it"
    assert_contains "$(jq -r 'select(.event == "change").path' "$AUDIT")" "$shown"
    [[ $(jq -r '.refusals[0].path' "$REPORT") == "${shown}key" ]]
    [[ "csbx: $(jq -r .message "$REPORT")" == "$stderr" ]]
    run csbx audit "$AUDIT"
    assert_contains "$output" "$shown  (create, write)"
    [[ $(cat "$AUDIT" "$REPORT" - <<<"$output" | LC_ALL=C grep -c '[^ -~]') == 0 ]]
}

results_are_out_of_reach() {
    mkdir inner
    echo precious >"$RESULTS/victim"
    ln -s victim "$RESULTS/link"
    ln -s "$RESULTS" planted
    ln "$RESULTS/victim" "$RESULTS/hard"
    give_to_caller . "$RESULTS"
    local option
    for option in --audit --report; do
        run_do --rw "$WORK:/p" "$option" inner/file -- true
        assert_do_refused "$option: $WORK/inner/file is inside $WORK, which the job can write"
        run_do "$option" "$RESULTS/link" -- true
        assert_do_refused "$option" "is a symbolic link"
        run_do "$option" planted/victim -- true
        assert_do_refused "$option" "leads through a symbolic link"
    done
    run_do --audit "$AUDIT" --report "$AUDIT" -- true
    assert_do_refused "name one file"
    run_do --audit "$AUDIT" --report ../results/audit.jsonl -- true
    assert_do_refused "name one file"
    run_do --audit "$RESULTS/hard" -- true
    assert_status 0
    [[ $(<"$RESULTS/victim") == precious ]]

    echo stale >inner/report
    run_do --ro "$WORK:/ro" --cow "$WORK:/cow" --audit inner/log --report inner/report -- sh -c '
        find /ro/inner /cow/inner -type f; cat /ro/inner/log /cow/inner/log; echo forged >>/cow/inner/log'
    assert_output
    AUDIT=inner/log assert_log_is_whole
    REPORT=inner/report assert_report '.reason == "exit"'
}

# bats test_tags=containment
@test "results are refused where the job can write, hidden where it can read, and follow no link" {
    for_each_caller results_are_out_of_reach
}

@test "a disk that fills stops the job with nothing lost, and one that is full keeps it from starting" {
    call_as root
    DO_LAUNCHER=(unshare --mount sh -c 'mount -t tmpfs -o "size=$1" none "$0" && shift && "$@"
        status=$?; cp -r "$0/." .; exit $status' "$RESULTS" 6m)
    run_audited -- sh -c 'name=$(printf %0200d 0); i=0; while :; do true >/tmp/$name$((i % 2)); echo $((i += 1)); done'
    assert_status 137
    assert_contains "$stderr" "csbx: the job was stopped: its audit log cannot grow: No space left on device"
    AUDIT=audit.jsonl REPORT=report.json
    assert_log_is_whole
    [[ $(count_audited '.event == "open" and .access == "write"') -ge ${lines[-1]} ]]
    assert_report '.reason == "audit"' '.audit_records_lost == 0'

    # shellcheck disable=SC2034 # run_do uses it
    DO_LAUNCHER[-1]=64k
    run_do --audit "$RESULTS/log" -- echo ran
    assert_do_refused "--audit: $RESULTS/log: no space left on device"
}

@test "a flood stops the job at the log's bound, before the action that it was to hide" {
    call_as user
    run_audited -- /usr/bin/python3 -c '
import os
for _ in range(100000):
    try: os.open(b"\xff/" * 2000, 0)
    except OSError: pass
print("hidden")'
    assert_status 137
    [[ -z $output && $(stat -c %s "$AUDIT") -lt $((260 << 20)) ]]
    assert_contains "$stderr" "its audit log reached 256 MiB"
    tail -n 1 "$AUDIT" | jq --exit-status '.event == "end" and .lost == 0 and .records == .seq + 1'
    rm "$AUDIT"
}

start_audited_bundle() {
    AUDIT=$BATS_TEST_TMPDIR/log REPORT=$BATS_TEST_TMPDIR/report
    busybox_bundle sh -c ': >/tmp/first; echo ready; exec sleep 100'
    jq -n --arg audit "$AUDIT" --arg report "$REPORT" '{$audit, $report}' >"$BUNDLE/policy.json"
    start_bundle --policy "$BUNDLE/policy.json"
    find_processes
}

@test "records reach the file while the job runs, and the log ends properly when the sentry is killed" {
    start_audited_bundle
    eventually grep -q '"args":\["sleep"' "$AUDIT"
    [[ ! -e $REPORT ]]
    run csbx audit "$AUDIT"
    assert_contains "$output" "cut short" /tmp/first
    kill -KILL "$SENTRY"
    wait_for_bundle
    assert_status 125
    assert_log_is_whole
    assert_report '.reason == "error"' '.exit_code == 125' '.message | test("sentry")'
}

@test "there is a report after a signal, a missing program and the broker's death" {
    start_audited_bundle
    kill -KILL "$BROKER"
    wait_for_bundle
    assert_report '.reason == "error"' '.exit_code == 125' '.message | test("broker")'
    run csbx audit "$AUDIT"
    assert_contains "$output" "cut short"

    call_as user
    run_audited -- sh -c 'kill -TERM $$'
    assert_report '.reason == "signal"' '.signal == 15' '.exit_code == 143'
    run_audited -- sh -c 'exit 143'
    assert_report '.reason == "exit"' '.signal == null'
    run -127 caller_csbx 'do' --audit "$AUDIT" --report "$REPORT" -- missing
    assert_report '.reason == "error"' '.exit_code == 127'
    assert_log_is_whole
}
