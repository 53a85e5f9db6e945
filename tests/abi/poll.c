/* poll and select, and the timeouts and temporary masks that epoll shares with them. */
#include "tests/abi/support.h"

#include <sys/epoll.h>
#include <sys/select.h>

/* Waits for `fd` to be readable. Returns what the call returns. */
typedef int waiter(int fd, int64_t timeout, const sigset_t *mask);

static int wait_by_ppoll(int fd, int64_t timeout, const sigset_t *mask)
{
    struct timespec limit = time_to_timespec(timeout);
    return ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &limit, mask);
}

static fd_set only(int fd)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    return set;
}

static int wait_by_pselect(int fd, int64_t timeout, const sigset_t *mask)
{
    struct timespec limit = time_to_timespec(timeout);
    fd_set readers = only(fd);
    return pselect(fd + 1, &readers, NULL, NULL, &limit, mask);
}

static int epoll_of(int fd)
{
    int epoll = CHECK_OK(epoll_create1(0));
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}));
    return epoll;
}

static int wait_by_epoll_pwait(int fd, int64_t timeout, const sigset_t *mask)
{
    return epoll_pwait(epoll_of(fd), &(struct epoll_event){0}, 1, (int)(timeout / MILLISECOND), mask);
}

static int wait_by_epoll_pwait2(int fd, int64_t timeout, const sigset_t *mask)
{
    struct timespec limit = time_to_timespec(timeout);
    return syscall(SYS_epoll_pwait2, epoll_of(fd), &(struct epoll_event){0}, 1, &limit, mask, 8L);
}

static int wait_by_poll(int fd, int64_t timeout, const sigset_t *no_mask)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(timeout / MILLISECOND));
}

#define WAITERS(...) ((waiter *[]){wait_by_ppoll, wait_by_pselect, __VA_ARGS__, NULL})
#define MASKING_WAITERS WAITERS(wait_by_epoll_pwait, wait_by_epoll_pwait2)
#define ALL_WAITERS WAITERS(wait_by_epoll_pwait, wait_by_epoll_pwait2, wait_by_poll)
#define LONG_TIME (TIMEOUT_SECONDS * SECOND)

TEST(poll_reports_each_entry_by_itself)
{
    struct pipe data = make_pipe(0);
    struct pollfd entries[] = {{data.reader, POLLIN, -1},
                               {data.writer, POLLIN | POLLOUT, -1},
                               {-1, POLLIN, -1},
                               {CLOSED_FD, 0, -1},
                               {data.writer, POLLWRNORM, -1}};
    CHECK_EQ(poll(entries, 5, -1), 3);
    CHECK(entries[0].revents == 0 && entries[1].revents == POLLOUT && entries[2].revents == 0);
    CHECK(entries[3].revents == POLLNVAL && entries[4].revents == POLLWRNORM);
    set_limit(RLIMIT_NOFILE, 4);
    CHECK_ERRNO(poll(entries, 5, 0), EINVAL);
}

TEST(hangups_and_errors_are_reported_unasked)
{
    struct pipe widowed = make_pipe(0), broken = make_pipe(0);
    post(widowed);
    CHECK_OK(close(widowed.writer));
    CHECK_EQ(events_now(widowed.reader, POLLIN), POLLIN | POLLHUP);
    CHECK_EQ(events_now(widowed.reader, 0), POLLHUP);
    fill_pipe(broken.writer);
    CHECK_EQ(events_now(broken.writer, POLLOUT), 0);
    CHECK_OK(close(broken.reader));
    CHECK_EQ(events_now(broken.writer, POLLOUT), POLLERR);
}

TEST(select_keeps_the_ready_bits_and_counts_them)
{
    struct pipe data = make_pipe(0);
    int file = make_file("file", "");
    fd_set readers = only(file), writers = only(file), others = only(file);
    FD_SET(data.reader, &readers);
    FD_SET(data.writer, &writers);
    CHECK_EQ(syscall(SYS_select, FD_SETSIZE, &readers, &writers, &others, NULL), 3);
    CHECK(FD_ISSET(file, &readers) && !FD_ISSET(data.reader, &readers) && !FD_ISSET(file, &others));
    CHECK_OK(close(data.writer));
    CHECK_EQ(wait_by_pselect(data.reader, 0, NULL), 1);
    CHECK_ERRNO(wait_by_pselect(data.writer, 0, NULL), EBADF);
    CHECK_ERRNO(select(-1, NULL, NULL, NULL, NULL), EINVAL);
}

TEST(the_time_left_is_written_back)
{
    struct pipe data = make_pipe(0);
    fd_set readers = only(data.reader);
    struct timeval left = {0, 2000};
    CHECK_EQ(syscall(SYS_select, data.reader + 1, &readers, NULL, NULL, &left), 0);
    CHECK(time_from_timeval(left) == 0 && !FD_ISSET(data.reader, &readers));
    struct timespec precise = {1000, 0};
    post(data);
    CHECK_EQ(syscall(SYS_ppoll, &(struct pollfd){data.reader, POLLIN, 0}, 1L, &precise, NULL, 8L), 1);
    CHECK(precise.tv_sec > 900 && time_from_timespec(precise) <= 1000 * SECOND);
    CHECK_ERRNO(ppoll(NULL, 0, &(struct timespec){0, SECOND}, NULL), EINVAL);
    CHECK_ERRNO(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){-1, 0}), EINVAL);
}

TEST(every_wait_lasts_until_its_timeout_or_an_event)
{
    for (waiter **wait_for = ALL_WAITERS; *wait_for; wait_for++) {
        struct pipe data = make_pipe(0);
        int64_t start = clock_now();
        CHECK_EQ((*wait_for)(data.reader, 5 * MILLISECOND, NULL), 0);
        CHECK(clock_now() - start >= 5 * MILLISECOND);
        pid_t child = SPAWN(linger(), post(data));
        CHECK_EQ((*wait_for)(data.reader, LONG_TIME, NULL), 1);
        CHECK_EQ(outcome(child), 0);
    }
}

TEST(a_handler_ends_every_wait_even_with_sa_restart)
{
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(5 * MILLISECOND);
    for (waiter **wait_for = ALL_WAITERS; *wait_for; wait_for++)
        CHECK_ERRNO((*wait_for)(make_pipe(0).reader, LONG_TIME, NULL), EINTR);
}

TEST(a_temporary_mask_lets_in_a_pending_or_a_later_signal)
{
    int fd = make_pipe(0).reader, count = 0;
    sigset_t none = signal_set(0);
    catch_signal(SIGUSR1, 0);
    block_signal(SIGUSR1);
    for (waiter **wait_for = MASKING_WAITERS; *wait_for; wait_for++) {
        CHECK_OK(raise(SIGUSR1));
        CHECK_ERRNO((*wait_for)(fd, LONG_TIME, &none), EINTR);
        CHECK_EQ(caught[SIGUSR1], ++count);
        pid_t child = SPAWN(linger(), CHECK_OK(kill(getppid(), SIGUSR1)));
        CHECK_ERRNO((*wait_for)(fd, LONG_TIME, &none), EINTR);
        CHECK_EQ(caught[SIGUSR1], ++count);
        CHECK(is_blocked(SIGUSR1));
        CHECK_EQ(outcome(child), 0);
    }
}

TEST(a_ready_descriptor_wins_over_a_signal_that_the_mask_lets_in)
{
    struct pipe data = make_pipe(0);
    sigset_t none = signal_set(0);
    post(data);
    block_signal(SIGUSR1);
    CHECK_OK(raise(SIGUSR1));
    for (waiter **wait_for = MASKING_WAITERS; *wait_for; wait_for++)
        CHECK_EQ((*wait_for)(data.reader, LONG_TIME, &none), 1);
    CHECK(is_pending(SIGUSR1));
}

TEST(a_temporary_mask_holds_a_signal_back)
{
    sigset_t alarms = signal_set(SIGALRM);
    catch_signal(SIGALRM, 0);
    tick_every(5 * MILLISECOND);
    for (waiter **wait_for = MASKING_WAITERS; *wait_for; wait_for++) {
        CHECK_EQ((*wait_for)(make_pipe(0).reader, 15 * MILLISECOND, &alarms), 0);
        CHECK(!is_blocked(SIGALRM));
    }
}

static bool has_exited(pid_t child)
{
    siginfo_t info = {0};
    CHECK_OK(waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT));
    return info.si_pid != 0;
}

/* If a disturbance renewed the timeout the child would never finish. */
static void check_timeout_survives(waiter *wait_for, int first_signal, int second_signal)
{
    pid_t child = SPAWN({
        int64_t start = clock_now();
        CHECK_EQ(wait_for(make_pipe(0).reader, 40 * MILLISECOND, NULL), 0);
        CHECK(clock_now() - start >= 40 * MILLISECOND);
    });
    WAIT_UNTIL(!kill(child, first_signal) && !kill(child, second_signal) && has_exited(child));
    CHECK_EQ(outcome(child), 0);
}

TEST(ignored_signals_neither_end_nor_renew_a_timeout)
{
    signal(SIGUSR1, SIG_IGN);
    for (waiter **wait_for = ALL_WAITERS; *wait_for; wait_for++)
        check_timeout_survives(*wait_for, SIGUSR1, SIGWINCH);
}

/* Linux fails epoll_wait with EINTR here, which no program can want. */
TEST(stopping_and_continuing_neither_ends_nor_renews_a_timeout)
{
    for (waiter **wait_for = WAITERS(wait_by_poll); *wait_for; wait_for++)
        check_timeout_survives(*wait_for, SIGSTOP, SIGCONT);
}
