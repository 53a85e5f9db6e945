#!/usr/bin/env bats
# `csbx check`, the man page, the completion and `make install`. tests/install has the slower tests.
# shellcheck disable=SC2153 # helpers sets CSBX

load helpers
load 'do'

teardown() {
    delete_containers
}

commands() {
    "$CSBX" --help | sed -En 's/^  ([a-z]+) .*/\1/p'
}

# Prints the flags that its input describes or lists in a synopsis, and not those of the prose.
help_flags() {
    sed -En 's/^  (-.*)/\1/p; /^Usage:/p' | sed -E 's/  .*//' | flags_in
}

flags_in() {
    { grep -oE -- '--[a-z][a-z-]*' || true; } | sort -u
}

# manual_flags HEADING: the same for one section of the man page.
manual_flags() {
    sed 's/\\-/-/g' "$REPOSITORY/docs/csbx.1" |
        awk -v heading="$1" '/^\.S[HS] / { inside = $0 == heading } inside && (last == ".TP" || last == heading); { last = $0 }' |
        flags_in
}

# complete_words WORD...: what bash offers for the last word.
complete_words() {
    # shellcheck source=contrib/csbx.bash
    source "$REPOSITORY/contrib/csbx.bash"
    COMP_WORDS=("$CSBX" "$@") COMP_CWORD=$#
    _csbx "$CSBX"
    echo "${COMPREPLY[*]}"
}

# assert_completes OFFER WORD...
assert_completes() {
    run complete_words "${@:2}"
    assert_output "$1"
}

passes_check() {
    run --separate-stderr caller_csbx check
    assert_status 0
    assert_contains "$output" "ok       "{kernel,"user namespaces",ptrace,"archive helper",sandbox} "csbx can run"
    [[ $CALLER == root ]] || assert_contains "$output" "limited  id ranges: /etc/subuid" "fix: install newuidmap"
}

@test "check passes here, for root and for an ordinary user" {
    for_each_caller passes_check
}

@test "check names what a host lacks and the remedy, and fails only if csbx cannot run" {
    cc -D_GNU_SOURCE -o "$BATS_TEST_TMPDIR/forbid" "$BATS_TEST_DIRNAME/cli/forbid.c" -lseccomp
    while IFS=: read -r feature name remedy; do
        run --separate-stderr "$BATS_TEST_TMPDIR/forbid" "$feature" "$CSBX" check </dev/null
        assert_status 1
        assert_contains "$output" "missing  $name: " "$remedy" "untried  sandbox"
        assert_contains "$stderr" "cannot run on this host"
    done <<END
ptrace:ptrace:ptrace_scope
user-namespaces:user namespaces:max_user_namespaces
new-kernel:kernel:Linux 5.12
END
    cp "$CSBX" "$BATS_TEST_TMPDIR/alone"
    run --separate-stderr "$BATS_TEST_TMPDIR/alone" --cgroup-manager disabled check
    assert_status 0
    assert_contains "$output" "limited  archive helper" "limited  cgroups" "ok       sandbox" "with limitations"
}

@test "the man page has exactly the commands and flags of --help" {
    diff <(commands) <(sed -n 's/^\.SS //p' "$REPOSITORY/docs/csbx.1")
    diff <("$CSBX" --help | help_flags) <(manual_flags ".SH FLAGS")
    for command in $(commands); do
        echo "$command"
        local section=$command
        [[ $command != up ]] || section='do'
        diff <("$CSBX" "$command" --help | help_flags) <(manual_flags ".SS $section")
    done
}

@test "bash completes commands, flags, their choices and containers" {
    assert_completes "resume rollback rootfs run" r
    assert_completes "resume rollback rootfs run" --log file --strict r
    assert_completes "--strace --strict" --str
    assert_completes "ptrace seccomp" --platform =
    assert_completes eager --fast-path = e
    assert_completes "--allow-exec --allow-http --allow-net" --platform = ptrace 'do' --ro . --allow
    assert_completes "" 'do' --ro ""
    assert_completes "" 'do' -- ls --allow
    busybox_bundle true
    create_container
    assert_completes "$ID" --root "$STATE" exec -u 5 ""
    assert_completes "" --root "$STATE" exec "$ID" ""
}

@test "make install heeds PREFIX and DESTDIR, and make uninstall removes every file" {
    stage="$BATS_TEST_TMPDIR/a stage"
    make=(make --silent -C "$REPOSITORY" --assume-old=all BUILD="$(dirname "$CSBX")" DESTDIR="$stage" PREFIX=/opt/x)
    "${make[@]}" install
    "$stage/opt/x/bin/csbx" rootfs --help >/dev/null
    ls "$stage"/opt/x/share/{man/man1/csbx.1,bash-completion/completions/csbx,doc/csbx/docs/usage.md}
    grep -F '"/opt/x/bin/csbx"' "$stage/etc/containers/containers.conf.d/50-csbx.conf"
    "${make[@]}" uninstall
    run find "$stage" -type f
    assert_output
}

@test "the settings of make test get through sudo" {
    call_as user
    # Like sudo, this one clears the environment.
    install -m 755 <(printf '#!/bin/sh\nexec env -i "$@"\n') sudo
    install -m 755 "$REPOSITORY/scripts/as-root" .
    run --separate-stderr "${AS_CALLER[@]}" env PATH="$WORK:/usr/bin:/bin" CSBX_CACHE='a b' CSBX_FLAGS=--strict \
        TEST_JOBS=3 ./as-root Testing printenv CSBX_CACHE CSBX_FLAGS TEST_JOBS
    assert_output 'a b' --strict 3
}

@test "make test accepts a skip only for a listed reason" {
    run "$REPOSITORY/scripts/unexpected-skips" <(printf '%s\n' "ok 1 runs" "ok 2 listed # skip needs two processors" \
        "ok 3 unlisted # skip csbx failed" "ok 4 bare # skip" "  the loopback has no IPv6" "skip c/listed" \
        "  needs root" "skip c/unlisted")
    assert_output "3 unlisted: csbx failed" "4 bare: " "c/unlisted: needs root"
}
