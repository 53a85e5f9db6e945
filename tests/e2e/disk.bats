#!/usr/bin/env bats
# --disk
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'

DISK_LIMIT='.event == "limit" and .rule == "disk"'

make_folders() {
    mkdir shared project
    head -c 3M /dev/zero >project/large
    head -c 8M /dev/zero >shared/earlier
    cp "$BATS_TEST_DIRNAME/disk/mappings.py" project
    give_to_caller .
    FOLDERS=(--rw shared:/shared --cow project:/project)
}

one_budget() {
    make_folders
    run_audited --disk 4M "${FOLDERS[@]}" -- sh -ec '
        for folder in /tmp /dev/shm /project /shared; do head -c 900K /dev/zero >$folder/part; done
        df -k --output=size,avail /usr /shared | sed 1d | xargs'
    assert_output "4096 492 4096 492"
    assert_not_audited "$DISK_LIMIT"

    rm shared/part
    run_audited --disk 4M "${FOLDERS[@]}" -- sh -c '
        for folder in /tmp /dev/shm /usr /project /shared; do
            head -c 2M /dev/zero >/var/tmp/held
            head -c 3M /dev/zero >$folder/part || echo $(($(stat -c %s $folder/part) / 4096))
            rm $folder/part
        done
        echo more >>/project/large || wc -c </project/large
        rm /shared/earlier; df -k --output=avail /tmp | sed 1d | xargs'
    assert_output 512 512 512 512 511 3145728 2048
    assert_contains "$stderr" "No space left on device"
    assert_audited "$DISK_LIMIT"
}

@test "one budget holds for tmpfs, overlays and host folders, and removing a file gives it back" {
    for_each_caller one_budget
}

small_files() {
    make_folders
    run_audited --disk 1M "${FOLDERS[@]}" -- sh -c '
        i=0; while echo text >/tmp/$i; do i=$((i + 1)); done; echo $i; rm /tmp/*
        i=0; while true >/shared/$i; do i=$((i + 1)); done; echo $i; rm /shared/[0-9]*
        exec 3>/shared/open; head -c 512K /dev/zero >&3; rm /shared/open
        df -k --output=avail /tmp | sed 1d | xargs; exec 3>&-; df -k --output=avail /tmp | sed 1d | xargs'
    assert_output 256 256 512 1024
    assert_audited "$DISK_LIMIT"
}

@test "small files, names on the host and removed files that are open all count" {
    for_each_caller small_files
}

mappings() {
    make_folders
    local place
    for place in /tmp /project /shared memfd; do
        run_audited --disk 4M "${FOLDERS[@]}" -- python3 /project/mappings.py "$place"
        assert_output "large mapping ENOSPC" "allocation ENOSPC" "holes ENOSPC" "overwriting works" \
            "small mapping works" "growth ENOSPC" "far write ENOSPC" "room is held True"
        assert_audited "$DISK_LIMIT"
    done
}

@test "mappings, holes and fallocate do not get past the ceiling" {
    for_each_caller mappings
}

@test "a policy's ceiling holds for a bundle's writable root" {
    busybox_bundle sh -c 'head -c 2000000 /dev/zero >/large; wc -c </large'
    configure '.root.readonly = false'
    echo '{"version": 1, "disk": "1M"}' >"$BUNDLE/policy.json"
    run_bundle --policy "$BUNDLE/policy.json"
    assert_output $((255 * 4096))
}
