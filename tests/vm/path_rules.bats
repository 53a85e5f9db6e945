#!/usr/bin/env bats
# The rules on paths, on a file system that this machine's kernel has and a host's may lack.

load ../e2e/helpers
load '../e2e/do'

@test "a rule holds in any case on a file system that ignores case" {
    call_as root
    truncate --size 8M "$RESULTS/image"
    busybox mkdosfs "$RESULTS/image"
    mkdir fat
    mount -o loop "$RESULTS/image" fat
    echo secret >fat/secret.key
    echo plain >fat/plain
    run_do --ro fat:/p --deny-path '*.key' -- sh -c 'cat /p/SECRET.KEY; cat /p/PLAIN'
    umount fat
    assert_output plain
    # shellcheck disable=SC2154 # run_do sets it
    assert_contains "$stderr" "Permission denied"
}
