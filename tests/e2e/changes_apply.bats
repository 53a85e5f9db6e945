#!/usr/bin/env bats
# `csbx changes --apply`: conflicts, what it leaves alone, and what a failure leaves.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'
load changes

# seeded CHECK COUNT: SEEDS multiplies the count, and FIRST_SEED chooses others.
seeded() {
    cp "$BATS_TEST_DIRNAME"/changes/{seeded,operations}.py "$RESULTS"
    run "${AS_CALLER[@]}" env PATH=/usr/bin:/bin python3 -B "$RESULTS/seeded.py" "$DO_CSBX" "$1" \
        $((${FIRST_SEED:-1} + CALLER_ID)) $(($2 * ${SEEDS:-1}))
    assert_output "$3"
}

@test "random operations under --cow and then --apply give the tree that they give natively" {
    for_each_caller seeded equal 12 held
}

@test "--apply loses none of the host's random edits" {
    for_each_caller seeded edits 12 'merged refused'
}

@test "a second --apply completes one that was killed, or found the disk full, at a random call" {
    for_each_caller seeded stopped 4 held
}

conflicts() {
    in_project 'mkdir gone; for name in edited same-size removed chmodded deleted untouched agreed gone/old; do echo 1 >$name; done'
    in_job 'for name in edited same-size removed chmodded agreed both new; do echo job >$name; done; rm -r deleted gone'
    in_project 'for name in edited deleted both untouched gone/later; do echo host >$name; done; echo job >agreed
        touch -r same-size ../time; echo 2 >same-size; touch -r ../time same-size; rm removed; chmod 600 chmodded'
    local before option
    before=$(fingerprint project)
    for option in --all --dry-run; do
        apply_changes "$option"
        assert_conflicts 'project/'{edited,same-size,deleted}': changed on the host' \
            'project/removed: removed on the host' 'project/chmodded: its mode changed on the host' \
            'project/both: made on the host too' 'project/gone/later: the job removed its folder without seeing it'
        assert_contains "$stderr" '7 conflicts, so nothing is changed' --force
        assert_equal "$(fingerprint project)" "$before"
    done
    apply_changes --only new
    assert_output 'applied 1 change to project, and left out 9'
    apply_changes --force
    assert_status 0
    assert_files project edited same-size removed chmodded agreed both new untouched gone/later
    assert_equal "$(cd project && cat edited same-size both untouched gone/later | xargs)" 'job job job host host'
}

@test "each conflict is named and nothing is changed, and --force keeps what the job did not see" {
    for_each_caller conflicts
}

raced() {
    in_project 'echo 1 >file; mkdir ../signals'
    (eventually test -e signals/read && in_project 'echo host >>file' && touch signals/edited) 3>&- &
    in_job 'old=$(cat file); touch /signals/read; until [ -e /signals/edited ]; do sleep 0.05; done
        echo "$old job" >file' --rw signals:/signals
    wait $!
    apply_changes
    assert_conflicts 'project/file: changed on the host while the job ran'
}

@test "an edit on the host between the job's read and its write is a conflict" {
    for_each_caller raced
}

@test "an edit on the host while the drafts are made undoes the apply" {
    call_as root
    in_project 'echo 1 >file; echo 1 >other'
    in_job 'echo job >file; echo job >other'
    strace -o trace -e trace=syncfs -e inject=syncfs:signal=STOP:when=1 \
        "$DO_CSBX" changes "$CHANGES" --apply project >messages 2>&1 3>&- &
    local tracer=$!
    eventually grep -q 'stopped by SIGSTOP' trace
    apply_changes
    assert_refused 'another --apply is at work'
    echo 2 >project/other
    kill -CONT "$(pgrep -P "$tracer")"
    status=0
    wait "$tracer" || status=$?
    stderr=$(<messages)
    assert_conflicts 'project/other: changed on the host just now'
    assert_files project file other
    assert_equal "$(cat project/{file,other} | xargs)" '1 2'
}

unseen() {
    in_project 'mkdir -p data becomes-file; echo x >data/seen; echo secret >data/.env'
    in_job 'mv data moved; rmdir becomes-file; echo x >becomes-file' --deny-path .env
    in_project 'echo later >becomes-file/later'
    apply_changes --force
    assert_status 1
    assert_contains "$stderr" "project/becomes-file: the job left a file here" "--force would not be enough"
    apply_changes --exclude becomes-file --exclude .env
    assert_status 0
    assert_files project data/.env moved/seen becomes-file/later
}

@test "a denied file, and a folder of later files, are never removed" {
    for_each_caller unseen
}

results() {
    in_project :
    run_do --cow project:/work --workdir /work --audit project/log --report project/../project/report \
        --changes project/changes.tar -- sh -ec 'for name in log changes.tar renamed.tar .csbx-apply kept; do echo job >$name; done
        mkdir report; echo job >report/file'
    mv project/{changes,renamed}.tar
    local before
    before=$(cat project/{log,report,renamed.tar} | cksum)
    run_changes project/renamed.tar --apply project --force
    assert_status 0
    assert_contains "$stderr" 'held back project/'{log,report,renamed.tar}
    assert_files project log report renamed.tar kept
    assert_equal "$(cat project/{log,report,renamed.tar} | cksum)" "$before"
}

@test "not even --force replaces the log, the report or the layer" {
    for_each_caller results
}

folders() {
    in_project 'mkdir -p a/sub b ../other ../empty; touch ../other/file; echo 1 >a/file'
    run_do --cow project/a:/one --cow project/b:/two --changes "$CHANGES" -- \
        sh -ec 'echo 2 >/one/file; touch /one/sub/new /two/new /usr/local/tool'
    run_changes "$CHANGES" --apply other
    assert_refused "$WORK/project/a" 'add --from /one'
    run_changes "$CHANGES" --apply other --from /three
    assert_refused 'nothing in /three'
    assert_files other file
    run_changes "$CHANGES" --apply empty --from /one
    assert_files empty file sub/new
    run_changes "$CHANGES" --apply project/a/sub
    assert_files project a/file a/sub/new
    assert_contains "$stderr" "the --cow folder $WORK/project/b has 1 change too"
    apply_changes
    assert_status 0
    assert_files project a/file a/sub/new b/new
    assert_equal "$(<project/a/file)" 2
}

@test "a folder above or in a --cow folder gets its changes, and any other needs --from" {
    for_each_caller folders
}

closed_folders() {
    in_project 'mkdir -p closed/gone; echo 1 >closed/file; echo 1 >closed/gone/file; chmod 555 closed/gone closed .'
    in_job 'echo 2 >closed/file; rm -r closed/gone; mkdir -p new/in; echo 2 >new/in/file; chmod 0 new/in/file new/in new'
    apply_changes
    assert_status 0
    apply_changes
    assert_status 0
    assert_files project closed/file new/in/file
    assert_equal "$(cd project && stat -c %a . closed new new/in new/in/file | xargs)" '555 555 0 0 0'
}

@test "folders that are closed to their owner are applied to, and keep their modes" {
    for_each_caller closed_folders
}

@test "a folder that the user cannot write in is found before anything is changed" {
    call_as user
    in_project 'echo 1 >file'
    mkdir project/roots
    in_job 'echo 2 >file; touch roots/new'
    apply_changes --force
    assert_conflicts 'project/roots: cannot be written in: Permission denied'
    assert_equal "$(<project/file)" 1
}

deep_paths() {
    in_project :
    local descend='import os
for _ in range(int(os.sys.argv[1])): os.makedirs("d" * 200, exist_ok=True); os.chdir("d" * 200)'
    in_job "python3 -c '$descend
open(\"file\", \"w\").write(\"deep\")' 150"
    apply_changes
    assert_output 'applied 151 changes to project'
    assert_equal "$(find project -name file -execdir cat {} \;)" deep

    run_do --cow project:/work --workdir /work --changes "$CHANGES" -- sh -ec "touch kept; python3 -c '$descend' 170"
    apply_changes
    assert_status 1
    assert_contains "$stderr" 'the layer lacks a part of 1 file'
    [[ -e project/kept ]]
}

@test "paths of 30,000 bytes are applied, and what a layer has lost is reported" {
    for_each_caller deep_paths
}

# on_small_disk SIZE SCRIPT: runs it with a tmpfs on `small`. Its $0 is csbx.
on_small_disk() {
    mkdir small
    run --separate-stderr unshare --mount bash -ec "mount -t tmpfs -o size=$1 none small; $2" "$DO_CSBX"
}

@test "on a full disk the old tree stays, with no drafts" {
    call_as root
    in_project 'echo 1 >first'
    in_job 'echo 2 >first; mkdir new; head -c 2M /dev/urandom >new/large'
    on_small_disk 1M "cp -a project small; \$0 changes $CHANGES --from /work --apply small/project || diff -r {,small/}project"
    assert_output
    assert_contains "$stderr" 'nothing is changed in small/project' 'new/large: no space left'
}

@test "moved files that the layer had no room for survive a kill at each rename" {
    call_as root
    in_project 'mkdir data; head -c 33M /dev/urandom >a; head -c 34M /dev/urandom >data/b'
    on_small_disk 8M "\$0 do --cow project:/work --workdir /work --changes small/layer -- \
        sh -ec 'mv a spare; mv data/b a; mv data moved; mv spare moved/b' </dev/null; cp small/layer $CHANGES"
    assert_status 0
    local call inodes
    inodes=$(stat -c %i project/{data/b,a})
    for call in renameat:when={1,2} unlinkat:when={1,2,3,4}; do
        rm -rf copy && cp -al project copy
        run strace -o trace -e "inject=${call/:/:signal=KILL:}" "$DO_CSBX" changes "$CHANGES" --from /work --apply copy
        assert_status 137
        run_changes "$CHANGES" --from /work --apply copy
        assert_status 0
        assert_files copy a moved/b
        assert_equal "$(stat -c %i copy/{a,moved/b})" "$inodes"
    done
    apply_changes --exclude moved
    assert_equal "$(stat -c %i project/a)" "${inodes#*$'\n'}"
}

@test "an edit on the host after a kill is a conflict, and other changes have to wait" {
    call_as root
    in_project 'echo 1 >a; echo 1 >b'
    in_job 'touch other'
    mv "$CHANGES" other.tar
    in_job 'echo 2 >a; echo 2 >b'
    run strace -o trace -e inject=renameat:signal=KILL:when=2 "$DO_CSBX" changes "$CHANGES" --apply project
    assert_status 137
    run_changes other.tar --apply project
    assert_refused 'an apply of other changes to project was interrupted'
    in_project 'echo host >>a; echo host >>b'
    apply_changes
    assert_conflicts 'project/'{a,b}': changed on the host'
    apply_changes --force
    assert_files project a b
}

@test "it syncs before the first rename and before it reports success" {
    call_as root
    in_project 'echo 1 >file'
    in_job 'echo 2 >file'
    strace -o trace -e trace=syncfs,renameat,write "$DO_CSBX" changes "$CHANGES" --apply project
    assert_equal "$(grep -oE '^(syncfs|renameat|write\(1,)' trace | xargs)" 'syncfs renameat syncfs write(1,'
}

@test "root keeps a replaced file's owner, and with --keep-owners takes the job's" {
    call_as root
    in_project 'echo 1 >file; chown 5:6 file; cp -a . ../root'
    in_job 'echo 2 >file; mkdir folder; touch tool; ln -s tool link; chown -h 7:8 folder tool link; chmod 4755 tool'
    apply_changes
    assert_equal "$(cd project && stat -c '%u:%g %a' file folder tool | xargs)" '5:6 644 0:0 755 0:0 755'
    run_changes "$CHANGES" --from /work --apply root --keep-owners
    assert_equal "$(cd root && stat -c '%u:%g %a' file folder tool link | xargs)" '5:6 644 7:8 755 7:8 4755 7:8 777'
    call_as user
    apply_changes --keep-owners
    assert_refused 'only root'
}

@test "a layer of version 1 still lists and applies" {
    call_as root
    in_project 'mkdir -p gone redone; touch gone/file redone/old kept'
    COMMENT="csbx changes 1"$'\n'"$WORK/project"$'\t/work' make_archive 5:work 0:work/.wh.gone 5:work/redone \
        0:work/redone/.wh..wh..opq 0:work/redone/new 1:work/link:work/redone/new 0:elsewhere
    run_changes "$CHANGES"
    assert_contains "$(tr -s ' ' <<<"$output")" 'deleted /work/gone' 'emptied /work/redone' 'file 6755 8 /work/redone/new'
    run_changes "$CHANGES" --diff
    assert_contains "$output" $'diff --git a/gone/file b/gone/file\ndeleted file' '# b/elsewhere is a path from'
    apply_changes
    assert_status 0
    assert_files project kept redone/new link
    [[ project/link -ef project/redone/new && ! -e project/gone ]]
}
