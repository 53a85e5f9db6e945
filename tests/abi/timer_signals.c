/* Which thread takes a timer's signal, what counts as an overrun, and signals that are ignored. */
#include <stdatomic.h>
#include <sys/time.h>

#include "tests/abi/support.h"

#define SAMPLES 20

static _Thread_local bool is_busy;
static atomic_int samples[2], foreign_codes;
static int expected_code;

static void count_sample(int signal, siginfo_t *info, void *context)
{
    samples[is_busy]++;
    foreign_codes += info->si_code != expected_code;
}

static void burn(void)
{
    is_busy = true;
    while (samples[false] + samples[true] < SAMPLES)
        continue;
}

static void check_samples_hit_the_busy_thread(void)
{
    join_thread(start_thread(burn));
    CHECK(samples[true] > 2 * samples[false]);
    CHECK_EQ(foreign_codes, 0);
}

static void count_samples_of(int code)
{
    expected_code = code;
    CHECK_OK(
        sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = count_sample, .sa_flags = SA_SIGINFO}, NULL));
}

TEST(a_profiling_timer_signals_the_thread_that_used_the_time)
{
    count_samples_of(SI_KERNEL);
    CHECK_OK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL));
    check_samples_hit_the_busy_thread();
}

TEST(a_timers_overruns_are_counted_while_its_signal_is_blocked)
{
    timer_t timer;
    const struct timespec period = time_to_timespec(MILLISECOND);
    block_signal(SIGALRM);
    CHECK_OK(timer_create(CLOCK_MONOTONIC, NULL, &timer));
    CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL));
    usleep(50000);
    int overrun = take_signal(SIGALRM).si_overrun;
    CHECK(overrun >= 48);
    CHECK_EQ(timer_getoverrun(timer), overrun);
}

TEST(no_expiry_is_lost_when_the_next_comes_as_its_signal_is_taken)
{
    timer_t timer;
    const int64_t period = 200 * MICROSECOND;
    block_signal(SIGALRM);
    CHECK_OK(timer_create(CLOCK_MONOTONIC, NULL, &timer));
    CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){time_to_timespec(period), time_to_timespec(period)},
                           NULL));
    int64_t start = clock_now(), expiries = 0, due = 0;
    for (int i = 0; i < 100; i++) {
        usleep(2000 + 7 * i);
        due = (clock_now() - start) / period;
        expiries += 1 + take_signal(SIGALRM).si_overrun;
    }
    /* Some may count for the next signal. */
    CHECK(expiries + 1 + take_signal(SIGALRM).si_overrun >= due);
}

static pid_t waiter;

static void send_ignored_signal(void)
{
    linger();
    CHECK_OK(tgkill(getpid(), waiter, SIGUSR1));
    CHECK_OK(tgkill(getpid(), waiter, SIGUSR2));
}

TEST(sigtimedwait_takes_an_ignored_signal_only_if_it_is_blocked)
{
    sigset_t set = signal_set(SIGUSR1);
    sigaddset(&set, SIGUSR2);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    block_signal(SIGUSR2);
    waiter = gettid();
    pthread_t sender = start_thread(send_ignored_signal);
    CHECK_EQ(sigtimedwait(&set, NULL, &(struct timespec){TIMEOUT_SECONDS, 0}), SIGUSR2);
    join_thread(sender);
}
