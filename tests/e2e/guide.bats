#!/usr/bin/env bats
# The two guides and the README's first example, run as they are written.

load helpers
load 'do'
load internet
load lasting

setup() {
    internet_start
}

teardown() {
    down_all
    internet_stop
}

# blocks LANGUAGE PAGE
blocks() {
    awk -v opening='```'"$1" '/^```/ { inside = $0 == opening; next } inside' "$REPOSITORY/$2"
}

# follow PAGE: runs its commands as an ordinary user, and checks that it shows what they print.
follow() {
    python3 -B "$BATS_TEST_DIRNAME/guide/make_index.py" "$WEB_ROOT"
    call_as user
    find_lasting_places
    blocks sh "$1" >"$RESULTS/guide.sh"
    # On this host, the index's certificate is one that the system trusts.
    run "${TIME_LIMIT[@]}" "${INSIDE[@]}" sh -ec 'mount --bind "$0" /etc/ssl/certs/ca-certificates.crt; exec "$@"' \
        "$CERTIFICATE" "${AS_CALLER[@]}" env PATH="${DO_CSBX%/*}:/usr/bin:/bin" XDG_RUNTIME_DIR="${WORK%/*}" \
        bash -e "$RESULTS/guide.sh" </dev/null 3>&-
    assert_status 0

    # Each line that the guide shows comes, in that order. "..." stands for anything.
    local line rest=$'\n'$output$'\n'
    while IFS= read -r line; do
        [[ $rest == *$'\n'${line//.../*}$'\n'* ]] || fail "the guide shows: $line" "the output is:" "$output"
        # shellcheck disable=SC2295 # it is a pattern
        rest=$'\n'${rest#*$'\n'${line//.../*}$'\n'}
    done < <(blocks text "$1" | grep -vxF -e '' -e '...')
}

@test "an ordinary user can follow the guide, and sees what it says" {
    follow docs/guide.md
    grep -q 'number == 1' project/count.py
    [[ $output != *not-for-the-model* && $(stat -c %u packages/inflection.py) == "$CALLER_ID" ]]
    assert_unseen collector
}

@test "an ordinary user can follow the guide to lasting sandboxes, and sees what it says" {
    follow docs/sandbox-guide.md
    grep -q 'number == 1' project/count.py
    assert_equal "$(find "${WORK%/*}/csbx" -mindepth 1)" ""
}

# run_readme_lines LINES: sed's address of those in the README's first example.
run_readme_lines() {
    run "${TIME_LIMIT[@]}" "${INSIDE[@]}" "${AS_CALLER[@]}" env PATH="${DO_CSBX%/*}:/usr/bin:/bin" \
        bash -ec "$(blocks sh README.md | sed -n "$1p")" </dev/null
}

@test "the README's example shows a diff and applies it, or names a conflict" {
    call_as user
    echo 'print("job", file=open("main.py", "a"))' >job.py
    echo first >main.py
    give_to_caller .
    run_readme_lines 1,4
    assert_status 0
    assert_contains "$output" $'\n first\n+job'
    assert_equal "$(xargs <main.py)" "first job"

    run_readme_lines 1
    echo host >>main.py
    run_readme_lines 4
    assert_status 1
    assert_contains "$output" "$(blocks text README.md)"
    assert_equal "$(xargs <main.py)" "first job host"
}
