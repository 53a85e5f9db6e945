# For tests of `csbx changes`; load it after do.
# shellcheck disable=SC2154 # bats's `run` sets output and stderr

run_changes() {
    run --separate-stderr caller_csbx changes "$@"
}

# make_archive ENTRY...: a plain layer at $CHANGES, as changes/archive.py describes.
make_archive() {
    python3 "$BATS_TEST_DIRNAME/changes/archive.py" "$CHANGES" "$@"
}

# in_project SCRIPT: runs it as the caller, in the folder `project`.
in_project() {
    "${AS_CALLER[@]}" env HOME="$WORK" sh -ec "umask 022; mkdir -p project; cd project; $1"
}

# in_job SCRIPT [OPTION...]: runs it in a job that has `project` by --cow at /work, and writes $CHANGES.
in_job() {
    run_do --cow project:/work --workdir /work --changes "$CHANGES" "${@:2}" -- sh -ec "$1"
    assert_status 0
}

apply_changes() {
    run_changes "$CHANGES" --apply project "$@"
}

# assert_listed LINE...: the output is these lines, but for empty ones and runs of spaces.
assert_listed() {
    output=$(tr -s ' \n' <<<"$output")
    assert_output "$@"
}

# assert_conflicts 'PATH: REASON'...: it failed and named just these, in any order.
assert_conflicts() {
    assert_status 1
    assert_equal "$(sed -n 's/^csbx: conflict: //p' <<<"$stderr" | sort)" "$(printf '%s\n' "$@" | sort)"
}

# assert_files FOLDER PATH...: it holds just these, besides folders.
assert_files() {
    assert_equal "$(find "$1" ! -type d -printf '%P\n' | sort)" "$(printf '%s\n' "${@:2}" | sort)"
}
