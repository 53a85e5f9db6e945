#!/usr/bin/env bats
# `csbx changes --sandbox`: the changes of a sandbox that runs on.
# shellcheck disable=SC2154,SC2016 # `run` sets stderr, and the guest's shell expands scripts

load helpers
load 'do'
load changes
load lasting

teardown() {
    down_all
}

start() {
    up dev --cow project:/work --workdir /work "$@"
}

inside() {
    lasting_csbx exec dev -- sh -ec "$1"
}

live() {
    run_lasting changes --sandbox dev "$@"
}

apply_live() {
    live --apply project "$@"
    assert_equal "$status $stderr" "0 "
}

SHOW='find . -mindepth 1 \( -type f -printf "%p %m " -exec cksum {} \; \) -o -printf "%p %y %m %l\n" | sort'

assert_host_is_like_sandbox() {
    assert_equal "$(in_project "$SHOW")" "$(inside "$SHOW")"
}

shows_and_applies() {
    in_project 'echo one >edited; echo x >removed'
    start
    live
    assert_output
    inside 'echo two >edited; rm removed; echo new >added'
    live
    assert_listed Changed: "file 644 4 /work/edited" Deleted: "deleted /work/removed" New: "file 644 4 /work/added"
    live --diff
    assert_contains "$output" $'-one\n+two'
    lasting_csbx pause dev
    live --json --only added
    assert_equal "$(jq -c '.changes | map(.path)' <<<"$output")" '["/work/added"]'
    live --apply project --dry-run
    assert_files project edited removed
    apply_live
    lasting_csbx resume dev
    assert_host_is_like_sandbox
    live
    assert_output
}

@test "a running or paused sandbox's changes are listed, shown and applied, without --changes" {
    for_each_caller shows_and_applies
}

applies_again() {
    in_project 'mkdir -p src/deep old swap; for f in a b c mode src/x src/deep/y old/z swap/k; do echo $f >$f; done
        ln -s x src/link; head -c 900000 /dev/urandom >src/large'
    start --changes "$CHANGES"
    local round
    for round in 'echo 1 >a; rm b; echo 1 >new; mkdir -p d/e; echo 1 >d/e/f; echo 1 >d/g; chmod 755 mode; mv src lib
            mv c c2; rm -r old swap; mkdir swap; echo 1 >swap/n' \
        'echo 2 >a; echo 2 >b; rm new d/g; echo 2 >>lib/x; chmod 700 d; echo 2 >swap/n; rm lib/deep/y' \
        'echo a >a; rm b; rm -r d; echo file >d; mv lib src; mv c2 c; mkdir old; chmod 644 mode' \
        'rm d; mkdir d; ln a d/hard; rm -r swap src/deep'; do
        echo "$round"
        inside "$round"
        local before
        before=$(inside "$SHOW")
        apply_live
        assert_equal "$(inside "$SHOW")" "$before"
        assert_host_is_like_sandbox
    done
    inside 'echo last >a; rm c'
    before=$(inside "$SHOW")
    lasting_csbx down dev
    apply_changes
    assert_equal "$status $stderr" "0 "
    assert_equal "$(in_project "$SHOW")" "$before"
}

@test "changes are applied again and again, and at last from --changes, with no conflict and no change in the sandbox" {
    for_each_caller applies_again
}

# SEEDS multiplies the count, and FIRST_SEED chooses others.
@test "rounds of random operations, each applied, give the tree that they give natively" {
    call_as user
    find_lasting_places
    cp "$BATS_TEST_DIRNAME"/changes/{seeded_live,operations}.py "$RESULTS"
    run "${AS_CALLER[@]}" env PATH=/usr/bin:/bin python3 -B "$RESULTS/seeded_live.py" "$DO_CSBX" "${FIRST_SEED:-1}" \
        $((3 * ${SEEDS:-1})) 3>&-
    assert_output
}

@test "what the host does to applied files stays, and is a conflict only if the sandbox changes them again" {
    call_as user
    in_project 'mkdir swap; for f in edited reverted deleted back both swap/old; do echo 0 >$f; done'
    start --changes "$CHANGES"
    inside 'for f in edited reverted deleted both made; do echo 1 >$f; done; rm -r back swap; mkdir swap'
    apply_live
    in_project 'for f in edited both made back swap/mine; do echo host >$f; done; echo 0 >reverted; rm deleted'
    inside 'echo 1 >other'
    apply_live
    assert_equal "$(cd project && cat edited reverted back made swap/mine other | xargs)" "host 0 host host host 1"
    [[ ! -e project/deleted ]]

    inside 'echo 2 >both; echo 2 >reverted; rm made'
    live --apply project
    assert_conflicts "project/"{both,made,reverted}": changed on the host"
    lasting_csbx down dev
    apply_changes
    assert_conflicts "project/"{both,made,reverted}": changed on the host"
}

@test "a part can be applied first, and an apply to a copy does not count as one" {
    call_as user
    in_project 'mkdir gone; touch gone/a gone/b; echo 0 >f; cp -a . ../copy'
    start
    inside 'rm -r gone; echo 1 >f; mkdir d; echo 1 >d/x; echo 1 >d/y'
    live --apply copy --from /work
    assert_files copy d/x d/y f
    apply_live --only d/x
    apply_live --exclude gone/b --exclude f
    assert_files project d/x d/y f gone/b
    apply_live
    assert_host_is_like_sandbox
}

@test "changes are right after a rollback, and in a sandbox that starts from a snapshot" {
    call_as user
    in_project 'echo 0 >f; echo 0 >g'
    start
    lasting_csbx snapshot create dev clean
    inside 'echo 1 >f'
    lasting_csbx snapshot create dev one
    up other --from one --cow project:/work
    run_lasting changes --sandbox other
    assert_listed Changed: "file 644 2 /work/f"
    inside 'echo 2 >f; echo 2 >g'
    apply_live
    lasting_csbx rollback dev one
    apply_live
    assert_equal "$(cat project/f project/g | xargs)" "1 2"

    lasting_csbx rollback dev clean
    live
    assert_output
    in_project 'echo host >g'
    inside 'echo 3 >f; sed -i s/host/both/ g'
    apply_live
    assert_equal "$(cat project/f project/g | xargs)" "3 both"
}

@test "the changes are of one instant, also of files that are written through mappings" {
    call_as user
    in_project 'mkdir ../out'
    start
    lasting_csbx exec dev -- python3 -c '
import mmap, os
maps = []
for name in "ab":
    fd = os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
    os.ftruncate(fd, 4 << 20)
    maps.append(memoryview(mmap.mmap(fd, 0)).cast("Q"))
open("ready", "w").close()
for count in range(1, 1 << 27):
    maps[0][0] = maps[1][0] = count' &
    eventually inside 'test -e ready'
    live --apply out --from /work
    local apart=$(($(od -An -tu8 -N8 out/a) - $(od -An -tu8 -N8 out/b)))
    lasting_csbx down dev
    wait || true
    ((apart == 0 || apart == 1)) || fail "the files are $apart writes apart"
}

@test "an export that finds no room fails, applies nothing, and leaves the sandbox running with its changes" {
    call_as root
    in_project true
    start
    inside 'head -c 8M /dev/urandom >large'
    mkdir small
    # shellcheck disable=SC2034 # for caller_csbx
    DO_LAUNCHER=(unshare --mount sh -ec 'mount -t tmpfs -o size=2M tmpfs small; "$@" || status=$?; ls -A small; exit "${status:-0}"' -)
    TMPDIR=$WORK/small live --apply project
    assert_refused "cannot store the sandbox's changes"
    run_lasting down dev --changes small/changes.tar
    assert_refused "--changes: cannot store the sandbox's changes"
    assert_equal "$output$(ls -A project)" ''

    # shellcheck disable=SC2034 # for caller_csbx
    DO_LAUNCHER=()
    inside 'echo later >later'
    apply_live
    assert_host_is_like_sandbox
}

@test "an unknown or stopped sandbox, and a FILE beside --sandbox, are refused" {
    call_as user
    in_project true
    live
    assert_contains "$status $stderr" "1 csbx: " dev
    start
    live some.tar
    assert_contains "$status $stderr" "1 csbx: changes: give either FILE or --sandbox NAME"
    lasting_csbx kill dev KILL
    eventually sandbox_has_status dev stopped
    live
    assert_contains "$status $stderr" "1 csbx: " stopped
}
