/* Sending signals, and what they do to blocked calls. */
#include "tests/abi/support.h"

static struct pipe data, ready;

static void read_one_byte(void)
{
    CHECK_STR(read_text(data.reader, 1), "!");
}

TEST(kill_checks_its_arguments_and_delivers_to_the_caller_before_returning)
{
    catch_signal(SIGUSR1, 0);
    CHECK_OK(kill(getpid(), SIGUSR1));
    CHECK(caught[SIGUSR1] == 1 && last_signal.si_code == SI_USER);
    CHECK_OK(tgkill(getpid(), gettid(), SIGUSR1));
    CHECK(caught[SIGUSR1] == 2 && last_signal.si_code == SI_TKILL && last_signal.si_pid == getpid());
    CHECK_OK(syscall(SYS_tkill, gettid(), SIGUSR1));
    CHECK_EQ(caught[SIGUSR1], 3);
    CHECK_ERRNO(kill(getpid(), 65), EINVAL);
    CHECK_ERRNO(kill(MISSING_PID, 0), ESRCH);
    CHECK_ERRNO(kill(-MISSING_PID, 0), ESRCH);
    CHECK_ERRNO(tgkill(getppid(), gettid(), 0), ESRCH);
    CHECK_ERRNO(tgkill(getpid(), 0, 0), EINVAL);
    CHECK_ERRNO(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
}

TEST(a_signal_names_the_pid_and_real_uid_of_its_sender)
{
    need_root();
    catch_signal(SIGUSR1, 0);
    block_signal(SIGUSR2);
    pid_t child = SPAWN({
        CHECK_OK(setresuid(USER, 0, 0));
        CHECK_OK(kill(getppid(), SIGUSR1));
        CHECK_OK(kill(getppid(), SIGUSR2));
    });
    CHECK_EQ(outcome(child), 0);
    WAIT_UNTIL(caught[SIGUSR1]);
    CHECK(last_signal.si_pid == child && last_signal.si_uid == USER);
    siginfo_t info = take_signal(SIGUSR2);
    CHECK(info.si_pid == child && info.si_uid == USER && info.si_code == SI_USER);
}

TEST(real_time_signals_queue_in_order_and_others_merge)
{
    catch_signal(SIGUSR1, 0);
    block_signal(SIGUSR1);
    block_signal(SIGRTMIN);
    for (int value = 0; value < 5; value++) {
        CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){value}));
        CHECK_OK(kill(getpid(), SIGUSR1));
    }
    for (int value = 0; value < 5; value++) {
        siginfo_t info = take_signal(SIGRTMIN);
        CHECK(info.si_int == value && info.si_code == SI_QUEUE && info.si_pid == getpid());
    }
    unblock_signal(SIGUSR1);
    CHECK_EQ(caught[SIGUSR1], 1);
}

TEST(a_queued_signal_cannot_pose_as_the_kernels)
{
    pid_t child = SPAWN(idle());
    CHECK_ERRNO(syscall(SYS_rt_sigqueueinfo, child, SIGUSR1, &(siginfo_t){.si_code = SI_USER}), EPERM);
    kill_and_reap(child);
}

TEST(another_user_may_send_only_sigcont_within_the_session)
{
    need_root();
    pid_t target = SPAWN(idle());
    IN_CHILD({
        become(USER);
        CHECK_ERRNO(kill(target, 0), EPERM);
        CHECK_ERRNO(tgkill(target, target, SIGTERM), EPERM);
        CHECK_ERRNO(sigqueue(target, SIGTERM, (union sigval){0}), EPERM);
        CHECK_ERRNO(syscall(SYS_pidfd_send_signal, syscall(SYS_pidfd_open, target, 0), SIGTERM, NULL, 0),
                    EPERM);
        CHECK_OK(kill(target, SIGCONT));
        CHECK_OK(setsid());
        CHECK_ERRNO(kill(target, SIGCONT), EPERM);
    });
    kill_and_reap(target);
}

TEST(a_group_signal_skips_the_members_that_it_may_not_reach)
{
    need_root();
    ready = make_pipe(0);
    pid_t privileged = SPAWN(idle()), plain = SPAWN(become(USER), post(ready), idle());
    CHECK_OK(setpgid(privileged, privileged));
    await(ready);
    IN_CHILD(become(USER), CHECK_ERRNO(kill(-privileged, SIGTERM), EPERM));
    CHECK_OK(setpgid(plain, privileged));
    IN_CHILD(become(USER), CHECK_OK(kill(-privileged, SIGTERM)));
    CHECK_EQ(outcome(plain), KILLED_BY(SIGTERM));
    kill_and_reap(privileged);
}

TEST(a_signal_to_the_own_group_reaches_the_sender_and_blocked_members)
{
    data = make_pipe(0);
    pid_t member = SPAWN(read_one_byte()), outsider = SPAWN(idle());
    CHECK_OK(setpgid(outsider, outsider));
    catch_signal(SIGTERM, 0);
    linger();
    CHECK_OK(kill(0, SIGTERM));
    CHECK(caught[SIGTERM] == 1 && last_signal.si_pid == getpid());
    CHECK_EQ(outcome(member), KILLED_BY(SIGTERM));
    kill_and_reap(outsider);
}

TEST(a_handler_without_sa_restart_interrupts_blocked_calls)
{
    data = make_pipe(0);
    pid_t child = SPAWN(idle());
    catch_signal(SIGALRM, 0);
    tick_every(5 * MILLISECOND);
    CHECK_ERRNO(read(data.reader, scratch, 1), EINTR);
    fill_pipe(data.writer);
    CHECK_ERRNO(write(data.writer, "x", 1), EINTR);
    CHECK_ERRNO(wait(NULL), EINTR);
    CHECK_ERRNO(pause(), EINTR);
    struct timespec left;
    CHECK_ERRNO(nanosleep(&(struct timespec){1000, 0}, &left), EINTR);
    CHECK(left.tv_sec > 900);
    kill_and_reap(child);
}

static int *handled;

static void count_in_shared_memory(int signal)
{
    ++*handled;
}

TEST(sa_restart_runs_the_handler_and_resumes_the_call)
{
    data = make_pipe(0);
    handled = shared_memory(sizeof(*handled));
    pid_t child = SPAWN(WAIT_UNTIL(*handled >= 3); post(data); WAIT_UNTIL(*handled >= 6));
    signal(SIGALRM, count_in_shared_memory);
    tick_every(5 * MILLISECOND);
    read_one_byte();
    int status;
    CHECK(wait(&status) == child && status == 0);
}

TEST(an_interrupted_write_returns_what_it_wrote)
{
    for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
        data = make_pipe(0);
        catch_signal(SIGUSR1, flags);
        pid_t child = SPAWN(await_events(data.reader, POLLIN), CHECK_OK(kill(getppid(), SIGUSR1)));
        long written = write(data.writer, scratch, MIB);
        CHECK(written > 0 && written == bytes_waiting(data.reader));
        CHECK_EQ(outcome(child), 0);
    }
}

TEST(a_blocked_write_goes_on_across_ignored_and_masked_signals)
{
    data = make_pipe(0);
    block_signal(SIGUSR1);
    pid_t child = SPAWN(CHECK_EQ(write(data.writer, scratch, 256 * KIB), 256 * KIB));
    CHECK_OK(close(data.writer));
    long total = 0;
    for (long count; (count = CHECK_OK(read(data.reader, scratch, 16 * KIB))); total += count)
        CHECK(!kill(child, SIGWINCH) && !kill(child, SIGUSR1));
    CHECK_EQ(total, 256 * KIB);
    CHECK_EQ(outcome(child), 0);
}

static void write_from_handler(int signal)
{
    if (write(data.writer, "!", 1) != 1)
        _exit(1);
}

TEST(a_handler_can_make_the_call_that_ends_the_wait)
{
    data = make_pipe(0);
    signal(SIGUSR1, write_from_handler);
    pid_t child = SPAWN(linger(), CHECK_OK(kill(getppid(), SIGUSR1)));
    read_one_byte();
    CHECK_EQ(outcome(child), 0);
}

/* A thread that is still setting its mask could take a signal meant for another. */
static void announce_and_read(void)
{
    post(ready);
    read_one_byte();
}

/* Signals the process while its main thread and another are both in restartable reads. */
static pid_t thread_that_catches(bool main_thread_blocks_it)
{
    struct pipe sent = make_pipe(0);
    data = make_pipe(0);
    ready = make_pipe(0);
    catch_signal(SIGUSR1, SA_RESTART);
    pthread_t other = start_thread(announce_and_read);
    await(ready);
    if (main_thread_blocks_it)
        block_signal(SIGUSR1);
    /* The C library may block all signals while it forks. */
    pid_t child = SPAWN(await(ready), linger(), CHECK_OK(kill(getppid(), SIGUSR1)), post(sent));
    post(ready);
    CHECK_STR(read_text(sent.reader, 1), "!");
    WAIT_UNTIL(caught[SIGUSR1]);
    post(data);
    join_thread(other);
    CHECK_EQ(outcome(child), 0);
    return last_catcher;
}

TEST(a_process_signal_prefers_the_main_thread)
{
    CHECK_EQ(thread_that_catches(false), getpid());
}

TEST(a_process_signal_finds_the_thread_that_does_not_block_it)
{
    CHECK(thread_that_catches(true) != getpid());
}

static void be_interrupted(void)
{
    CHECK_ERRNO(read(data.reader, scratch, 1), EINTR);
    CHECK_EQ(last_catcher, gettid());
}

TEST(a_thread_signal_interrupts_only_its_thread)
{
    data = make_pipe(0);
    catch_signal(SIGUSR1, 0);
    pthread_t bystander = start_thread(read_one_byte), target = start_thread(be_interrupted);
    WAIT_UNTIL((pthread_kill(target, SIGUSR1), pthread_tryjoin_np(target, NULL) == 0));
    post(data);
    join_thread(bystander);
}

TEST(a_blocked_thread_can_be_cancelled)
{
    data = make_pipe(0);
    pthread_t thread = start_thread(read_one_byte);
    void *result;
    linger();
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
}

TEST(a_stopped_process_reads_nothing_and_resumes_its_blocked_threads)
{
    data = make_pipe(0);
    pid_t child = SPAWN({
        pthread_t first = start_thread(read_one_byte), second = start_thread(read_one_byte);
        read_one_byte();
        join_thread(first);
        join_thread(second);
    });
    linger();
    stop_child(child);
    write_text(data.writer, "!!!");
    linger();
    CHECK_EQ(bytes_waiting(data.reader), 3);
    CHECK_OK(kill(child, SIGCONT));
    CHECK_EQ(outcome(child), 0);
}

TEST(a_stopped_process_dies_only_of_sigkill_until_continued)
{
    data = make_pipe(0);
    pid_t first = SPAWN(read_one_byte()), second = SPAWN(read_one_byte());
    stop_child(first);
    stop_child(second);
    CHECK_OK(kill(first, SIGTERM));
    kill_and_reap(second);
    CHECK_EQ(waitpid(first, NULL, WNOHANG), 0);
    CHECK_OK(kill(first, SIGCONT));
    CHECK_EQ(outcome(first), KILLED_BY(SIGTERM));
}

TEST(sigtimedwait_is_undisturbed_by_ignored_signals)
{
    signal(SIGUSR2, SIG_IGN);
    block_signal(SIGUSR1);
    sigset_t wanted = signal_set(SIGUSR1);
    CHECK_ERRNO(sigtimedwait(&wanted, NULL, &(struct timespec){0, MILLISECOND}), EAGAIN);
    pid_t child = SPAWN({
        linger();
        CHECK(!kill(getppid(), SIGUSR2) && !kill(getppid(), SIGWINCH));
        linger();
        CHECK_OK(kill(getppid(), SIGUSR1));
    });
    CHECK_EQ(take_signal(SIGUSR1).si_pid, child);
    CHECK_EQ(outcome(child), 0);
}

TEST(sigtimedwait_is_undisturbed_by_the_exit_of_a_child)
{
    block_signal(SIGUSR1);
    sigset_t wanted = signal_set(SIGUSR1);
    pid_t child = SPAWN(linger());
    CHECK_ERRNO(sigtimedwait(&wanted, NULL, &(struct timespec){0, 60 * MILLISECOND}), EAGAIN);
    CHECK_EQ(outcome(child), 0);
}

static void report_fault(int signal, siginfo_t *info, void *context)
{
    stack_t stack;
    CHECK(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_ONSTACK);
    CHECK(info->si_addr == bad_address && info->si_code == SEGV_MAPERR);
    _exit(3);
}

TEST(a_fault_is_handled_on_the_alternate_stack)
{
    struct sigaction action = {.sa_sigaction = report_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK_OK(sigaction(SIGSEGV, &action, NULL));
    CHECK_OK(sigaltstack(&(stack_t){scratch, 0, sizeof(scratch)}, NULL));
    CHECK_EQ(outcome(SPAWN(*(volatile char *)bad_address = 1)), 3);
}

TEST(the_signals_of_tracing_and_filtering_are_ordinary)
{
    for (const int *number = (int[]){SIGTRAP, SIGSYS, SIGCONT, SIGRTMAX, 0}; *number; number++) {
        catch_signal(*number, 0);
        CHECK_OK(raise(*number));
        CHECK_EQ(caught[*number], 1);
    }
}
