#!/usr/bin/env bats
# The source tree's rules, and what the docs say of the tree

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

@test "docs/security.md gives the folders that are linked into csbx, and the lines of each within 5%" {
    local linked stated folder lines figure
    linked=$("$REPOSITORY/scripts/count-trusted" "$(dirname "$CSBX")")
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    stated=$(sed -nE '/^## The trusted code/,/^## /{s/,//g; s/^\| `([a-z-]+)\/` \| ([0-9]+) \|.*/\1 \2/p}' \
        "$REPOSITORY/docs/security.md" | LC_ALL=C sort)
    assert_contains "$linked" "broker "
    assert_equal "$(cut -d ' ' -f 1 <<<"$stated")" "$(cut -d ' ' -f 1 <<<"$linked")"
    while read -r folder lines _ figure; do
        ((figure * 100 >= lines * 95 && figure * 100 <= lines * 105)) ||
            fail "$folder has $lines lines, and docs/security.md says $figure"
    done < <(paste <(echo "$linked") <(echo "$stated"))
}

@test "every source path, function and relative link in the docs exists" {
    run python3 "$BATS_TEST_DIRNAME/layout/check_docs.py" "$REPOSITORY"
    assert_output
}

@test "the check of the docs finds a stale path, function, page and heading" {
    cd "$BATS_TEST_TMPDIR"
    echo 'int here(void)' | install -D /dev/stdin base/fd.c
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    printf '%s\n' '# A `--title`' '`here()` in `base/fd.c`, [a](#a---title), [b](base/fd.c), [c](https://example.org/x)' \
        '`base/gone.c`, `gone()` in `base/fd.c`, [d](gone.md), [e](README.md#gone)' >README.md
    run python3 "$BATS_TEST_DIRNAME/layout/check_docs.py" .
    assert_output "README.md: no path base/gone.c" "README.md: no function gone in base/fd.c" \
        "README.md: no page gone.md" "README.md: no heading README.md#gone"
}
