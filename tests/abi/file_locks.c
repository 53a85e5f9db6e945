/* flock, POSIX record locks and open file description locks. */
#include "tests/abi/support.h"

#include <sys/file.h>

static int lock(int fd, int command, short type, off_t start, off_t length)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

/* The lock on a byte, as the fresh description `fd` sees it. */
static struct flock lock_at(int fd, off_t offset)
{
    struct flock found = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};
    CHECK_OK(fcntl(fd, F_OFD_GETLK, &found));
    return found;
}

static int open_again(void)
{
    return open_path("file", O_CREAT | O_RDWR);
}

TEST(flock_is_shared_or_exclusive_between_descriptions)
{
    int first = open_again(), second = open_path("file", O_RDONLY);
    CHECK_OK(flock(first, LOCK_SH));
    CHECK_OK(flock(second, LOCK_SH));
    CHECK_ERRNO(flock(second, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    CHECK_OK(flock(first, LOCK_UN));
    CHECK_OK(flock(second, LOCK_EX | LOCK_NB));
    CHECK_ERRNO(flock(first, LOCK_SH | LOCK_NB), EWOULDBLOCK);
    CHECK_OK(lock(first, F_SETLK, F_WRLCK, 0, 0));
    CHECK_ERRNO(flock(first, 0), EINVAL);
    CHECK_OK(flock(open_path(".", O_RDONLY), LOCK_EX));
}

TEST(flock_lasts_until_the_last_copy_of_the_description_closes)
{
    int fd = open_again(), copy = dup(fd), other = open_again();
    CHECK_OK(flock(fd, LOCK_EX));
    IN_CHILD(CHECK_OK(flock(fd, LOCK_EX | LOCK_NB)));
    CHECK_OK(close(fd));
    CHECK_ERRNO(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    CHECK_OK(close(copy));
    CHECK_OK(flock(other, LOCK_EX | LOCK_NB));
}

TEST(a_blocked_lock_of_each_kind_waits_for_its_release)
{
    int fd = open_again();
    CHECK_OK(flock(fd, LOCK_EX));
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 1));
    CHECK_OK(lock(fd, F_OFD_SETLK, F_WRLCK, 1, 1));
    pid_t child = SPAWN({
        int own = open_again();
        CHECK_OK(flock(own, LOCK_SH));
        CHECK(fd_status(own).st_size >= 1);
        CHECK_OK(lock(own, F_SETLKW, F_RDLCK, 0, 1));
        CHECK(fd_status(own).st_size >= 2);
        CHECK_OK(lock(own, F_OFD_SETLKW, F_RDLCK, 1, 1));
        CHECK(fd_status(own).st_size == 3);
    });
    for (int step = 0; step < 3; step++) {
        linger();
        write_text(fd, "x");
        CHECK_OK(step ? lock(fd, step == 1 ? F_SETLK : F_OFD_SETLK, F_UNLCK, 0, 0) : flock(fd, LOCK_UN));
    }
    CHECK_EQ(outcome(child), 0);
}

TEST(a_signal_interrupts_a_blocked_lock)
{
    int fd = open_again(), other = open_again();
    CHECK_OK(flock(fd, LOCK_EX));
    CHECK_OK(lock(fd, F_OFD_SETLK, F_WRLCK, 0, 0));
    catch_signal(SIGALRM, 0);
    tick_every(5 * MILLISECOND);
    CHECK_ERRNO(flock(other, LOCK_EX), EINTR);
    CHECK_ERRNO(lock(other, F_SETLKW, F_WRLCK, 0, 0), EINTR);
}

TEST(record_locks_conflict_between_processes_and_are_not_inherited)
{
    int fd = open_again();
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 10, 10));
    CHECK_OK(lock(fd, F_SETLK, F_RDLCK, 30, 0));
    CHECK_OK(lock(open_again(), F_SETLK, F_WRLCK, 10, 10));
    IN_CHILD({
        struct flock found = {.l_type = F_RDLCK};
        CHECK_OK(fcntl(fd, F_GETLK, &found));
        CHECK(found.l_type == F_WRLCK && found.l_start == 10 && found.l_len == 10);
        CHECK_EQ(found.l_pid, getppid());
        CHECK_ERRNO(lock(fd, F_SETLK, F_RDLCK, 19, 1), EAGAIN);
        CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, GIB, 1), EAGAIN);
        CHECK_OK(lock(fd, F_SETLK, F_RDLCK, 20, 0));
    });
}

TEST(record_locks_split_and_merge)
{
    int fd = open_again(), observer = open_again();
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 30));
    CHECK_OK(lock(fd, F_SETLK, F_UNLCK, 20, -10));
    CHECK_EQ(lock_at(observer, 0).l_len, 10);
    CHECK_EQ(lock_at(observer, 10).l_type, F_UNLCK);
    CHECK_EQ(lock_at(observer, 29).l_start, 20);
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 10, 10));
    CHECK_EQ(lock_at(observer, 15).l_len, 30);
    CHECK_OK(lock(fd, F_SETLK, F_RDLCK, 5, 0));
    CHECK_EQ(lock_at(observer, 0).l_len, 5);
    CHECK(lock_at(observer, 99).l_type == F_RDLCK && lock_at(observer, 99).l_len == 0);
}

TEST(record_locks_check_the_range_and_the_access_mode)
{
    int fd = make_file("file", "0123456789");
    CHECK_OK(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_END, .l_start = -3}));
    CHECK_EQ(lock_at(open_again(), 9).l_start, 7);
    CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, -1, 1), EINVAL);
    CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, INT64_MAX, 2), EOVERFLOW);
    CHECK_ERRNO(lock(fd, F_SETLK, 99, 0, 1), EINVAL);
    CHECK_ERRNO(lock(open_path("file", O_RDONLY), F_SETLK, F_WRLCK, 0, 1), EBADF);
    CHECK_ERRNO(lock(open_path("file", O_WRONLY), F_SETLK, F_RDLCK, 0, 1), EBADF);
    CHECK_ERRNO(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_pid = 1}), EINVAL);
}

TEST(any_close_or_an_exit_drops_record_locks)
{
    int fd = open_again(), observer = open_again();
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 0));
    IN_CHILD(CHECK_OK(close(fd)));
    CHECK_EQ(lock_at(observer, 0).l_type, F_WRLCK);
    CHECK_OK(close(open_again()));
    CHECK_EQ(lock_at(observer, 0).l_type, F_UNLCK);
    IN_CHILD(CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 0)));
    CHECK_EQ(lock_at(observer, 0).l_type, F_UNLCK);
}

PROGRAM(holds_a_record_lock)
{
    CHECK_EQ(lock_at(open_again(), 0).l_pid, getpid());
}

TEST(record_locks_survive_exec)
{
    CHECK_OK(lock(open_again(), F_SETLK, F_WRLCK, 0, 0));
    EXEC(SELF, holds_a_record_lock);
}

TEST(description_locks_follow_the_description)
{
    int fd = open_again(), other = open_again();
    CHECK_OK(lock(fd, F_OFD_SETLK, F_WRLCK, 0, 0));
    CHECK_OK(close(open_again()));
    IN_CHILD(CHECK_OK(lock(fd, F_OFD_SETLK, F_WRLCK, 0, 0)));
    CHECK_EQ(lock_at(other, 0).l_pid, -1);
    CHECK_ERRNO(lock(other, F_OFD_SETLK, F_RDLCK, 0, 1), EAGAIN);
    CHECK_ERRNO(lock(fd, F_SETLK, F_RDLCK, 0, 1), EAGAIN);
    CHECK_OK(close(fd));
    CHECK_OK(lock(other, F_OFD_SETLK, F_WRLCK, 0, 0));
}

static int lock_crosswise(int own, struct pipe locked, struct pipe other_locked)
{
    int fd = open_again();
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, own, 1));
    post(locked);
    await(other_locked);
    return lock(fd, F_SETLKW, F_WRLCK, !own, 1) ? errno : 0;
}

TEST(one_of_two_deadlocked_processes_is_told)
{
    struct pipe a = make_pipe(0), b = make_pipe(0);
    pid_t first = SPAWN(_exit(lock_crosswise(0, a, b))), second = SPAWN(_exit(lock_crosswise(1, b, a)));
    CHECK_EQ(outcome(first) + outcome(second), EDEADLK);
}
