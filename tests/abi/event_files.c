/* eventfd, timerfd and signalfd. */
#include "tests/abi/support.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

static void arm(int timer, int flags, int64_t first, int64_t interval)
{
    struct itimerspec setting = {time_to_timespec(interval), time_to_timespec(first)};
    CHECK_OK(timerfd_settime(timer, flags, &setting, NULL));
}

/* Also blocks the signal. */
static int make_signalfd(int signal, int flags)
{
    sigset_t set = signal_set(signal);
    block_signal(signal);
    return CHECK_OK(signalfd(-1, &set, flags));
}

static struct signalfd_siginfo read_signal(int fd)
{
    struct signalfd_siginfo info;
    CHECK_EQ(read(fd, &info, sizeof(info)), sizeof(info));
    return info;
}

TEST(an_eventfd_sums_writes_until_read)
{
    int fd = CHECK_OK(eventfd(2, EFD_NONBLOCK));
    CHECK_OK(eventfd_write(fd, 3));
    CHECK_EQ(events_now(fd, POLLIN | POLLOUT), POLLIN | POLLOUT);
    CHECK_ERRNO(read(fd, scratch, 7), EINVAL);
    CHECK_ERRNO(write(fd, scratch, 7), EINVAL);
    CHECK_EQ(read_counter(fd), 5);
    CHECK_ERRNO(read(fd, scratch, 8), EAGAIN);
    CHECK_ERRNO(eventfd(0, 2), EINVAL);
}

TEST(an_eventfd_stops_one_short_of_overflow)
{
    int fd = CHECK_OK(eventfd(0, EFD_NONBLOCK));
    CHECK_ERRNO(eventfd_write(fd, UINT64_MAX), EINVAL);
    CHECK_OK(eventfd_write(fd, UINT64_MAX - 1));
    CHECK_ERRNO(eventfd_write(fd, 1), EAGAIN);
    CHECK_EQ(events_now(fd, POLLIN | POLLOUT), POLLIN);
}

TEST(a_semaphore_eventfd_blocks_and_gives_one_at_a_time)
{
    int fd = CHECK_OK(eventfd(0, EFD_SEMAPHORE));
    pid_t child = SPAWN(linger(), CHECK_OK(eventfd_write(fd, 2)));
    CHECK_EQ(read_counter(fd), 1);
    CHECK_EQ(read_counter(fd), 1);
    CHECK_EQ(events_now(fd, POLLIN), 0);
    CHECK_EQ(outcome(child), 0);
}

TEST(a_timerfd_fires_once_and_not_early)
{
    int timer = CHECK_OK(timerfd_create(CLOCK_MONOTONIC, 0));
    int64_t start = clock_now();
    arm(timer, 0, 10 * MILLISECOND, 0);
    CHECK_EQ(read_counter(timer), 1);
    CHECK(clock_now() - start >= 10 * MILLISECOND);
    CHECK_EQ(events_now(timer, POLLIN), 0);
    CHECK_ERRNO(read(timer, scratch, 7), EINVAL);
    CHECK_ERRNO(write(timer, scratch, 8), EINVAL);
}

TEST(a_timerfd_counts_the_periods_since_an_absolute_time)
{
    int timer = CHECK_OK(timerfd_create(CLOCK_REALTIME, 0));
    arm(timer, TFD_TIMER_ABSTIME, clock_read(CLOCK_REALTIME) - 2500 * SECOND, 1000 * SECOND);
    CHECK_EQ(read_counter(timer), 3);
    struct itimerspec left;
    CHECK_OK(timerfd_gettime(timer, &left));
    CHECK(left.it_interval.tv_sec == 1000 && left.it_value.tv_sec > 400 && left.it_value.tv_sec <= 500);
}

TEST(setting_a_timerfd_discards_unread_expiries)
{
    int timer = CHECK_OK(timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK));
    arm(timer, 0, 1, 0);
    await_events(timer, POLLIN);
    arm(timer, 0, 0, 0);
    CHECK_ERRNO(read(timer, scratch, 8), EAGAIN);
    CHECK_ERRNO(timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = SECOND}, NULL), EINVAL);
    CHECK_ERRNO(timerfd_gettime(make_pipe(0).reader, &(struct itimerspec){0}), EINVAL);
    CHECK_ERRNO(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
}

TEST(a_signalfd_consumes_only_the_signals_of_its_mask)
{
    int fd = make_signalfd(SIGUSR1, SFD_NONBLOCK);
    block_signal(SIGUSR2);
    CHECK_OK(kill(getpid(), SIGUSR2));
    CHECK_ERRNO(read(fd, scratch, 128), EAGAIN);
    CHECK_OK(kill(getpid(), SIGUSR1));
    CHECK_EQ(events_now(fd, POLLIN), POLLIN);
    CHECK_ERRNO(read(fd, scratch, 127), EINVAL);
    struct signalfd_siginfo info = read_signal(fd);
    CHECK(info.ssi_signo == SIGUSR1 && info.ssi_code == SI_USER);
    CHECK(info.ssi_pid == (uint32_t)getpid() && info.ssi_uid == getuid());
    CHECK(!is_pending(SIGUSR1));
    sigset_t other = signal_set(SIGUSR2);
    CHECK_EQ(signalfd(fd, &other, 0), fd);
    CHECK_EQ(read_signal(fd).ssi_signo, SIGUSR2);
}

TEST(one_read_of_a_signalfd_gives_all_queued_signals)
{
    int fd = make_signalfd(SIGRTMIN, 0);
    for (int value = 1; value <= 3; value++)
        CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){value}));
    struct signalfd_siginfo queued[4];
    CHECK_EQ(read(fd, queued, sizeof(queued)), 3 * sizeof(*queued));
    CHECK(queued[0].ssi_int == 1 && queued[2].ssi_int == 3);
}

TEST(a_signalfd_wakes_a_reader_and_a_poller_when_a_child_exits)
{
    int fd = make_signalfd(SIGCHLD, 0);
    for (int polls = 0; polls < 2; polls++) {
        pid_t child = SPAWN(linger(), _exit(7));
        if (polls)
            await_events(fd, POLLIN);
        struct signalfd_siginfo info = read_signal(fd);
        CHECK(info.ssi_pid == (uint32_t)child && info.ssi_code == CLD_EXITED && info.ssi_status == 7);
        CHECK_EQ(outcome(child), 7);
    }
}

TEST(an_inherited_signalfd_reads_the_signals_of_its_reader)
{
    int fd = make_signalfd(SIGUSR1, SFD_NONBLOCK);
    CHECK_OK(kill(getpid(), SIGUSR1));
    IN_CHILD({
        CHECK_EQ(events_now(fd, POLLIN), 0);
        CHECK_OK(raise(SIGUSR1));
        CHECK_EQ(read_signal(fd).ssi_pid, getpid());
    });
    CHECK_EQ(read_signal(fd).ssi_pid, getpid());
}
