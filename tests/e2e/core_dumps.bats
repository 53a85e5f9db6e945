#!/usr/bin/env bats
# Core files of jobs: what gdb reads from them, and what keeps them from being written.
# shellcheck disable=SC2016,SC2034,SC2154 # for the guest's shell; the helpers set and read variables

load helpers
load 'do'

CRASH='sh -c "kill -SEGV \$\$"'

setup() {
    [[ $(ulimit -Hc) == unlimited ]] || skip "this host does not write core files named core"
}

read_by_gdb() {
    local platform
    cat >crash.c <<'END'
#include <pthread.h>
#include <unistd.h>
int answer, ends[2];
pthread_barrier_t barrier;
void *reader(void *unused) { pthread_barrier_wait(&barrier); read(ends[0], &unused, 1); return 0; }
void *caller(void *unused) { pthread_barrier_wait(&barrier); for (;;) access("/", F_OK); }
void crash(double number) { *(volatile int *)0 = answer; }
int main(void) {
    pthread_t thread;
    pipe(ends);
    pthread_barrier_init(&barrier, 0, 3);
    pthread_create(&thread, 0, reader, 0);
    pthread_create(&thread, 0, caller, 0);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 2000; i++) access("/", F_OK);
    answer = 42;
    crash(1.5);
}
END
    gcc -g -w -pthread -o crash crash.c
    for platform in seccomp ptrace; do
        DO_FLAGS=("--platform=$platform")
        run_do --cow . -- bash -c 'ulimit -c unlimited; ./crash
            gdb -q -nx -batch -ex "thread apply all bt" -ex "p answer" -ex "p \$xmm0.v2_double[0]" \
                -ex "p \$_siginfo.si_signo" -ex "info proc mappings" crash core'
        assert_contains "$stderr" "(core dumped)"
        assert_contains "$output" "crash (number=1.5) at crash.c:7" "in reader (" "in caller (" '$1 = 42' '$2 = 1.5' \
            '$3 = 11' "$WORK/crash" libc.so.6
        [[ $output != *"?? ()"* ]] || fail "$output"
    done
}

@test "gdb reads every thread's stack, the registers and the memory from a core" {
    for_each_caller read_by_gdb
}

@test "a crash leaves no core unless the job asks for one, whatever the caller's limit" {
    call_as user
    ulimit -Sc unlimited
    run_do --rw . -- sh -c "$CRASH; ls"
    assert_output ""
    run_do --rw . -- sh -c "ulimit -c unlimited; $CRASH; ls"
    assert_output core
}

@test "a core obeys read-only mounts, path rules and --disk" {
    call_as user
    run_do --ro . -- sh -c "cd '$WORK'; ulimit -c unlimited; $CRASH; echo \$?; ls"
    assert_output 139
    run_do --rw . --deny-path "$WORK/core" -- sh -c "ulimit -c unlimited; $CRASH; echo \$?"
    assert_output 139
    [[ ! -e core ]]
    run_do --cow . --disk 1M -- sh -c 'ulimit -c unlimited
        /usr/bin/python3 -c "import os; data = os.urandom(8 << 20); os.abort()"; echo $?; du -k core | cut -f 1'
    assert_equal "${lines[0]}" 134
    ((lines[1] > 0 && lines[1] <= 1024)) || fail "$output"
}
