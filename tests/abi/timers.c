/* Clocks, interval timers, POSIX timers and the limit on processor time. */
#include "tests/abi/support.h"

#include <sys/times.h>

static timer_t make_timer(clockid_t clock, struct sigevent event)
{
    timer_t timer;
    CHECK_OK(timer_create(clock, &event, &timer));
    return timer;
}

static struct sigevent by_signal(int signal)
{
    return (struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal, .sigev_value = {42}};
}

static void start_timer(timer_t timer, int flags, int64_t first, int64_t interval)
{
    struct itimerspec setting = {.it_value = time_to_timespec(first),
                                 .it_interval = time_to_timespec(interval)};
    CHECK_OK(timer_settime(timer, flags, &setting, NULL));
}

static int64_t time_left(timer_t timer)
{
    struct itimerspec setting;
    CHECK_OK(timer_gettime(timer, &setting));
    return time_from_timespec(setting.it_value);
}

static int64_t processor_time(void)
{
    return clock_read(CLOCK_PROCESS_CPUTIME_ID);
}

/* Computes, mostly in user mode, until the signal is caught or the process has used `most` processor time. */
static void compute(int signal, int64_t maximum)
{
    while (!caught[signal] && processor_time() < maximum)
        for (volatile int i = 0; i < 200000; i++)
            continue;
}

TEST(the_clock_calls_agree_with_the_vdso)
{
    struct timespec precise;
    struct timeval coarse;
    int64_t before = clock_now();
    CHECK_OK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &precise));
    CHECK(before <= time_from_timespec(precise) && time_from_timespec(precise) <= clock_now());
    CHECK_OK(syscall(SYS_gettimeofday, &coarse, NULL));
    CHECK(labs(coarse.tv_sec - time(NULL)) < 60 && labs(syscall(SYS_time, NULL) - time(NULL)) < 60);
    CHECK(!syscall(SYS_clock_getres, CLOCK_BOOTTIME, &precise) && precise.tv_sec == 0 && precise.tv_nsec > 0);
    CHECK_ERRNO(clock_gettime(99, &precise), EINVAL);
    precise = time_to_timespec(clock_now() + 2 * MILLISECOND);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &precise, NULL), 0);
    CHECK(clock_now() >= time_from_timespec(precise));
}

TEST(alarm_and_the_real_itimer_are_one_timer)
{
    struct itimerval setting;
    CHECK_EQ(alarm(1000), 0);
    CHECK_OK(getitimer(ITIMER_REAL, &setting));
    CHECK(setting.it_value.tv_sec > 900 && setting.it_value.tv_sec <= 1000);
    block_signal(SIGALRM);
    int64_t start = clock_now();
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 5000}}, &setting));
    CHECK(setting.it_value.tv_sec > 900);
    take_signal(SIGALRM);
    CHECK(clock_now() - start >= 5 * MILLISECOND);
    CHECK_EQ(alarm(0), 0);
    CHECK_ERRNO(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000000}}, NULL), EINVAL);
    CHECK_ERRNO(getitimer(9, &setting), EINVAL);
}

TEST(the_virtual_and_profiling_itimers_count_processor_time)
{
    const int signals[] = {[ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};
    for (int kind = ITIMER_VIRTUAL; kind <= ITIMER_PROF; kind++) {
        catch_signal(signals[kind], 0);
        CHECK_OK(setitimer(kind, &(struct itimerval){.it_value = {0, 30000}}, NULL));
        usleep(50000);
        CHECK_EQ(caught[signals[kind]], 0);
        compute(signals[kind], 10 * SECOND);
        CHECK_EQ(caught[signals[kind]], 1);
    }
}

TEST(a_posix_timer_sends_its_value_once)
{
    block_signal(SIGUSR1);
    timer_t timer = make_timer(CLOCK_MONOTONIC, by_signal(SIGUSR1));
    CHECK_EQ(time_left(timer), 0);
    start_timer(timer, 0, MILLISECOND, 0);
    siginfo_t info = take_signal(SIGUSR1);
    CHECK(info.si_code == SI_TIMER && info.si_int == 42 && info.si_overrun == 0);
    CHECK_EQ(time_left(timer), 0);
    IN_CHILD(CHECK_ERRNO(timer_delete(timer), EINVAL));
    CHECK_OK(timer_delete(timer));
    CHECK_ERRNO(timer_getoverrun(timer), EINVAL);
}

TEST(missed_periods_become_overruns_of_one_signal)
{
    block_signal(SIGRTMIN);
    timer_t timer = make_timer(CLOCK_REALTIME, by_signal(SIGRTMIN));
    start_timer(timer, TIMER_ABSTIME, clock_read(CLOCK_REALTIME) - 3500 * SECOND, 1000 * SECOND);
    CHECK_EQ(take_signal(SIGRTMIN).si_overrun, 3);
    CHECK_EQ(timer_getoverrun(timer), 3);
    CHECK(!is_pending(SIGRTMIN));
}

TEST(timers_that_share_a_standard_signal_are_each_heard)
{
    block_signal(SIGUSR1);
    CHECK_OK(kill(getpid(), SIGUSR1));
    for (int i = 0; i < 2; i++)
        start_timer(make_timer(CLOCK_REALTIME, by_signal(SIGUSR1)), TIMER_ABSTIME,
                    clock_read(CLOCK_REALTIME) - 3500 * SECOND, 1000 * SECOND);
    linger();
    CHECK_EQ(take_signal(SIGUSR1).si_code, SI_USER);
    siginfo_t first = take_signal(SIGUSR1), second = take_signal(SIGUSR1);
    CHECK(first.si_code == SI_TIMER && second.si_code == SI_TIMER && first.si_timerid != second.si_timerid);
    CHECK(first.si_overrun == 3 && second.si_overrun == 3);
    CHECK(!is_pending(SIGUSR1));
}

TEST(a_periodic_timer_interrupts_a_blocked_call_again_and_again)
{
    int fd = make_pipe(0).reader;
    catch_signal(SIGUSR1, 0);
    start_timer(make_timer(CLOCK_BOOTTIME, by_signal(SIGUSR1)), 0, MILLISECOND, 5 * MILLISECOND);
    for (int i = 0; i < 3; i++)
        CHECK_ERRNO(read(fd, scratch, 1), EINTR);
}

static void time_this_thread(void)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid()};
    start_timer(make_timer(CLOCK_THREAD_CPUTIME_ID, event), 0, 5 * MILLISECOND, 0);
    compute(SIGUSR1, 10 * SECOND);
    CHECK_EQ(last_catcher, gettid());
    CHECK(clock_read(CLOCK_THREAD_CPUTIME_ID) >= 5 * MILLISECOND);
}

TEST(a_timer_on_a_threads_clock_signals_that_thread)
{
    catch_signal(SIGUSR1, 0);
    join_thread(start_thread(time_this_thread));
}

TEST(a_timer_on_the_process_clock_waits_for_processor_time)
{
    catch_signal(SIGUSR1, 0);
    int64_t due = processor_time() + 20 * MILLISECOND;
    start_timer(make_timer(CLOCK_PROCESS_CPUTIME_ID, by_signal(SIGUSR1)), TIMER_ABSTIME, due, 0);
    usleep(30000);
    compute(SIGUSR1, 10 * SECOND);
    CHECK(caught[SIGUSR1] == 1 && processor_time() >= due);
}

TEST(a_silent_timer_counts_down_and_bad_ones_are_refused)
{
    timer_t timer = make_timer(CLOCK_MONOTONIC, (struct sigevent){.sigev_notify = SIGEV_NONE});
    start_timer(timer, 0, 1000 * SECOND, 0);
    CHECK(time_left(timer) > 900 * SECOND && time_left(timer) <= 1000 * SECOND);
    CHECK_ERRNO(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = -1}, NULL), EINVAL);
    CHECK_ERRNO(timer_create(99, NULL, &timer), EINVAL);
    CHECK_ERRNO(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = 65}, &timer), EINVAL);
    struct sigevent foreign = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = getppid()};
    CHECK_ERRNO(timer_create(CLOCK_MONOTONIC, &foreign, &timer), EINVAL);
}

TEST(the_time_of_reaped_children_is_accounted)
{
    struct tms before, after;
    struct rusage usage;
    clock_t start = CHECK_OK(times(&before));
    CHECK_OK(wait4(SPAWN(compute(SIGUSR1, 50 * MILLISECOND)), NULL, 0, &usage));
    CHECK(time_from_timeval(usage.ru_utime) + time_from_timeval(usage.ru_stime) >= 40 * MILLISECOND);
    CHECK(times(&after) - start >= 3);
    CHECK(before.tms_cutime == 0 && after.tms_cutime + after.tms_cstime >= 3);
    CHECK(!getrusage(RUSAGE_CHILDREN, &usage) && usage.ru_maxrss > 0);
}

TEST(the_soft_limit_on_processor_time_raises_sigxcpu)
{
    catch_signal(SIGXCPU, 0);
    set_limit(RLIMIT_CPU, 1);
    compute(SIGXCPU, 10 * SECOND);
    CHECK_EQ(caught[SIGXCPU], 1);
}
