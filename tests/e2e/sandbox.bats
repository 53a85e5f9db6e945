#!/usr/bin/env bats
# The idle init, signals from the host, and the table of calls.

load helpers

teardown() {
    stop_bundle
}

@test "the idle init reaps orphans and survives its guests, and the command ends the sandbox as any process would" {
    for flags in "${MODES[@]}"; do
        # shellcheck disable=SC2016,SC2086 # the guest's shell expands it, and the flags are a list
        run --separate-stderr csbx $flags "do" -- sh -c 'orphan=$(sleep 0.05 >/dev/null & echo $!)
            while [ -e /proc/$orphan ]; do sleep 0.02; done
            kill -KILL 1; cut -d" " -f1-3 /proc/1/stat; echo $$; sleep 0 & wait $! || echo lost; sleep 600 & kill -TERM $$' </dev/null
        assert_equal "$status ${lines[*]}" "143 1 (csbx-init) S 2"
    done
}

@test "a signal that the sentry does not see being sent still reaches a blocked guest" {
    debian_bundle python3 -c '
import os, signal
signal.signal(signal.SIGUSR1, lambda *_: os._exit(7))
print("ready", flush=True); os.read(os.pipe()[0], 1)'
    start_bundle
    find_processes
    sleep 0.2
    kill -USR1 "$GUEST"
    wait_for_bundle
    assert_status 7
}

@test "docs/syscalls.md is what the table gives" {
    make --silent -C "$REPOSITORY" BUILD="$(dirname "$CSBX")" "$(dirname "$CSBX")/syscall-docs"
    "$(dirname "$CSBX")/syscall-docs" | diff - "$REPOSITORY/docs/syscalls.md"
}

@test "a call that csbx lacks gives ENOSYS and is named once in the debug log" {
    debian_bundle python3 -c '
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for _ in range(2): print(libc.syscall(136, 0, 0), errno.errorcode[ctypes.get_errno()])'
    run_bundle --debug
    assert_output "-1 ENOSYS" "-1 ENOSYS"
    assert_equal "$(grep -c ustat <<<"$stderr")" 1
}
