# For tests of snapshots and images; load it after lasting.

# step SANDBOX SCRIPT
step() {
    lasting_csbx exec "$1" -- sh -ec "$2" </dev/null
}

# assert_silent LINE...: as assert_output, with nothing on standard error.
assert_silent() {
    assert_output "$@"
    [[ -z $stderr ]] || fail "expected silence, got: $stderr"
}

# assert_lasting_refuses PART ARGUMENT...: that command fails, with one line that has PART.
assert_lasting_refuses() {
    run_lasting "${@:2}"
    assert_refused "$1"
}

# assert_snapshots NAME...: the store has these, and nothing without a name. It looks before a command can sweep.
assert_snapshots() {
    find_lasting_places
    assert_equal "$(find "$STORE/unnamed" -mindepth 1 2>/dev/null)" ''
    assert_equal "$(lasting_csbx snapshot list --quiet | sort | xargs)" "$*"
}

# flip FILE OFFSET: changes one bit.
flip() {
    python3 -c 'import sys
with open(sys.argv[1], "r+b") as file:
    data = bytearray(file.read())
    data[int(sys.argv[2])] ^= 1
    file.seek(0)
    file.write(data)' "$@"
}
