#!/usr/bin/env bats
# --cow, --changes and `csbx changes`
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'
load changes

make_project() {
    mkdir -p project/{moved/inner,kept,gone/inner,redone,becomes-file}
    local name
    for name in file opened becomes-folder moved/inner/file kept/file gone/inner/file redone/old; do
        echo "$name" >"project/$name"
    done
    ln project/moved/inner/file project/moved/twin
    give_to_caller .
}

# describe FOLDER: all that a layer keeps but owners and times.
describe() {
    (cd "$1" && find . -mindepth 1 \( -type d -printf '%p %y %m\n' -o -printf '%p %y %m %n %s %l\n' \) \
        -type f -exec cksum {} \; | LC_ALL=C sort)
}

EVERY_CHANGE='mv moved elsewhere; rm -r gone redone becomes-*; mkdir redone becomes-folder; echo new >redone/new
    echo text >becomes-file; echo more >>file; ln file link; chmod 640 file; ln -s /etc/passwd symlink; mkfifo fifo
    ln -P symlink second-symlink; : <>opened; seq 100000 >large; truncate -s 1M sparse; long=$(printf %0200d 0); mkdir -p $long/$long
    ln -s $long/$long $long/link; echo text >$long/$long/$(printf "\377"); chmod 555 $long/$long'

round_trip() {
    make_project
    cp -a project expected
    (cd expected && umask 022 && sh -ec "$EVERY_CHANGE")
    local before
    before=$(fingerprint project)
    run_do --cow project:/work --workdir /work --changes "$CHANGES" -- sh -ec "$EVERY_CHANGE; touch /elsewhere"
    assert_output
    [[ $(fingerprint project) == "$before" && $(stat -c %u "$CHANGES") == "$CALLER_ID" ]]
    [[ $(tar -tf "$CHANGES" | grep -c 'opened\|kept') == 0 ]]

    "${AS_CALLER[@]}" cp -a project copy
    run_changes "$CHANGES" --apply project
    assert_output "applied 26 changes to project, and left 1 outside the sandbox's /work"
    diff <(describe expected) <(describe project)
    run_changes "$CHANGES" --from /work --apply copy
    diff <(describe expected) <(describe copy)
    run_changes "$CHANGES" --apply project
    assert_output "applied 0 changes to project, which had 26 already, and left 1 outside the sandbox's /work"
    diff <(describe expected) <(describe project)
}

@test "--cow keeps every kind of change from the host, and --apply makes the same there" {
    for_each_caller round_trip
}

listing() {
    make_project
    echo note >notes
    run_do --cow project:/work --cow notes:/notes --changes "$CHANGES" -- sh -ec '
        echo x >/tmp/scratch; echo x >>/notes; echo x >/usr/local/tool; cd /work
        rm file; rm -r redone; mkdir redone; ln -s "$(printf "\033[2J")" "$(printf "two\nlines")"'
    assert_status 0
    run_changes "$CHANGES"
    assert_listed Changed: 'file 644 7 /notes' Deleted: 'deleted /work/file' 'deleted /work/redone/old' \
        New: 'symlink /work/two\nlines -> \x1b[2J' 'file 644 2 /usr/local/tool'
    [[ $(<notes) == note && ! -e /usr/local/tool ]]

    run_do --changes "$CHANGES" -- true
    run_changes "$CHANGES"
    assert_output
    tar -tf "$CHANGES"
}

@test "the list has what the job changed, as text, and neither /tmp nor the made-up files" {
    for_each_caller listing
}

stopped() {
    run_do --timeout 2s --changes "$CHANGES" -- sh -c 'echo kept >/result; sleep 600'
    assert_status 124
    [[ $(tar -xOf "$CHANGES" result) == kept ]]
    run_do --memory 64M --changes "$CHANGES" -- sh -c 'echo also >/result; exec tail /dev/zero'
    assert_status 137
    [[ $(tar -xOf "$CHANGES" result) == also ]]
}

@test "the changes are written when a ceiling ends the job" {
    for_each_caller stopped
}

refusals() {
    run_do --rw "$RESULTS" --changes "$CHANGES" -- true
    assert_do_refused "which the job can write"
}

@test "a layer that the job could reach is not written" {
    for_each_caller refusals
}

mount_points() {
    make_project
    mkdir other
    run_do --cow project:/work --ro other:/work/new/place --changes "$CHANGES" -- ls /work/new
    assert_output place
    run tar -tf "$CHANGES"
    assert_output
    run_do --ro project:/work --ro other:/work/new -- true
    assert_do_refused /work/new "read-only file system"
    [[ ! -e project/new ]]
}

@test "no mount point is made in a --ro or --cow folder" {
    for_each_caller mount_points
}

others_files() {
    mkdir -p tree/folder
    echo old >tree/folder/file
    run_do --cow tree:/tree --rw "$RESULTS:/out" -- sh -ec 'cd /tree/folder; echo new >>file; chown 5:6 file
        mkdir package; stat -c %u:%g . file; cat file; touch /out/made; chown 5 /out/made'
    assert_output 0:0 5:6 old new
    [[ $(<tree/folder/file) == old && $(stat -c %u "$RESULTS/made") == "$CALLER_ID" ]]
}

@test "root's files can be changed in a --cow folder, whoever runs csbx" {
    for_each_caller others_files
}

@test "a bundle's overlay and a policy's --cow folder give their changes too" {
    busybox_bundle sh -c 'rm /bin/sed; echo new >/work/file; touch /tmp/scratch'
    call_as root
    make_project
    jq -n --arg cow "$WORK/project:/work" --arg changes "$CHANGES" '{version: 1, cow: [$cow], $changes}' >policy.json
    run_bundle --overlay --policy policy.json
    assert_output
    [[ $(tar -tf "$CHANGES" | xargs) == "bin/ bin/.wh.sed work/ work/file" ]]
}

containment() {
    mkdir -p target/folder outside
    echo untouched >outside/file
    ln -s "$WORK/outside" target/absolute
    ln -s ../outside target/relative
    ln -s ../outside/file target/to-file
    ln outside/file target/hard
    give_to_caller .
    make_archive 0:absolute/.wh.file 0:relative/.wh..wh..opq 0:absolute/file 0:relative/file 0:to-file 0:hard \
        "0:$WORK/outside/file" 0:top 5:relative 3:device 5:made 0:folder/early 0:folder/.wh..wh..opq
    touch target/folder/old
    run_changes "$CHANGES" --apply target
    assert_conflicts 'target/absolute: is no folder on the host'
    run_changes "$CHANGES" --apply target --force
    assert_status 0
    assert_contains "$stderr" "held back target/device: a device node" "dropped the set-id bits"
    [[ $(grep -r "" outside) == outside/file:untouched && $(cat target/{top,hard,to-file} | uniq) == archive ]]
    [[ $(ls target/folder) == early && -z $(find target -perm /6000 -type f -o -type c -o -name '.csbx*') ]]

    make_archive "1:stolen:$WORK/outside/absent"
    run_changes "$CHANGES" --apply target
    assert_conflicts "target/stolen: its contents are those of target$WORK/outside/absent, which is no such file here"
    install -m 4755 /dev/null target/set-id
    make_archive 1:second:set-id
    run_changes "$CHANGES" --apply target
    assert_conflicts 'target/second: a hard link to the set-id file target/set-id is not permitted'
    make_archive "2:planted:$WORK/outside" 0:planted/new
    run_changes "$CHANGES" --apply target --force
    assert_refused "/planted/new lies below /planted"
    [[ $(ls outside) == file ]]
}

# bats test_tags=containment
@test "--apply writes nothing outside its folder, and leaves no set-id bit or device" {
    for_each_caller containment
}

@test "a bad archive is refused before anything is changed" {
    call_as root
    mkdir target
    local entry size
    for entry in 0:../escaped 0:a/../../escaped 1:link:../file 0:.wh... 0:.wh.. 1:link; do
        make_archive 0:first "$entry"
        run_changes "$CHANGES" --apply target
        assert_refused "$CHANGES"
    done
    for size in 0 100 1024 1540; do
        make_archive 0:first 0:second
        truncate -s "$size" "$CHANGES"
        run_changes "$CHANGES" --apply target
        assert_refused "not a whole tar archive"
    done
    run_do --changes "$CHANGES" -- touch /file
    head -c 1024 "$CHANGES" >only-comment
    run_changes only-comment --apply target
    assert_refused "its end is missing"
    gzip <"$CHANGES" | head -c -8 >cut.gz
    run_changes cut.gz --apply target
    assert_refused "its end is missing"
    sed 's/file/evil/' "$CHANGES" >edited
    run_changes edited --apply target
    assert_refused "damaged or edited"
    head -c -512 "$CHANGES" >no-footer
    run_changes no-footer --apply target
    assert_refused "cut short or edited"
    run_changes /dev/zero
    assert_refused "not a tar archive"
    sed -i 's/csbx changes 2/csbx changes 9/g' "$CHANGES"
    run_changes "$CHANGES" --apply target
    assert_refused "use a newer csbx"
    run_changes /dev/stdin < <(cat "$CHANGES")
    assert_refused "use a newer csbx"
    [[ -z $(ls -A target) && ! -e escaped ]]
}

@test "compressed changes still say which folder they are for" {
    call_as root
    mkdir project
    run_do --cow project:/work --changes "$CHANGES" -- touch /work/new
    gzip <"$CHANGES" >changes.gz
    run_changes changes.gz --apply project
    assert_output "applied 1 change to project"
    [[ $(ls project) == new ]]
}

@test "old folders and sparse files are read as tar means them, and no file outgrows its size" {
    call_as root
    mkdir target
    make_archive 0:é/ 0:é/sparse:8,8
    run_changes "$CHANGES" --apply target
    assert_status 0
    cmp target/é/sparse <(printf '\0\0\0\0\0\0\0\0archive\n')
    make_archive 0:large:1000000,8
    run_changes "$CHANGES" --apply target
    assert_refused "large has data beyond its size"
    [[ $(ls -A target) == é ]]
}
