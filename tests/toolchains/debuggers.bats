#!/usr/bin/env bats
# gdb and lldb in an ordinary user's job, on both platforms. The host has to give the same answers.
# shellcheck disable=SC2016 # the debugger or the job's shell expands these
# shellcheck disable=SC2034 # the helpers read DO_FLAGS
# shellcheck disable=SC2154 # bats sets stderr

load ../e2e/helpers
load ../e2e/do

setup() {
    call_as user
    cc -g -pthread -o subject "$BATS_TEST_DIRNAME/debuggers/subject.c"
}

# assert_found PATTERN EXPECTED: the parts of the output that match, joined by commas.
assert_found() {
    [[ $status == 0 && $(grep -oE "$1" <<<"$output" | paste -sd,) == "$2" && $output$stderr != *andomization* ]] ||
        fail "expected: $2" "status $status" "$output" "$stderr"
}

# assert_session PATTERN EXPECTED COMMAND...
assert_session() {
    local platform
    echo "on the host"
    run --separate-stderr "${TIME_LIMIT[@]}" "${AS_CALLER[@]}" env -i PATH=/usr/bin:/bin HOME="$WORK" "${@:3}" </dev/null
    assert_found "$1" "$2"
    for platform in seccomp ptrace; do
        echo "on the $platform platform"
        DO_FLAGS=("--platform=$platform")
        run_do --ro . -- "${@:3}"
        assert_found "$1" "$2"
    done
}

# assert_gdb PATTERN EXPECTED GDB-COMMAND...
assert_gdb() {
    local commands=("${@:3}")
    assert_session "$1" "$2" gdb -q -batch "${commands[@]/#/--eval-command=}" ./subject
}

@test "gdb stops at a breakpoint, steps, calls a function and changes a variable" {
    assert_gdb '^\$.*|exited normally' '$1 = 20,$2 = 25,$3 = 122,exited normally' \
        'tbreak add' run next 'print total' 'print add(5)' 'set var total = 100' 'tbreak add' continue next \
        'print total' continue
}

@test "gdb watches a variable, with the processor's help and by single steps" {
    assert_gdb '^(Hardware w|W)atchpoint 2|New value.*' \
        'Hardware watchpoint 2,Hardware watchpoint 2,New value = 20,Hardware watchpoint 2,New value = 42' \
        start 'watch total' continue continue
    assert_gdb '^(Hardware w|W)atchpoint 2|New value.*' 'Watchpoint 2,Watchpoint 2,New value = 20' \
        'set can-use-hw-watchpoints 0' 'tbreak add' run 'watch total' continue
}

@test "gdb sees each thread, and each reaches the breakpoint" {
    assert_gdb '^\$.*|hit Breakpoint|exited normally' 'hit Breakpoint,$1 = 4,hit Breakpoint,hit Breakpoint,exited normally' \
        'break add' 'run threads' 'print $_inferior_thread_count' continue continue continue
}

@test "gdb follows a fork into the child and through its exec, or stays with the parent" {
    assert_gdb 'add \(amount=7\)|executing new program|exited with code 03' \
        'add (amount=7),executing new program,exited with code 03' \
        'set follow-fork-mode child' 'break add' 'run fork' delete continue
    assert_gdb 'Detaching after fork|amount=|exited normally' 'Detaching after fork,exited normally' 'break add' 'run fork'
}

@test "gdb attaches to a busy process, finds it in its own code, and lets it go" {
    assert_session 'in \?\?|main \(count=2|^= .*' 'main (count=2,= released' sh -c './subject busy | {
        read -r pid
        gdb -q -batch -p "$pid" -ex "stepi 30" -ex backtrace -ex "set var stay = 0" -ex detach </dev/null
        cat; }'
}

@test "lldb stops at a breakpoint, evaluates a call and watches a variable" {
    assert_session ' = (20|5)$|new value: 47|exited with status = 0' ' = 20, = 5,new value: 47,exited with status = 0' \
        lldb --batch -o 'tbreak add' -o run -o 'p amount' -o 'p add(5)' -o 'watchpoint set variable total' \
        -o continue -o continue -o 'watchpoint delete 1' -o continue ./subject
}

@test "lldb follows threads to their end" {
    assert_session 'hit count = [0-9]+|exited with status = 0' 'exited with status = 0,hit count = 3' lldb --batch \
        -o 'breakpoint set --name add --auto-continue true' -o 'run threads' -o 'breakpoint list --brief' ./subject
}
