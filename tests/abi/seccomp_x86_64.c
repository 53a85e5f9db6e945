/* A program's own seccomp filters, and strict mode. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "tests/abi/support.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW RETURN(SECCOMP_RET_ALLOW)
#define UNLESS_EQUAL(value, skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip)
#define INSTALL(flags, ...) \
    install(flags, (struct sock_filter[]){__VA_ARGS__}, ARRAY_SIZE(((struct sock_filter[]){__VA_ARGS__})))

static long install(unsigned flags, struct sock_filter *code, size_t count)
{
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){count, code});
}

static long filter_with(unsigned flags, uint32_t number, uint32_t action)
{
    return INSTALL(flags, LOAD(nr), UNLESS_EQUAL(number, 1), RETURN(action), ALLOW);
}

static void filter(uint32_t number, uint32_t action)
{
    CHECK_EQ(filter_with(0, number, action), 0);
}

TEST(a_filter_sees_calls_of_every_kind)
{
    const uint32_t numbers[] = {SYS_getppid, SYS_getuid, SYS_mincore, SYS_swapoff, SYS_ustat, 1000};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        filter(numbers[i], SECCOMP_RET_ERRNO | EXDEV);
        CHECK_ERRNO(syscall(numbers[i], 0, 0, 0), EXDEV);
    }
    CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
    CHECK(strstr(contents("/proc/self/status"), "\nSeccomp:\t2\n"));
}

TEST(a_filter_applies_to_a_call_that_was_made_many_times_before)
{
    for (int i = 0; i < 2000; i++)
        CHECK_OK(access("/", F_OK));
    CHECK_EQ(INSTALL(0, LOAD(args[1]), UNLESS_EQUAL(F_OK, 3), LOAD(nr), UNLESS_EQUAL(SYS_access, 1),
                     RETURN(SECCOMP_RET_ERRNO | EXDEV), ALLOW),
             0);
    for (int i = 0; i < 500; i++)
        CHECK_ERRNO(access("/", F_OK), EXDEV);
    CHECK_OK(access("/", R_OK));
}

TEST(the_strictest_action_wins_and_among_equals_the_latest)
{
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EXDEV);
    filter(SYS_getppid, SECCOMP_RET_LOG);
    filter(SYS_getppid, SECCOMP_RET_TRACE);
    CHECK_ERRNO(syscall(SYS_getppid), EXDEV);
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EDOM);
    CHECK_ERRNO(syscall(SYS_getppid), EDOM);
    filter(SYS_getuid, SECCOMP_RET_TRACE);
    CHECK_ERRNO(syscall(SYS_getuid), ENOSYS);
}

TEST(a_filter_computes)
{
    CHECK_EQ(INSTALL(0, LOAD(nr), UNLESS_EQUAL(SYS_getppid, 9), LOAD(args[0]), BPF_STMT(BPF_ST, 3),
                     BPF_STMT(BPF_LDX | BPF_MEM, 3), BPF_STMT(BPF_ALU | BPF_MUL | BPF_X, 0),
                     BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 1), BPF_STMT(BPF_LDX | BPF_LEN, 0),
                     BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
                     BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0),
                     ALLOW),
             0);
    CHECK_ERRNO(syscall(SYS_getppid, 3), 3 * 3 * 2 + sizeof(struct seccomp_data));
}

TEST(malformed_filters_are_refused)
{
    CHECK_ERRNO(install(0, NULL, 0), EINVAL);
    CHECK_ERRNO(install(0, bad_address, 1), EFAULT);
    CHECK_ERRNO(install(0, (void *)scratch, BPF_MAXINSNS + 1), EINVAL);
    CHECK_ERRNO(INSTALL(1 << 20, ALLOW), EINVAL);
    CHECK_ERRNO(INSTALL(0, LOAD(nr)), EINVAL);
    CHECK_ERRNO(INSTALL(0, UNLESS_EQUAL(0, 1), ALLOW), EINVAL);
    CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2), ALLOW), EINVAL);
    CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(struct seccomp_data)), ALLOW), EINVAL);
    CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0), ALLOW), EINVAL);
    CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0), ALLOW), EINVAL);
    CHECK_ERRNO(INSTALL(0, UNLESS_EQUAL(0, 1), BPF_STMT(BPF_ST, 0), BPF_STMT(BPF_LD | BPF_MEM, 0), ALLOW),
                EINVAL);
}

TEST(a_filter_needs_no_new_privs)
{
    if (!geteuid())
        become(USER);
    struct sock_filter allow = ALLOW;
    struct sock_fprog program = {1, &allow};
    if (!prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L))
        CHECK_ERRNO(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), EACCES);
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

TEST(a_threads_filters_have_at_most_32768_instructions)
{
    static struct sock_filter code[BPF_MAXINSNS];
    for (size_t i = 0; i < ARRAY_SIZE(code); i++)
        code[i] = (struct sock_filter)LOAD(nr);
    code[ARRAY_SIZE(code) - 1] = (struct sock_filter)ALLOW;
    for (int i = 0; i < 7; i++)
        CHECK_EQ(install(0, code, ARRAY_SIZE(code)), 0);
    CHECK_ERRNO(install(0, code, ARRAY_SIZE(code)), ENOMEM);
}

static void *trapped_at;

static void note_trap(int signal, siginfo_t *info, void *context)
{
    last_signal = *info;
    trapped_at = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = 42;
}

TEST(a_trap_describes_the_call_and_its_handler_gives_the_result)
{
    CHECK_OK(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = note_trap, .sa_flags = SA_SIGINFO}, NULL));
    for (int i = 0; i < 2000; i++)
        getuid();
    filter(SYS_getuid, SECCOMP_RET_TRAP | 7);
    CHECK_EQ(getuid(), 42);
    CHECK_EQ(last_signal.si_code, 1);
    CHECK_EQ(last_signal.si_errno, 7);
    CHECK_EQ(last_signal.si_syscall, SYS_getuid);
    CHECK_EQ(last_signal.si_arch, AUDIT_ARCH_X86_64);
    CHECK(last_signal.si_call_addr == trapped_at);
    CHECK((uintptr_t)trapped_at - (uintptr_t)getuid < 64);
    CHECK_EQ(outcome(SPAWN(block_signal(SIGSYS); getuid())), KILLED_BY(SIGSYS));
}

static void make_fatal_call(void)
{
    syscall(SYS_getppid);
    _exit(1);
}

TEST(a_filter_kills_the_thread_or_the_process)
{
    IN_CHILD(filter(SYS_getppid, SECCOMP_RET_KILL_THREAD); join_thread(start_thread(make_fatal_call)));
    CHECK_EQ(outcome(SPAWN(filter(SYS_getppid, SECCOMP_RET_KILL_THREAD); make_fatal_call())),
             KILLED_BY(SIGSYS));
    CHECK_EQ(outcome(SPAWN(filter(SYS_getppid, SECCOMP_RET_KILL_PROCESS);
                           join_thread(start_thread(make_fatal_call)))),
             KILLED_BY(SIGSYS));
}

PROGRAM(is_filtered)
{
    CHECK_ERRNO(syscall(SYS_getppid), EXDEV);
}

TEST(filters_last_through_fork_and_exec_and_see_only_the_programs_calls)
{
    struct pipe gate = make_pipe(0);
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EXDEV);
    const uint32_t never_made[] = {SYS_execveat, SYS_get_thread_area, SYS_pause, SYS_close_range,
                                   SYS_recvmsg};
    for (size_t i = 0; i < ARRAY_SIZE(never_made); i++)
        filter(never_made[i], SECCOMP_RET_KILL_PROCESS);
    pid_t child = SPAWN(await(gate); EXEC(SELF, is_filtered));
    linger();
    CHECK_EQ(*map_file(make_file("file", "text"), 4, PROT_READ, MAP_SHARED), 't');
    post(gate);
    CHECK_EQ(outcome(child), 0);
}

static struct pipe ready, go;

static void expect_filter_later(void)
{
    post(ready);
    await(go);
    CHECK_ERRNO(syscall(SYS_getppid), EXDEV);
    CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L), 1);
}

static void spin_until_filtered(void)
{
    post(ready);
    while (syscall(SYS_getuid) != -1)
        continue;
}

TEST(tsync_reaches_waiting_and_busy_threads)
{
    ready = make_pipe(0), go = make_pipe(0);
    pthread_t waiting = start_thread(expect_filter_later), busy = start_thread(spin_until_filtered);
    await(ready);
    await(ready);
    linger();
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EXDEV);
    CHECK_EQ(filter_with(SECCOMP_FILTER_FLAG_TSYNC, SYS_getuid, SECCOMP_RET_ERRNO | EXDEV), 0);
    post(go);
    join_thread(waiting);
    join_thread(busy);
}

static pid_t diverged;

static void diverge(void)
{
    diverged = gettid();
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EXDEV);
    post(ready);
    idle();
}

TEST(tsync_names_a_thread_with_other_filters)
{
    ready = make_pipe(0);
    start_thread(diverge);
    await(ready);
    CHECK_EQ(INSTALL(SECCOMP_FILTER_FLAG_TSYNC, ALLOW), diverged);
    CHECK_ERRNO(INSTALL(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, ALLOW), ESRCH);
    CHECK_OK(syscall(SYS_getppid));
}

static void write_strictly(int fd, long last_call)
{
    CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    write_text(fd, "x");
    syscall(last_call, 3);
}

TEST(strict_mode_allows_little_more_than_reading_and_writing)
{
    struct pipe output = make_pipe(0);
    if (prctl(PR_GET_SECCOMP)) {
        CHECK_ERRNO(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), EINVAL);
        return;
    }
    CHECK_EQ(outcome(SPAWN(write_strictly(output.writer, SYS_exit))), 3);
    CHECK_EQ(outcome(SPAWN(write_strictly(output.writer, SYS_exit_group))), KILLED_BY(SIGKILL));
    CHECK_STR(read_text(output.reader, 9), "xx");
}
