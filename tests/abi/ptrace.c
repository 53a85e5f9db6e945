/* ptrace: attaching, stops, events and waits. ptrace_x86_64.c has what needs registers. */
#include "tests/abi/ptrace.h"

#include <sched.h>

#define EXITED(code) (-W_EXITCODE(code, 0))

static volatile long word = 41;

/* Where Yama is, it would refuse all but an ancestor. */
static pid_t spawn_reader(struct pipe gate)
{
    struct pipe ready = make_pipe(0);
    pid_t child = SPAWN(prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); post(ready); await(gate); _exit(7));
    await(ready);
    return child;
}

TEST(a_tracer_passes_changes_or_discards_a_signal)
{
    pid_t child = TRACED(0, catch_signal(SIGUSR1, 0); catch_signal(SIGUSR2, 0);
                         for (int i = 0; i < 3; i++) raise(SIGUSR1); CHECK_EQ(last_signal.si_pid, getppid());
                         _exit(10 * caught[SIGUSR1] + caught[SIGUSR2]));
    siginfo_t info;
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGUSR1);
    CHECK_OK(TRACE(GETSIGINFO, child, 0, &info));
    CHECK(info.si_signo == SIGUSR1 && info.si_code == SI_TKILL && info.si_pid == child);
    CHECK_EQ(resume(PTRACE_CONT, child, SIGUSR1), SIGUSR1);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGUSR1);
    CHECK_EQ(resume(PTRACE_CONT, child, SIGUSR2), EXITED(11));
    CHECK_ERRNO(waitpid(-1, NULL, WNOHANG), ECHILD);
}

TEST(a_tracer_reads_the_queue_and_sets_the_mask_and_the_siginfo)
{
    pid_t child = TRACED(0, catch_signal(SIGUSR1, 0); block_signal(SIGUSR1); raise(SIGUSR1); raise(SIGUSR2);
                         _exit(last_signal.si_errno));
    uint64_t mask;
    siginfo_t info[2];
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGUSR2);
    CHECK_EQ(TRACE(PEEKSIGINFO, child, &((struct __ptrace_peeksiginfo_args){.nr = 2}), info), 1);
    CHECK_EQ(info->si_signo, SIGUSR1);
    CHECK_OK(TRACE(GETSIGMASK, child, sizeof(mask), &mask));
    CHECK_EQ(mask, 1 << (SIGUSR1 - 1));
    CHECK_OK(TRACE(SETSIGMASK, child, sizeof(mask), &(uint64_t){0}));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGUSR1);
    info->si_errno = 9;
    CHECK_OK(TRACE(SETSIGINFO, child, 0, info));
    CHECK_EQ(resume(PTRACE_CONT, child, SIGUSR1), EXITED(9));
}

TEST(malformed_requests_are_refused)
{
    pid_t child = TRACED(0, idle());
    CHECK_ERRNO(TRACE(ATTACH, MISSING_PID, 0, 0), ESRCH);
    CHECK_ERRNO(TRACE(ATTACH, getpid(), 0, 0), EPERM);
    CHECK_ERRNO(TRACE(ATTACH, child, 0, 0), EPERM);
    CHECK_ERRNO(TRACE(SEIZE, child, 1, 0), EIO);
    CHECK_ERRNO(TRACE(CONT, getppid(), 0, 0), ESRCH);
    CHECK_ERRNO(TRACE(CONT, child, 0, 65), EIO);
    CHECK_ERRNO(trace(0x7777, child, 0, 0), EIO);
    CHECK_ERRNO(TRACE(SETOPTIONS, child, 0, 1 << 12), EINVAL);
    CHECK_ERRNO(TRACE(INTERRUPT, child, 0, 0), EIO);
    CHECK_ERRNO(TRACE(LISTEN, child, 0, 0), EIO);
    CHECK_ERRNO(TRACE(PEEKDATA, child, bad_address, scratch), EIO);
    CHECK_ERRNO(TRACE(POKEDATA, child, bad_address, 0), EIO);
    CHECK_ERRNO(TRACE(PEEKDATA, child, &word, bad_address), EFAULT);
    CHECK_ERRNO(TRACE(GETSIGINFO, child, 0, bad_address), EFAULT);
    CHECK_ERRNO(TRACE(GETSIGMASK, child, 4, scratch), EINVAL);
    CHECK_OK(TRACE(CONT, child, 0, 0));
    CHECK_ERRNO(TRACE(PEEKDATA, child, &word, scratch), ESRCH);
    kill_and_reap(child);
}

static void make_calls_of_each_class(struct pipe gate)
{
    getppid();
    map_file(make_file("file", "text"), 4, PROT_READ, MAP_PRIVATE);
    kill(getpid(), 0);
    read_text(gate.reader, 1);
    syscall(SYS_swapoff, NULL);
    syscall(999);
}

TEST(each_call_stops_once_at_its_entry_and_once_at_its_exit)
{
    struct pipe gate = make_pipe(0);
    pid_t child = TRACED(0, make_calls_of_each_class(gate));
    run_to_call(child, SYS_getppid);
    CHECK_EQ(finish_call(child), getpid());
    run_to_call(child, SYS_mmap);
    CHECK(finish_call(child) > 0);
    const uint64_t next[] = {SYS_getpid, SYS_kill, SYS_read, SYS_swapoff, 999};
    const long results[] = {child, 0, 1, -EPERM, -ENOSYS};
    for (size_t i = 0; i < ARRAY_SIZE(next); i++) {
        CHECK_EQ(resume(PTRACE_SYSCALL, child, 0), CALL_STOP);
        CHECK_EQ(call_info(child).entry.nr, next[i]);
        CHECK_OK(TRACE(SYSCALL, child, 0, 0));
        if (next[i] == SYS_read) {
            linger();
            post(gate);
        }
        CHECK_EQ(next_stop(child), CALL_STOP);
        long result = call_info(child).exit.rval;
        CHECK(result == results[i] || (next[i] == SYS_swapoff && result < 0));
    }
    CHECK_EQ(resume(PTRACE_CONT, child, 0), 0);
}

TEST(an_interrupted_call_is_seen_to_end_and_to_restart)
{
    struct pipe gate = make_pipe(0);
    pid_t child = TRACED(0, read_text(gate.reader, 1));
    run_to_call(child, SYS_read);
    CHECK_OK(TRACE(SYSCALL, child, 0, 0));
    WAIT_UNTIL(status_has(child, "State:\tS"));
    kill(child, SIGWINCH);
    CHECK_EQ(next_stop(child), CALL_STOP);
    CHECK_EQ(call_info(child).exit.rval, -512);
    CHECK_EQ(resume(PTRACE_SYSCALL, child, 0), SIGWINCH);
    CHECK_EQ(resume(PTRACE_SYSCALL, child, SIGWINCH), CALL_STOP);
    CHECK_EQ(call_info(child).entry.nr, SYS_read);
    post(gate);
    CHECK_EQ(finish_call(child), 1);
    kill_and_reap(child);
}

TEST(attaching_stops_a_waiting_process_and_detaching_lets_it_go_on)
{
    struct pipe gate = make_pipe(0);
    pid_t child = spawn_reader(gate);
    char tracer[32];
    snprintf(tracer, sizeof(tracer), "TracerPid:\t%d\n", getpid());
    linger();
    CHECK_OK(TRACE(ATTACH, child, 0, 0));
    CHECK_EQ(next_stop(child), SIGSTOP);
    CHECK(status_has(child, tracer) && status_has(child, "State:\tt (tracing stop)"));
    CHECK_OK(TRACE(DETACH, child, 0, 0));
    CHECK(status_has(child, "TracerPid:\t0\n"));
    post(gate);
    CHECK_EQ(outcome(child), 7);
}

TEST(a_seized_process_is_interrupted_and_listens_through_a_group_stop)
{
    struct pipe gate = make_pipe(0);
    pid_t child = spawn_reader(gate);
    CHECK_OK(TRACE(SEIZE, child, 0, 0));
    for (int i = 0; i < 2; i++) {
        linger();
        CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
        CHECK_OK(TRACE(INTERRUPT, child, 0, 0));
        CHECK_EQ(next_stop(child), EVENT_STOP(STOP));
        CHECK_OK(TRACE(CONT, child, 0, 0));
    }
    kill(child, SIGSTOP);
    CHECK_EQ(next_stop(child), SIGSTOP);
    CHECK_EQ(resume(PTRACE_CONT, child, SIGSTOP), SIGSTOP | PTRACE_EVENT_STOP << 8);
    CHECK_OK(TRACE(LISTEN, child, 0, 0));
    post(gate);
    linger();
    CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
    CHECK_ERRNO(TRACE(CONT, child, 0, 0), ESRCH);
    kill(child, SIGCONT);
    CHECK_EQ(next_stop(child), EVENT_STOP(STOP));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGCONT);
    CHECK_EQ(resume(PTRACE_CONT, child, SIGCONT), EXITED(7));
}

TEST(a_group_stop_has_no_siginfo_and_outlasts_the_tracing)
{
    pid_t child = TRACED(0, _exit(7));
    CHECK_EQ(resume(PTRACE_CONT, child, SIGSTOP), SIGSTOP);
    CHECK_ERRNO(TRACE(GETSIGINFO, child, 0, scratch), EINVAL);
    CHECK_OK(TRACE(DETACH, child, 0, 0));
    WAIT_UNTIL(status_has(child, "State:\tT"));
    CHECK_OK(TRACE(ATTACH, child, 0, 0));
    CHECK_EQ(next_stop(child), SIGSTOP);
    CHECK_OK(TRACE(DETACH, child, 0, 0));
    kill(child, SIGCONT);
    CHECK_EQ(outcome(child), 7);
}

TEST(a_tracer_gets_sigchld_and_waitid_reports_the_stop)
{
    block_signal(SIGCHLD);
    pid_t child = SPAWN(CHECK_OK(TRACE(TRACEME, 0, 0, 0)); raise(SIGUSR1));
    siginfo_t info = take_signal(SIGCHLD);
    CHECK(info.si_code == CLD_TRAPPED && info.si_pid == child && info.si_status == SIGUSR1);
    for (int options = WEXITED | WNOWAIT, i = 0; i < 2; i++, options = WSTOPPED) {
        CHECK_OK(waitid(P_ALL, 0, &info, options));
        CHECK(info.si_code == CLD_TRAPPED && info.si_pid == child && info.si_status == SIGUSR1);
    }
    CHECK_OK(waitid(P_ALL, 0, &info, WEXITED | WNOHANG));
    CHECK_EQ(info.si_pid, 0);
    CHECK_OK(TRACE(CONT, child, 0, SIGUSR1));
    CHECK_OK(waitid(P_PID, (id_t)child, &info, WEXITED));
    CHECK(info.si_code == CLD_KILLED && info.si_status == SIGUSR1);
    CHECK_ERRNO(kill(child, 0), ESRCH);
}

TEST(one_wait_covers_children_and_tracees)
{
    struct pipe gate = make_pipe(0);
    pid_t plain = spawn_reader(gate), traced = TRACED(0, linger(); raise(SIGUSR1); idle());
    int status;
    CHECK_OK(TRACE(CONT, traced, 0, 0));
    CHECK_EQ(wait(&status), traced);
    CHECK_EQ(status, W_STOPCODE(SIGUSR1));
    post(gate);
    CHECK_EQ(wait(&status), plain);
    CHECK_EQ(status, W_EXITCODE(7, 0));
    kill_and_reap(traced);
}

TEST(a_waiting_tracer_learns_of_its_childs_exit_without_sigchld)
{
    block_signal(SIGCHLD);
    for (int ignored = 0; ignored < 2; ignored++) {
        signal(SIGCHLD, ignored ? SIG_IGN : SIG_DFL);
        CHECK_EQ(resume(PTRACE_CONT, TRACED(0, linger(); _exit(7)), 0), EXITED(7));
    }
}

TEST(both_the_tracer_and_the_parent_learn_of_an_exit)
{
    struct pipe gate = make_pipe(0);
    pid_t child = spawn_reader(gate);
    IN_CHILD(CHECK_OK(TRACE(SEIZE, child, 0, 0)); post(gate); CHECK_EQ(next_stop(child), EXITED(7));
             CHECK_ERRNO(wait(NULL), ECHILD));
    CHECK_EQ(outcome(child), 7);
}

TEST(a_tracers_exit_frees_its_tracees_or_kills_them)
{
    for (int options = 0; options <= PTRACE_O_EXITKILL; options += PTRACE_O_EXITKILL) {
        struct pipe gate = make_pipe(0);
        pid_t child = spawn_reader(gate);
        IN_CHILD(CHECK_OK(TRACE(SEIZE, child, 0, options)); CHECK_OK(TRACE(INTERRUPT, child, 0, 0));
                 CHECK_EQ(next_stop(child), EVENT_STOP(STOP)));
        post(gate);
        CHECK_EQ(outcome(child), options ? KILLED_BY(SIGKILL) : 7);
    }
}

static void nothing(void)
{
}

static void make_children(void)
{
    block_signal(SIGCHLD);
    IN_CHILD();
    if (!vfork()) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        _exit(0);
    join_thread(start_thread(nothing));
}

TEST(children_are_traced_from_their_start)
{
    pid_t child =
        TRACED(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACECLONE,
               make_children());
    const int events[] = {EVENT_STOP(FORK), EVENT_STOP(VFORK), EVENT_STOP(CLONE)};
    CHECK_OK(TRACE(CONT, child, 0, 0));
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        CHECK_EQ(next_stop(child), events[i]);
        pid_t made = (pid_t)event_message(child);
        CHECK_EQ(next_stop(made), SIGSTOP);
        CHECK_OK(TRACE(CONT, child, 0, 0));
        CHECK_EQ(resume(PTRACE_CONT, made, 0), 0);
        if (events[i] != EVENT_STOP(VFORK))
            continue;
        CHECK_EQ(next_stop(child), EVENT_STOP(VFORK_DONE));
        CHECK_EQ(event_message(child), made);
        CHECK_OK(TRACE(CONT, child, 0, 0));
    }
    CHECK_EQ(next_stop(child), 0);
}

static void clone_untraced(void)
{
    block_signal(SIGCHLD);
    pid_t child = (pid_t)CHECK_OK(syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0));
    if (!child)
        _exit(status_has(getpid(), "TracerPid:\t0\n") ? 7 : 1);
    _exit(outcome(child));
}

TEST(clone_untraced_escapes_the_tracer)
{
    CHECK_EQ(resume(PTRACE_CONT, TRACED(PTRACE_O_TRACEFORK, clone_untraced()), 0), EXITED(7));
}

PROGRAM(exits_with_the_effective_user)
{
    _exit(geteuid() ? 7 : 0);
}

static void exec_self(void)
{
    EXEC(SELF, exits_with_the_effective_user);
}

TEST(exec_raises_sigtrap_or_stops_for_its_event_before_it_returns)
{
    pid_t child = TRACED(0, exec_self());
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGTRAP);
    kill_and_reap(child);

    child = TRACED(PTRACE_O_TRACEEXEC, exec_self());
    run_to_call(child, SYS_execve);
    CHECK_EQ(resume(PTRACE_SYSCALL, child, 0), EVENT_STOP(EXEC));
    CHECK_EQ(finish_call(child), 0);
    CHECK_EQ(peek(child, (void *)call_info(child).stack_pointer), 1);
    CHECK_EQ(resume(PTRACE_SYSCALL, child, 0), CALL_STOP);
    CHECK_EQ(call_info(child).entry.nr, SYS_brk);
    kill_and_reap(child);
}

TEST(a_thread_that_execs_takes_the_leaders_id)
{
    pid_t child = TRACED(PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE, join_thread(start_thread(exec_self)));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EVENT_STOP(CLONE));
    pid_t thread = (pid_t)event_message(child);
    CHECK_EQ(next_stop(thread), SIGSTOP);
    CHECK_OK(TRACE(CONT, child, 0, 0));
    CHECK_OK(TRACE(CONT, thread, 0, 0));
    CHECK_EQ(next_stop(child), EVENT_STOP(EXEC));
    CHECK_EQ(event_message(child), thread);
    kill_and_reap(child);
    CHECK_ERRNO(waitpid(-1, NULL, __WALL), ECHILD);
}

TEST(an_exit_and_a_fatal_signal_stop_for_their_event)
{
    pid_t child = TRACED(PTRACE_O_TRACEEXIT, word = 42; _exit(7));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EVENT_STOP(EXIT));
    CHECK(event_message(child) == W_EXITCODE(7, 0) && peek(child, &word) == 42);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(7));

    child = TRACED(PTRACE_O_TRACEEXIT, idle());
    CHECK_EQ(resume(PTRACE_CONT, child, SIGTERM), EVENT_STOP(EXIT));
    CHECK_EQ(event_message(child), SIGTERM);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), -SIGTERM);
}

TEST(a_debugger_writes_to_private_memory_that_is_not_writable)
{
    int file = make_file("file", "12345678");
    char *own = map_file(file, 8, PROT_READ, MAP_PRIVATE);
    char *shared = map_file(open_path("file", O_RDONLY), 8, PROT_READ, MAP_SHARED);
    pid_t child = TRACED(0, CHECK_STR(own, "ab"); _exit((int)word));
    int memory = open_memory(child);
    CHECK_OK(TRACE(POKEDATA, child, &word, 42));
    CHECK_OK(TRACE(POKETEXT, child, own, 'a'));
    CHECK_EQ(pwrite(memory, "b", 1, (off_t)own + 1), 1);
    CHECK_ERRNO(TRACE(POKEDATA, child, shared, 0), EIO);
    CHECK_ERRNO(pwrite(memory, "b", 1, (off_t)shared), EIO);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(42));
    CHECK_STR(contents("file"), "12345678");
}

TEST(proc_mem_reaches_protected_memory_of_a_running_process)
{
    struct pipe gate = make_pipe(0), ready = make_pipe(0);
    char *page = map_file(make_file("file", "12"), 2, PROT_READ, MAP_PRIVATE);
    pid_t child = SPAWN(post(ready); await(gate); CHECK_STR(page, "1b"));
    await(ready);
    linger();
    CHECK_EQ(pwrite(open_memory(child), "b", 1, (off_t)page + 1), 1);
    post(gate);
    CHECK_EQ(outcome(child), 0);

    int own = open_memory(getpid());
    for (int i = 0; i < 400; i++) {
        CHECK_EQ(pwrite(own, &(char){(char)i}, 1, (off_t)page), 1);
        CHECK_EQ(*(volatile char *)page, (char)i);
    }
}

TEST(another_users_process_and_one_that_is_not_dumpable_cannot_be_traced)
{
    need_root();
    struct pipe ready = make_pipe(0);
    for (long dumpable = 0; dumpable <= 1; dumpable++) {
        pid_t target = SPAWN(become(USER); CHECK_OK(prctl(PR_SET_DUMPABLE, dumpable));
                             prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); post(ready); idle());
        await(ready);
        IN_CHILD(become(OTHER_USER); CHECK_ERRNO(TRACE(SEIZE, target, 0, 0), EPERM));
        IN_CHILD(become(USER); CHECK_EQ(TRACE(SEIZE, target, 0, 0), dumpable ? 0 : -1));
        kill_and_reap(target);
    }
}

TEST(a_traced_program_gains_nothing_from_set_id_and_hides_an_unreadable_file)
{
    need_root();
    need_executable_directory();
    copy_self("program", 04711);
    CHECK_OK(chmod(".", 0755));
    become(USER);
    CHECK_OK(prctl(PR_SET_DUMPABLE, 1L));
    pid_t child = TRACED(0, EXEC("./program", exits_with_the_effective_user));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGTRAP);
    CHECK_ERRNO(TRACE(PEEKTEXT, child, call_info(child).instruction_pointer, scratch), EIO);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(7));
}
