#!/usr/bin/env bats
# What a run leaves for its caller: private and fresh files, the line after a failure, and the summary.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'

teardown() {
    delete_containers
}

results_are_private() {
    umask 0
    run_audited --changes "$CHANGES" -- true
    assert_equal "$(stat -c %a "$AUDIT" "$REPORT" "$CHANGES" | xargs)" "600 600 600"
    run_audited --ro missing -- true
    assert_equal "$(stat -c %a "$REPORT")" 600
}

@test "only their owner can read the log, the report and the changes" {
    for_each_caller results_are_private
}

# replaces_results PART ARGUMENT...: csbx refuses these arguments with PART in its message.
replaces_results() {
    echo '{"exit_code": 0}' | "${AS_CALLER[@]}" tee "$REPORT" "$AUDIT" "$CHANGES" >/dev/null
    run --separate-stderr caller_csbx "${@:2}"
    assert_contains "$stderr" "$1"
    assert_report '.reason == "error"' ".exit_code == $status"
    assert_equal "csbx: $(jq -r .message "$REPORT")" "$stderr"
    assert_equal "$(ls -A "$RESULTS")" report.json
}

refusals_are_reported() {
    local places=(--report "$REPORT" --audit="$AUDIT" --changes "$CHANGES")
    replaces_results missing 'do' "${places[@]}" --ro missing -- true
    replaces_results soon 'do' --timeout soon "${places[@]}" true
    replaces_results --unknown 'do' --unknown value "${places[@]}" -- true
    replaces_results "needs a command" 'do' "${places[@]}"
    replaces_results --platform --platform=none 'do' "${places[@]}" -- true
    replaces_results --unknown --unknown 'do' "${places[@]}" -- true
    replaces_results nobody-at-all 'do' --user nobody-at-all "${places[@]}" -- true

    jq -n --arg report "$REPORT" --arg audit "$AUDIT" --arg changes "$CHANGES" '{$report, $audit, $changes}' >good.json
    jq '{ro: ["missing"]} + .' good.json >bad.json
    replaces_results missing 'do' --policy bad.json -- true
    replaces_results missing 'do' --policy - -- true < <(cat bad.json)
    replaces_results --unknown 'do' --unknown --policy good.json -- true
    replaces_results config.json run --policy good.json ./

    echo precious | "${AS_CALLER[@]}" tee kept >/dev/null
    run_do --ro missing -- tool --report kept
    run_do --ro missing tool --report kept
    assert_equal "$(<kept)" precious
}

@test "a refused run replaces the report with one that says why, and leaves no older log or changes" {
    for_each_caller refusals_are_reported
}

@test "a second container with a running one's id leaves that one's log alone" {
    AUDIT=$BATS_TEST_TMPDIR/log
    busybox_bundle sh -c 'echo ready; exec sleep 100'
    jq -n --arg audit "$AUDIT" '{$audit}' >"$BUNDLE/policy.json"
    start_container --policy "$BUNDLE/policy.json"
    run csbx run --policy "$BUNDLE/policy.json" --bundle "$BUNDLE" "$ID"
    assert_contains "$output" "already exists"
    assert_audited '.event == "start"'
}

@test "a running job's log is not replaced by another job's results, until it has ended" {
    AUDIT=$BATS_TEST_TMPDIR/log
    busybox_bundle sh -c 'echo ready; exec sleep 100'
    jq -n --arg audit "$AUDIT" '{$audit}' >"$BUNDLE/policy.json"
    start_container --policy "$BUNDLE/policy.json"
    for option in --audit --report --changes; do
        run --separate-stderr csbx 'do' "$option" "$AUDIT" -- true </dev/null
        assert_status 125
        assert_contains "$stderr" "$option" "still being written by another job"
    done
    csbx exec "$ID" touch /dev/shm/later
    csbx delete --force "$ID"
    assert_audited '.path == "/dev/shm/later"'
    csbx 'do' --audit "$AUDIT" -- true </dev/null
    [[ $(<"$AUDIT") != */later* ]]
}

guards_get_no_advice() {
    mkdir secrets
    echo token | tee .env >secrets/key
    give_to_caller .
    local guarded=(--cow . --deny-path .env --deny-path secrets) start="csbx: the job failed after a refusal:"
    run_do "${guarded[@]}" -- sh -c 'cat .env 2>&-; exit 1'
    assert_equal "$stderr" "$start read $WORK/.env; --deny-path '.env' guards it"
    run_do "${guarded[@]}" -- test -e secrets/key
    assert_equal "$stderr" "$start look for $WORK/secrets/key; --deny-path 'secrets' guards it"
    run_do "${guarded[@]}" --deny-syscall mkdir -- sh -c 'mkdir new 2>&-; test -e secrets/key'
    assert_contains "$stderr" "$start system call mkdir"
    run_do --cow . --hide .env -- sh -c 'exec 2>&-; echo >.env'
    assert_contains "$stderr" "; --hide '.env' guards it"
}

@test "the line after a failure never advises lifting a guard, and a probe hides no other cause" {
    for_each_caller guards_get_no_advice
}

ceilings_are_quoted() {
    run_do --pids 5 -- sh -c 'exec 2>&-; for _ in $(seq 9); do sleep 100 & done'
    assert_contains "$stderr" "reached a ceiling of 5 processes and threads; a larger --pids"
    run_do --disk 1M -- sh -c 'head -c 2M /dev/zero 2>&- >/tmp/file'
    assert_contains "$stderr" "reached a ceiling of 1M of written files; a larger --disk"
}

@test "the line about a ceiling gives its value" {
    for_each_caller ceilings_are_quoted
}

summary_is_ordered() {
    mkdir -p .cache/project
    give_to_caller .
    run_audited --cow .cache/project --workdir .cache/project --deny-path '*.key' -- sh -c '
        mkdir __pycache__; for i in $(seq 12); do : >__pycache__/$i.pyc; : >/tmp/$i; : >$i.log; done
        : >main.py; ln main.py other; rm other; ln main.py other; env "A=b c" true; true 2>&- >a.key; exit 3'
    run caller_csbx audit "$AUDIT"
    assert_contains "$output" $'Written:\n         '"$WORK/.cache/project/main.py"

    caller_csbx audit --json - <"$AUDIT" >"$REPORT.new"
    REPORT=$REPORT.new assert_report '.version == 1 and .ended and .reason == "exit" and .exit_code == 3' \
        '[.warnings[]] | all(. == 0)' \
        '[.written[].path | split("/")[-1]] | .[:3] == ["main.py", "other", "1"] and length == 39' \
        '.written[1].operations == ["link", "unlink"]' \
        '.ran | any(. == {path: "/usr/bin/env", args: ["env", "A=b c", "true"], count: 1})' \
        '.refused | map(.rule, .detail, .count) == ["deny-path", "*.key", 1]' \
        '.read | any(.path | startswith("/usr/"))'
    assert_equal "$(head -n 2 "$AUDIT" | caller_csbx audit --json - | jq -c '[.ended, .exit_code]')" "[false,null]"
}

@test "the summary has the project's files before caches and logs, as text and as JSON" {
    for_each_caller summary_is_ordered
}
