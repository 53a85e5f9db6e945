# For tests of `csbx do`; load it after helpers. A test puts its case in a function and gives that to
# for_each_caller, or picks one caller with call_as.
# shellcheck disable=SC2034 # the tests use these variables

# An id that needs no account.
ORDINARY_ID=64321

# Global flags, and a command that csbx runs under while it is still root, such as (ip netns exec NAME).
DO_FLAGS=()
DO_LAUNCHER=()

# call_as root|user: from now on that caller runs csbx, from $WORK, a new folder of its own. The results go to
# $AUDIT, $REPORT and $CHANGES, outside that folder. $CALLER_ID is its user and group, and "${AS_CALLER[@]}"
# runs any command as it.
call_as() {
    CALLER=$1 CALLER_ID=0 AS_CALLER=()
    if [[ $CALLER == user ]]; then
        CALLER_ID=$ORDINARY_ID
        AS_CALLER=(setpriv --reuid "$CALLER_ID" --regid "$CALLER_ID" --clear-groups --)
    fi
    # The repository and bats's folders may be closed to other users.
    chmod o+x "$BATS_RUN_TMPDIR"
    DO_CSBX=$BATS_FILE_TMPDIR/csbx
    local archive=$CSBX-archive
    [[ -e $archive ]] || archive=$(dirname "$CSBX")/../libexec/csbx/csbx-archive
    [[ -e $DO_CSBX ]] || install -m 755 "$CSBX" "$archive" "${archive%-archive}-proxy" "$BATS_FILE_TMPDIR"

    local top
    top=$(realpath "$(mktemp -d "$BATS_TEST_TMPDIR/$CALLER.XXXX")")
    WORK=$top/work RESULTS=$top/results
    AUDIT=$RESULTS/audit.jsonl REPORT=$RESULTS/report.json CHANGES=$RESULTS/changes.tar
    mkdir "$WORK" "$RESULTS"
    chmod 755 "$top"
    give_to_caller "$top"
    cd "$WORK" || return
}

# for_each_caller FUNCTION [ARGUMENT...]
for_each_caller() {
    local caller
    for caller in root user; do
        echo "as $caller"
        call_as "$caller"
        "$@"
    done
}

give_to_caller() {
    chown -hR "$CALLER_ID:$CALLER_ID" "$@"
}

# caller_csbx ARGUMENT...: any subcommand, as the caller.
caller_csbx() {
    "${TIME_LIMIT[@]}" "${DO_LAUNCHER[@]}" "${AS_CALLER[@]}" "$DO_CSBX" "${EXTRA_FLAGS[@]}" "${DO_FLAGS[@]}" "$@"
}

# run_do [OPTION...] -- COMMAND...: sets status, output and stderr, as bats's `run` does.
run_do() {
    run --separate-stderr caller_csbx 'do' "$@" </dev/null
}

# run_audited [OPTION...] -- COMMAND...: the same, with $AUDIT and $REPORT.
run_audited() {
    run_do --audit "$AUDIT" --report "$REPORT" "$@"
}

# Assertions. A CONDITION is jq's, such as '.event == "refusal" and .rule == "deny-path"'.

# count_audited CONDITION
count_audited() {
    jq --slurp "map(select($1)) | length" "$AUDIT"
}

# assert_audited CONDITION...: for each, some record meets it.
assert_audited() {
    local condition
    for condition; do
        [[ $(count_audited "$condition") -gt 0 ]] ||
            fail "no record with: $condition" "the log ends:" "$(tail -n 15 "$AUDIT")" || return
    done
}

# assert_not_audited CONDITION
assert_not_audited() {
    [[ $(count_audited "$1") == 0 ]] || fail "expected no record with: $1" "$(jq -c "select($1)" "$AUDIT")"
}

# assert_report CONDITION...
assert_report() {
    local condition
    for condition; do
        [[ $(jq "$condition" "$REPORT") == true ]] ||
            fail "not true of the report: $condition" "$(<"$REPORT")" || return
    done
}

# assert_do_refused PART...: csbx itself refused, with one line that has each PART.
assert_do_refused() {
    assert_status 125 && assert_refused "$@"
}
