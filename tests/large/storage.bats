#!/usr/bin/env bats
# Files many times larger than --memory, and reflinks. This takes 5 GB of disk.
# shellcheck disable=SC2016 # the guest's shell expands these
# shellcheck disable=SC2030,SC2031,SC2034 # the helpers set and use these variables

load ../e2e/helpers
load ../e2e/do

large_write() {
    mkdir project
    run_do --memory 256M --cow project --workdir project -- sh -ec 'head -c 2500M /dev/zero >file; wc -c <file'
    assert_output 2621440000
}

@test "a job with 256M of memory writes 2.5 GB" {
    for_each_caller large_write
}

large_database() {
    mkdir project
    cp "$BATS_TEST_DIRNAME/update_row.py" project
    ln "$BATS_FILE_TMPDIR/db" project/db
    give_to_caller .
    run_do --memory 256M --cow project --workdir project -- python3 update_row.py
    assert_status 0
    echo "# $CALLER: $output" >&3
    assert_contains "$output" "value 2, other process answered throughout: True"
}

@test "it updates a row of a 1.5 GB database while its other process is answered" {
    python3 - "$BATS_FILE_TMPDIR/db" <<'END'
import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    db.execute("create table t(value, padding)")
    db.executemany("insert into t values(1, zeroblob(1000000))", [()] * 1570)
END
    for_each_caller large_database
}

@test "the first write clones a file where the file system can" {
    call_as root
    truncate -s 400M image
    mkfs.xfs -q image
    mkdir disk
    # The job looks at the disk while its copy is there.
    DO_LAUNCHER=(unshare --mount sh -ec 'mount -o loop image disk; mkdir disk/project
        head -c 100M /dev/zero >disk/project/file; sync; exec "$@"' sh)
    run_do --scratch disk --cow disk/project:/project --ro disk:/disk -- sh -ec '
        free() { df -m --output=avail /disk | sed 1d; }
        before=$(free); printf x | dd of=/project/file conv=notrunc status=none
        echo $((before - $(free) < 10)) $(head -c 1 /project/file) $(wc -c </project/file)'
    assert_output "1 x 104857600"
}
