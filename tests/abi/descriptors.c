/* The descriptor table. */
#include "tests/abi/support.h"

#include <linux/close_range.h>

TEST(a_new_descriptor_takes_the_lowest_free_number)
{
    int first = make_file("file", ""), second = dup(first);
    CHECK(second > first);
    CHECK_OK(close(first));
    CHECK_ERRNO(close(first), EBADF);
    CHECK_ERRNO(open("missing", O_RDONLY), ENOENT);
    CHECK_EQ(dup(second), first);
    CHECK_EQ(fcntl(first, F_DUPFD, 100), 100);
    CHECK_EQ(fcntl(first, F_DUPFD, 100), 101);
}

TEST(copies_share_the_offset_and_status_but_not_close_on_exec)
{
    int fd = make_file("file", "abc"), copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    CHECK_STR(read_text(fd, 1), "a");
    IN_CHILD(CHECK_STR(read_text(fd, 1), "b"), CHECK_OK(close(copy)));
    CHECK_STR(read_text(copy, 1), "c");
    CHECK_OK(fcntl(fd, F_SETFL, O_NONBLOCK));
    CHECK(fcntl(copy, F_GETFL) & O_NONBLOCK);
    CHECK_EQ(fcntl(fd, F_GETFD), 0);
    CHECK_EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fcntl(dup(copy), F_GETFD), 0);
}

TEST(dup2_closes_the_target_only_when_it_succeeds)
{
    struct pipe data = make_pipe(O_CLOEXEC);
    CHECK_ERRNO(dup2(CLOSED_FD, data.writer), EBADF);
    CHECK_ERRNO(dup2(CLOSED_FD, CLOSED_FD), EBADF);
    CHECK_ERRNO(dup2(data.writer, -1), EBADF);
    CHECK_ERRNO(dup3(data.writer, data.writer, 0), EINVAL);
    CHECK_ERRNO(dup3(data.writer, 50, O_NONBLOCK), EINVAL);
    CHECK_EQ(dup2(data.writer, data.writer), data.writer);
    CHECK_EQ(fcntl(data.writer, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(dup2(data.reader, data.writer), data.writer);
    CHECK_EQ(fcntl(data.writer, F_GETFD), 0);
    CHECK_EQ(events_now(data.reader, POLLIN), POLLHUP);
    CHECK_EQ(fcntl(dup3(data.reader, 50, O_CLOEXEC), F_GETFD), FD_CLOEXEC);
}

TEST(only_some_status_flags_are_kept_and_can_change)
{
    /* The kernel's O_LARGEFILE, which the C library defines as 0. */
    const int large = 0100000;
    int fd = open_path("file", O_WRONLY | O_CREAT | O_EXCL | O_TRUNC | O_CLOEXEC | O_APPEND);
    CHECK_EQ(fcntl(fd, F_GETFL), O_WRONLY | O_APPEND | large);
    CHECK_OK(fcntl(fd, F_SETFL, O_RDWR | O_NONBLOCK | O_SYNC));
    CHECK_EQ(fcntl(fd, F_GETFL), O_WRONLY | O_NONBLOCK | large);
    CHECK_ERRNO(fcntl(fd, 9999), EINVAL);
}

TEST(generic_ioctls_work_on_any_descriptor)
{
    int fd = make_file("file", "");
    CHECK_OK(ioctl(fd, FIOCLEX));
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    CHECK_OK(ioctl(fd, FIONCLEX));
    CHECK_EQ(fcntl(fd, F_GETFD), 0);
    CHECK_OK(ioctl(fd, FIONBIO, &(int){1}));
    CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
    CHECK_ERRNO(ioctl(fd, TCGETS, scratch), ENOTTY);
    CHECK_ERRNO(ioctl(make_pipe(0).reader, TCGETS, scratch), ENOTTY);
}

TEST(close_range_closes_or_marks_a_span)
{
    int fd = make_file("file", "");
    for (int number = 100; number < 104; number++)
        CHECK_OK(dup2(fd, number));
    CHECK_OK(close_range(101, 101, CLOSE_RANGE_CLOEXEC));
    CHECK_OK(close_range(102, ~0U, 0));
    CHECK_EQ(fcntl(100, F_GETFD), 0);
    CHECK_EQ(fcntl(101, F_GETFD), FD_CLOEXEC);
    CHECK_ERRNO(fcntl(103, F_GETFD), EBADF);
    CHECK_ERRNO(close_range(101, 100, 0), EINVAL);
    CHECK_ERRNO(close_range(100, 101, 1 << 20), EINVAL);
}

static void close_in_own_table(void)
{
    CHECK_OK(close_range(100, 100, CLOSE_RANGE_UNSHARE));
    CHECK_ERRNO(fcntl(100, F_GETFD), EBADF);
}

TEST(close_range_can_leave_the_table_of_other_threads_alone)
{
    CHECK_OK(dup2(make_file("file", ""), 100));
    join_thread(start_thread(close_in_own_table));
    CHECK_OK(close(100));
}

TEST(the_limit_bounds_descriptor_numbers)
{
    int fd = make_file("file", "");
    CHECK_OK(dup2(fd, 100));
    set_limit(RLIMIT_NOFILE, 32);
    CHECK_ERRNO(dup2(fd, 32), EBADF);
    CHECK_ERRNO(fcntl(fd, F_DUPFD, 32), EINVAL);
    WAIT_UNTIL(dup(100) == 31);
    CHECK_ERRNO(dup(fd), EMFILE);
    CHECK_ERRNO(open("new", O_CREAT, 0644), EMFILE);
    CHECK_ERRNO(access("new", F_OK), ENOENT);
    CHECK_OK(close(31));
    CHECK_ERRNO(pipe((int[2]){0}), EMFILE);
    CHECK_EQ(dup(fd), 31);
}
