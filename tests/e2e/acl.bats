#!/usr/bin/env bats
# POSIX ACLs across the sandbox's edge: host files, layers, snapshots and `cp`. tests/abi/file_acl.c has the rest.
# shellcheck disable=SC2154,SC2016 # `run` sets stderr, and the job's shell expands scripts

load helpers
load 'do'
load changes
load lasting
load snapshots

GRANTING=u::6,u:1234:6,g::0,m::6,o::0
DENYING=u::6,u:1234:0,g::4,m::4,o::4

setup_file() {
    install -D -m 755 -t "$BATS_FILE_TMPDIR/bin" "$BATS_TEST_DIRNAME/acl/acl"
}

setup() {
    PATH=$BATS_FILE_TMPDIR/bin:$PATH
    WITH_TOOL=(--ro "$BATS_FILE_TMPDIR/bin:/tool" --env PATH=/tool:/usr/bin:/bin)
}

teardown() {
    down_all
}

@test "a host file's ACL decides in a bind and below an overlay, and stays when the file is changed there" {
    call_as root
    in_project "echo text | tee granted >denied; chown 1 granted denied; acl granted $GRANTING; acl denied $DENYING"
    for kind in --ro --cow --rw; do
        run_do $kind project:/work --workdir /work --user 1234:1234 -- sh -c 'cat granted; cat denied || echo no'
        assert_output text no
    done
    in_job 'echo more >>granted; chmod g-w granted; acl granted' "${WITH_TOOL[@]}"
    assert_output u::6,u:1234:6,g::0,m::4,o::0
}

@test "an ACL that the host sets meanwhile counts at once" {
    call_as root
    in_project 'echo text >file; chown 1 file; sleep 0.1'
    up dev --ro project:/work --user 1234:1234
    step dev 'cat /work/file /work/file'
    acl project/file $DENYING
    run_lasting exec dev -- cat /work/file
    assert_contains "$stderr" "Permission denied"
}

sets_in_writable_bind() {
    local own=u::6,u:$CALLER_ID:4,g::0,m::4,o::0
    in_project 'touch file program; chmod 4700 program'
    run_do --rw project:/work --workdir /work --user "$CALLER_ID:$CALLER_ID" "${WITH_TOOL[@]}" -- \
        sh -c "acl file $own; acl file; acl -d . $own; acl program $own"
    assert_output "$own" ENOTSUP EPERM
    assert_equal "$(acl project/file) $(acl -d project) $(acl project/program)" "$own ENODATA ENODATA"
}

@test "in --rw a job sets a file's ACL, but no default ACL, and none on a set-id file" {
    for_each_caller sets_in_writable_bind
}

applies_harmlessly() {
    in_project "echo old >shared; acl shared $GRANTING; mkdir team; acl -d team $GRANTING"
    in_job "echo new | tee shared team/new denying >granting; mkdir folder; cp -p shared team/copy
        acl denying $DENYING; acl granting $GRANTING; acl -d folder $GRANTING" "${WITH_TOOL[@]}"
    apply_changes
    assert_status 0
    assert_contains "$stderr" "applied 2 ACLs in part or not at all"
    cd project || return
    assert_equal "$(acl denying)" $DENYING
    assert_equal "$(acl granting)" u::6,u:1234:0,g::0,m::6,o::0
    assert_equal "$(acl -d folder)" ENODATA
    assert_equal "$(cat shared) $(acl shared) $(acl team/new) $(acl team/copy)" "new $GRANTING $GRANTING $GRANTING"
}

@test "--apply keeps ACLs as far as they give nobody on the host more than everybody has" {
    for_each_caller applies_harmlessly
}

@test "--apply --keep-owners keeps ACLs whole" {
    call_as root
    in_project true
    in_job "touch file; mkdir folder; acl file $GRANTING; acl -d folder $GRANTING" "${WITH_TOOL[@]}"
    apply_changes --keep-owners
    assert_status 0
    assert_equal "$(acl project/file) $(acl -d project/folder)" "$GRANTING $GRANTING"
}

survives() {
    up dev "${WITH_TOOL[@]}"
    step dev "cd /tmp; mkdir folder; touch file; acl file $GRANTING; acl -d folder $DENYING; ipcmk -Q"
    lasting_csbx snapshot create dev ready
    step dev "acl /tmp/file $DENYING"
    lasting_csbx rollback dev ready
    run_lasting exec dev -- sh -ec 'cd /tmp; acl file; touch folder/new; acl folder/new; wc -l </proc/sysvipc/msg'
    assert_output $GRANTING $DENYING 1
}

@test "a rollback restores ACLs and empties the IPC tables" {
    for_each_caller survives
}

copies() {
    up dev "${WITH_TOOL[@]}"
    in_project "touch granting denying; acl granting $GRANTING; acl denying $DENYING; acl -d . $GRANTING"
    lasting_csbx cp project dev:/tmp
    run_lasting exec dev -- sh -c 'cd /tmp/project; acl granting; acl denying; acl -d .'
    assert_output $GRANTING $DENYING $GRANTING
    run_lasting cp dev:/tmp/project back
    assert_status 0
    assert_contains "$stderr" "ACLs are left out"
    assert_equal "$(acl back/granting) $(acl back/denying) $(acl -d back)" "u::6,u:1234:0,g::0,m::6,o::0 $DENYING ENODATA"
}

@test "cp brings ACLs in whole, and out as far as they are harmless" {
    for_each_caller copies
}
