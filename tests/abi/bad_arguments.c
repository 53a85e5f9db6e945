/* Bad pointers, descriptors and lengths, across many calls. */
#include "tests/abi/support.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

struct call {
    const char *text;
    long number;
    long arguments[6];
};

#define CALL(name, ...) \
    { \
#name "(" #__VA_ARGS__ ")", SYS_##name, \
        { \
            __VA_ARGS__ \
        } \
    }
#define CHECK_ALL_FAIL(calls, error) check_all_fail(calls, ARRAY_SIZE(calls), error)

static void check_all_fail(const struct call *calls, size_t count, int error)
{
    for (const struct call *call = calls; call < calls + count; call++) {
        const long *given = call->arguments;
        long result = syscall(call->number, given[0], given[1], given[2], given[3], given[4], given[5]);
        check_errno(__FILE__, __LINE__, call->text, result, error);
    }
}

static void check_path_calls(long path, int error)
{
    long room = (long)scratch, name = (long)"user.name", here = AT_FDCWD, file = (long)"file";
    make_file("file", "");
    const struct call calls[] = {
        CALL(open, path),
        CALL(openat, here, path),
        CALL(creat, path),
        CALL(stat, path, room),
        CALL(lstat, path, room),
        CALL(statx, here, path, 0, 0, room),
        CALL(newfstatat, here, path, room),
        CALL(statfs, path, room),
        CALL(access, path),
        CALL(faccessat, here, path),
        CALL(chdir, path),
        CALL(mkdir, path),
        CALL(mkdirat, here, path),
        CALL(rmdir, path),
        CALL(unlink, path),
        CALL(unlinkat, here, path),
        CALL(rename, path, file),
        CALL(rename, file, path),
        CALL(link, file, path),
        CALL(link, path, name),
        CALL(symlink, file, path),
        CALL(symlink, path, name),
        CALL(readlink, path, room, 9),
        CALL(chmod, path),
        CALL(fchmodat, here, path),
        CALL(chown, path),
        CALL(lchown, path),
        CALL(truncate, path),
        CALL(mknod, path, S_IFIFO),
        CALL(utimensat, here, path),
        CALL(utimes, path),
        CALL(getxattr, path, name),
        CALL(setxattr, path, name),
        CALL(listxattr, path),
        CALL(removexattr, path, name),
        CALL(execve, path, room, room),
        CALL(chroot, path),
        CALL(inotify_add_watch, inotify_init(), path, IN_OPEN),
    };
    CHECK_ALL_FAIL(calls, error);
}

TEST(an_unmapped_path_gives_efault)
{
    check_path_calls((long)bad_address, EFAULT);
}

TEST(a_path_at_a_kernel_address_gives_efault)
{
    check_path_calls(-8, EFAULT);
}

TEST(an_endless_path_gives_enametoolong)
{
    check_path_calls((long)repeated('/', 3 * PATH_MAX), ENAMETOOLONG);
}

TEST(an_empty_path_gives_enoent)
{
    check_path_calls((long)"", ENOENT);
}

static void check_output_calls(long bad)
{
    long fd = make_file("file", "text"), file = (long)"file", vector = (long)&(struct iovec){(void *)bad, 1};
    long epoll = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct pipe data = make_pipe(0);
    post(data);
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, data.reader, &(struct epoll_event){.events = EPOLLIN}));
    CHECK_OK(symlink("file", "link"));
    const struct call calls[] = {
        CALL(read, fd, bad, 1),
        CALL(pread64, fd, bad, 1),
        CALL(readv, fd, vector, 1),
        CALL(read, data.reader, bad, 1),
        CALL(read, eventfd(1, 0), bad, 8),
        CALL(read, open_path("/dev/zero", O_RDONLY), bad, 1),
        CALL(stat, file, bad),
        CALL(fstat, fd, bad),
        CALL(statx, AT_FDCWD, file, 0, 0, bad),
        CALL(statfs, file, bad),
        CALL(fstatfs, fd, bad),
        CALL(readlink, (long)"link", bad, 9),
        CALL(getcwd, bad, PATH_MAX),
        CALL(getdents64, open_path(".", O_RDONLY), bad, 999),
        CALL(pipe, bad),
        CALL(pipe2, bad),
        CALL(ioctl, data.reader, FIONREAD, bad),
        CALL(epoll_wait, epoll, bad, 1),
        CALL(poll, bad, 1),
        CALL(timerfd_gettime, timer, bad),
        CALL(uname, bad),
        CALL(sysinfo, bad),
        CALL(times, bad),
        CALL(getrandom, bad, 1),
        CALL(getrusage, RUSAGE_SELF, bad),
        CALL(getrlimit, RLIMIT_NOFILE, bad),
        CALL(prlimit64, 0, RLIMIT_NOFILE, 0, bad),
        CALL(getresuid, bad, bad, bad),
        CALL(getresgid, bad, bad, bad),
        CALL(getitimer, ITIMER_REAL, bad),
        CALL(timer_create, CLOCK_MONOTONIC, 0, bad),
        CALL(time, bad),
        CALL(gettimeofday, bad),
        CALL(clock_gettime, CLOCK_MONOTONIC, bad),
        CALL(prctl, PR_GET_NAME, bad),
        CALL(sched_getaffinity, 0, 1024, bad),
        CALL(sched_getparam, 0, bad),
        CALL(rt_sigpending, bad, 8),
    };
    CHECK_ALL_FAIL(calls, EFAULT);
    CHECK_EQ(position(fd), 0);
    await(data);
}

TEST(an_unmapped_output_gives_efault_and_consumes_nothing)
{
    check_output_calls((long)bad_address);
}

TEST(a_read_only_output_gives_efault_and_consumes_nothing)
{
    check_output_calls((long)map_file(-1, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS));
}

TEST(an_unreadable_input_gives_efault)
{
    long bad = (long)map_file(-1, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
    long fd = make_file("file", "text"), file = (long)"file", counter = eventfd(0, 0);
    struct pipe data = make_pipe(0);
    const struct call calls[] = {
        CALL(write, fd, bad, 1),
        CALL(pwrite64, fd, bad, 1),
        CALL(writev, fd, bad, 1),
        CALL(readv, fd, bad, 1),
        CALL(write, data.writer, bad, 1),
        CALL(write, counter, bad, 8),
        CALL(fcntl, fd, F_SETLK, bad),
        CALL(ioctl, fd, FIONBIO, bad),
        CALL(utimensat, AT_FDCWD, file, bad),
        CALL(openat2, AT_FDCWD, file, bad, 24),
        CALL(getxattr, file, bad),
        CALL(setxattr, file, (long)"user.name", bad, 1),
        CALL(sendfile, data.writer, fd, bad, 1),
        CALL(splice, fd, bad, data.writer, 0, 1),
        CALL(copy_file_range, fd, bad, fd, 0, 1),
        CALL(select, 1, bad),
        CALL(select, 0, 0, 0, 0, bad),
        CALL(pselect6, 0, 0, 0, 0, 0, bad),
        CALL(ppoll, 0, 0, bad),
        CALL(ppoll, 0, 0, 0, bad, 8),
        CALL(epoll_ctl, epoll_create1(0), EPOLL_CTL_ADD, counter, bad),
        CALL(signalfd4, -1, bad, 8),
        CALL(timerfd_settime, timerfd_create(CLOCK_MONOTONIC, 0), 0, bad),
        CALL(memfd_create, bad),
        CALL(setitimer, ITIMER_REAL, bad),
        CALL(nanosleep, bad),
        CALL(setrlimit, RLIMIT_CORE, bad),
        CALL(capget, bad),
        CALL(capset, bad),
        CALL(prctl, PR_SET_NAME, bad),
        CALL(sched_setaffinity, 0, 8, bad),
        CALL(rt_sigaction, SIGUSR1, bad, 0, 8),
        CALL(rt_sigqueueinfo, getpid(), SIGUSR1, bad),
    };
    CHECK_ALL_FAIL(calls, EFAULT);
    CHECK_STR(contents("file"), "text");
    CHECK_EQ(bytes_waiting(data.reader), 0);
}

TEST(a_descriptor_that_is_not_open_gives_ebadf)
{
    long room = (long)scratch, name = (long)"user.name", good = make_file("file", "");
    for (const long *number = (long[]){CLOSED_FD, -1, INT_MAX, INT_MIN, 0}; *number; number++) {
        long fd = *number;
        const struct call calls[] = {
            CALL(read, fd, room, 1),
            CALL(write, fd, room, 1),
            CALL(pread64, fd, room, 1),
            CALL(readv, fd, room, 1),
            CALL(close, fd),
            CALL(dup, fd),
            CALL(dup3, fd, 50),
            CALL(fcntl, fd, F_GETFL),
            CALL(lseek, fd),
            CALL(ioctl, fd, FIOCLEX),
            CALL(fstat, fd, room),
            CALL(fstatfs, fd, room),
            CALL(fsync, fd),
            CALL(syncfs, fd),
            CALL(ftruncate, fd),
            CALL(fallocate, fd, 0, 0, 1),
            CALL(fchdir, fd),
            CALL(fchmod, fd),
            CALL(fchown, fd),
            CALL(flock, fd, LOCK_SH),
            CALL(getdents64, fd, room, 999),
            CALL(fgetxattr, fd, name),
            CALL(openat, fd, name),
            CALL(mkdirat, fd, name),
            CALL(unlinkat, fd, name),
            CALL(renameat, fd, name, fd, name),
            CALL(readlinkat, fd, name, room, 9),
            CALL(mmap, 0, 1, PROT_READ, MAP_PRIVATE, fd),
            CALL(sendfile, fd, good, 0, 1),
            CALL(splice, fd, 0, good, 0, 1),
            CALL(tee, fd, fd, 1),
            CALL(epoll_wait, fd, room, 1),
            CALL(epoll_ctl, fd, EPOLL_CTL_DEL, good),
            CALL(timerfd_gettime, fd, room),
            CALL(inotify_rm_watch, fd),
            CALL(pidfd_send_signal, fd),
            CALL(execveat, fd, name, room, room),
        };
        CHECK_ALL_FAIL(calls, EBADF);
    }
}

TEST(an_impossible_length_gives_einval)
{
    long fd = make_file("file", "text"), room = (long)scratch, negative = (long)&(struct iovec){scratch, -1};
    const struct call calls[] = {
        CALL(readv, fd, room, IOV_MAX + 1),
        CALL(writev, fd, room, -1),
        CALL(readv, fd, negative, 1),
        CALL(writev, fd, negative, 1),
        CALL(readlink, (long)SELF, room, -1),
        CALL(truncate, (long)"file", -1),
        CALL(poll, room, -1),
        CALL(ppoll, 0, 0, room, room, 7),
        CALL(epoll_wait, epoll_create1(0), room, -1),
        CALL(epoll_wait, epoll_create1(0), room, INT_MAX),
        CALL(epoll_pwait, epoll_create1(0), room, 1, 0, room, 9),
        CALL(signalfd4, -1, room, 4),
        CALL(getgroups, -1, room),
        CALL(sched_getaffinity, 0, 0, room),
        CALL(rt_sigprocmask, SIG_BLOCK, room, 0, 4),
    };
    CHECK_ALL_FAIL(calls, EINVAL);
    CHECK_ERRNO(syscall(SYS_read, fd, scratch, -1L), EFAULT);
}

TEST(a_call_may_use_memory_up_to_the_end_of_a_mapping)
{
    char *end = repeated('x', 2 * PAGE_BYTES - 1) + PAGE_BYTES;
    CHECK_OK(mprotect(end, PAGE_BYTES, PROT_NONE));
    int fd = make_file("xx", "short");
    CHECK_ERRNO(open(end - 2, O_RDONLY), EFAULT);
    end[-1] = 0;
    CHECK_OK(open(end - 3, O_RDONLY));
    CHECK_EQ(read(fd, end - 5, PAGE_BYTES), 5);
    CHECK_EQ(write(fd, end - PAGE_BYTES, PAGE_BYTES), PAGE_BYTES);
    CHECK_EQ(pread(fd, end - PAGE_BYTES, 2 * PAGE_BYTES, 0), PAGE_BYTES);
}

TEST(the_upper_half_of_an_int_argument_is_ignored)
{
    long junk = 0x1234L << 32;
    CHECK_EQ(syscall(SYS_read, make_file("file", "text") | junk, scratch, 9L), 4);
    CHECK_OK(syscall(SYS_openat, (uint32_t)AT_FDCWD | junk, "file", O_RDONLY | junk));
    CHECK_OK(syscall(SYS_kill, getpid() | junk, junk));
}

TEST(an_unknown_call_gives_enosys)
{
    const struct call calls[] = {{"call 1000", 1000, {0}}, {"call -1", -1, {0}}, CALL(tuxcall, 0)};
    CHECK_ALL_FAIL(calls, ENOSYS);
}
