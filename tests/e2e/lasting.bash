# For tests of lasting sandboxes; load it after helpers and do. After call_as, each caller has a state folder and
# a store of its own. A file that uses this calls down_all in its teardown.
# shellcheck disable=SC2034 # the tests use these variables

# Sets $LASTING_STATE and $STORE for the present caller.
find_lasting_places() {
    local top=${WORK%/*}
    LASTING_STATE=$top/state STORE=$top/data/csbx
    export XDG_DATA_HOME=$top/data
}

# lasting_csbx ARGUMENT...: any subcommand, as the caller, on its sandboxes. Descriptor 3 is bats's own.
lasting_csbx() {
    find_lasting_places
    caller_csbx --root "$LASTING_STATE" "$@" 3>&-
}

# run_lasting ARGUMENT...: the same, and sets status, output and stderr.
run_lasting() {
    find_lasting_places
    run --separate-stderr lasting_csbx "$@" </dev/null
}

# up NAME [OPTION...]
up() {
    lasting_csbx up "$@" </dev/null
}

# sandbox_has_status NAME STATUS
sandbox_has_status() {
    [[ $(lasting_csbx state "$1" | jq -r .status) == "$2" ]]
}

# Removes the sandboxes of all callers of this test.
down_all() {
    local folder id
    for folder in "$BATS_TEST_TMPDIR"/*/{state,csbx}/*/; do
        [[ -d $folder ]] || continue
        id=$(stat -c %u "$folder")
        setpriv --reuid "$id" --regid "$id" --clear-groups -- \
            "$DO_CSBX" --root "${folder%/*/}" delete --force "$(basename "$folder")" || true
    done
}
