#!/usr/bin/env bats
# A file of a copy-on-write directory that is mapped before its first write.

load helpers

setup_file() {
    cc -static -O1 -D_GNU_SOURCE -I"$REPOSITORY" -pthread -o "$BATS_FILE_TMPDIR/remap" \
        "$BATS_TEST_DIRNAME"/{remap/remap.c,../abi/support.c,../check.c}
}

@test "earlier mappings see the write, on both platforms" {
    local lower=$BATS_TEST_TMPDIR/lower number flag
    mkdir "$lower"
    for number in {0..63}; do
        printf 'a%.0s' {1..8192} >"$lower/$number"
    done
    for flag in --fast-path=eager --platform=ptrace; do
        run --separate-stderr csbx "$flag" 'do' --cow "$lower" --ro "$BATS_FILE_TMPDIR:/mnt" --env "LOWER=$lower" \
            -- /mnt/remap </dev/null
        [[ $status == 0 && ${lines[-1]} == "4 passed, 0 failed, 0 skipped" ]] || fail "$flag" "$output" "$stderr"
    done
}
