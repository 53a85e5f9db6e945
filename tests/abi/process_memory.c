/* process_vm_readv, and who may use it and pidfd_getfd. */
#include "tests/abi/support.h"

static char text[] = "abcd";

static ssize_t read_from(pid_t pid, const struct iovec *ranges, size_t count)
{
    return process_vm_readv(pid, &(struct iovec){scratch, 4}, 1, ranges, count, 0);
}

TEST(the_other_side_is_checked_only_as_the_copy_comes_to_it)
{
    const struct iovec ranges[] = {{text, 2}, {(void *)-2L, 8}, {text, 2}};
    CHECK_EQ(read_from(getpid(), ranges, 3), 2);
    CHECK_ERRNO(read_from(getpid(), ranges + 1, 2), EFAULT);
    CHECK_EQ(read_from(getpid(), &(struct iovec){text, 1UL << 48}, 1), 4);
    CHECK_STR(scratch, text);
}

TEST(an_empty_copy_needs_no_process)
{
    CHECK_EQ(read_from(MISSING_PID, &(struct iovec){text, 0}, 1), 0);
    CHECK_ERRNO(read_from(MISSING_PID, &(struct iovec){text, 1}, 1), ESRCH);
}

static void take_ids(uid_t real, uid_t effective)
{
    CHECK_OK(setresgid(real, effective, effective));
    CHECK_OK(setresuid(real, effective, effective));
}

TEST(the_real_ids_decide_here_and_the_file_system_ids_in_proc)
{
    need_root();
    struct pipe ready = make_pipe(0);
    /* Where Yama is, it would refuse all but an ancestor. */
    pid_t target = SPAWN(become(USER); CHECK_OK(prctl(PR_SET_DUMPABLE, 1L));
                         prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); post(ready); idle());
    await(ready);
    int pidfd = (int)CHECK_OK(syscall(SYS_pidfd_open, target, 0));
    char link[32];
    snprintf(link, sizeof(link), "/proc/%d/cwd", target);
    IN_CHILD(take_ids(OTHER_USER, USER); CHECK_OK(readlink(link, scratch, PATH_MAX));
             CHECK_ERRNO(read_from(target, &(struct iovec){text, 4}, 1), EPERM);
             CHECK_ERRNO(syscall(SYS_pidfd_getfd, pidfd, ready.reader, 0), EPERM));
    IN_CHILD(take_ids(USER, OTHER_USER); CHECK_EQ(read_from(target, &(struct iovec){text, 4}, 1), 4));
    kill_and_reap(target);
}
