#!/usr/bin/env bats
# The source tree's rules

load helpers

# includes FILE HEADER: checks a tree in which only that is included.
includes() {
    rm -rf "$BATS_TEST_TMPDIR/tree"
    echo "#include $2" | install -D /dev/stdin "$BATS_TEST_TMPDIR/tree/$1"
    run "$REPOSITORY/scripts/check-includes" "$BATS_TEST_TMPDIR/tree"
}

@test "lint refuses an include of the sentry from outside, and one against the direction of the folders" {
    includes runtime/cli/do.c '"broker/broker.h"'
    assert_output
    includes sentry/fs/pipe.c '"sentry/vfs/file.h"'
    assert_output
    local pair
    for pair in 'broker/broker.c "sentry/boot/sentry.h"' 'broker/broker.c <sentry/boot/sentry.h>' \
        'broker/broker.c "runtime/cli/cli.h"' 'base/fd.c "base/../oci/config.h"' 'new/file.c "base/fd.h"' \
        'sentry/vfs/file.c "sentry/fs/pipe.h"' 'sentry/boot/main.c "broker/broker.h"'; do
        includes "${pair% *}" "${pair#* }"
        assert_status 1
        assert_contains "$output" "${pair% *}:1: "
    done
}

@test "lint lets only the files in arch/ include one processor's header" {
    includes sentry/arch/machine.h '"sentry/arch/x86_64/machine.h"'
    assert_status 0
    includes sentry/kernel/signals.c '"sentry/arch/x86_64/machine.h"'
    assert_status 1
    assert_contains "$output" "for one processor"
}
