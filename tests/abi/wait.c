/* Waiting for children, orphans, and pidfds. */
#include "tests/abi/support.h"

#include <sys/utsname.h>

static struct pipe gate;

static siginfo_t wait_for(idtype_t kind, id_t id, int options)
{
    siginfo_t info;
    CHECK_OK(waitid(kind, id, &info, options));
    return info;
}

static int open_pidfd(pid_t pid, int flags)
{
    return syscall(SYS_pidfd_open, pid, flags);
}

static long signal_pidfd(int fd, int signal)
{
    return syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0);
}

TEST(a_child_is_reaped_once_with_the_low_byte_of_its_code)
{
    gate = make_pipe(0);
    pid_t child = SPAWN(await(gate), _exit(0x1234));
    CHECK_EQ(waitpid(-1, NULL, WNOHANG), 0);
    CHECK_ERRNO(waitpid(getppid(), NULL, 0), ECHILD);
    CHECK_ERRNO(waitpid(child, NULL, 1 << 20), EINVAL);
    post(gate);
    CHECK_EQ(outcome(child), 0x34);
    CHECK_ERRNO(wait(NULL), ECHILD);
    CHECK_ERRNO(kill(child, 0), ESRCH);
}

TEST(a_zombie_keeps_its_identity_but_no_descriptors)
{
    gate = make_pipe(0);
    pid_t child = SPAWN(_exit(3));
    CHECK_OK(close(gate.writer));
    siginfo_t info = wait_for(P_PID, child, WEXITED | WNOWAIT);
    CHECK(info.si_pid == child && info.si_code == CLD_EXITED && info.si_status == 3);
    CHECK_EQ(events_now(gate.reader, POLLIN), POLLHUP);
    CHECK_OK(kill(child, SIGKILL));
    CHECK_EQ(getpgid(child), getpgrp());
    CHECK_EQ(outcome(child), 3);
}

TEST(stops_and_continues_are_each_reported_once)
{
    pid_t child = SPAWN(idle());
    stop_child(child);
    CHECK_EQ(waitpid(child, NULL, WUNTRACED | WNOHANG), 0);
    CHECK_OK(kill(child, SIGCONT));
    CHECK_EQ(wait_for(P_PID, child, WCONTINUED).si_code, CLD_CONTINUED);
    CHECK_EQ(waitpid(child, NULL, WCONTINUED | WNOHANG), 0);
    CHECK_OK(kill(child, SIGTERM));
    siginfo_t info = wait_for(P_ALL, 0, WEXITED);
    CHECK(info.si_code == CLD_KILLED && info.si_status == SIGTERM);
}

TEST(a_wait_can_select_a_process_group)
{
    pid_t apart = SPAWN(CHECK_OK(setpgid(0, 0)));
    wait_for(P_PID, apart, WEXITED | WNOWAIT);
    pid_t along = SPAWN(linger());
    CHECK_EQ(waitpid(0, NULL, 0), along);
    CHECK_ERRNO(waitpid(0, NULL, 0), ECHILD);
    CHECK_EQ(waitpid(-apart, NULL, 0), apart);
}

TEST(ignoring_sigchld_leaves_no_zombie)
{
    signal(SIGCHLD, SIG_IGN);
    pid_t child = SPAWN(linger());
    CHECK_ERRNO(wait(NULL), ECHILD);
    WAIT_UNTIL(kill(child, 0) < 0 && errno == ESRCH);
}

TEST(sigchld_interrupts_a_blocked_call_and_names_the_child)
{
    int fd = make_pipe(0).reader;
    catch_signal(SIGCHLD, 0);
    block_signal(SIGCHLD);
    pid_t child = SPAWN(linger(), _exit(8));
    sigset_t none = signal_set(0);
    CHECK_ERRNO(ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &(struct timespec){TIMEOUT_SECONDS, 0}, &none),
                EINTR);
    CHECK(last_signal.si_pid == child && last_signal.si_status == 8 && last_signal.si_uid == getuid());
    CHECK_EQ(outcome(child), 8);
}

TEST(waitid_and_sigchld_give_the_uid_of_the_child)
{
    need_root();
    block_signal(SIGCHLD);
    pid_t child = SPAWN(become(USER));
    CHECK_EQ(take_signal(SIGCHLD).si_uid, USER);
    CHECK_EQ(wait_for(P_PID, child, WEXITED).si_uid, USER);
}

TEST(a_subreaper_adopts_orphans)
{
    pid_t reaper = getpid(), *orphan = shared_memory(sizeof(*orphan));
    int setting;
    CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    CHECK(!prctl(PR_GET_CHILD_SUBREAPER, &setting) && setting == 1);
    IN_CHILD({
        CHECK(!prctl(PR_GET_CHILD_SUBREAPER, &setting) && setting == 0);
        *orphan = SPAWN(WAIT_UNTIL(getppid() == reaper); _exit(7));
    });
    CHECK_EQ(outcome(*orphan), 7);
}

TEST(the_parent_death_signal_reaches_a_blocked_child)
{
    pid_t *orphan = shared_memory(sizeof(*orphan));
    gate = make_pipe(0);
    CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    CHECK_ERRNO(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
    IN_CHILD({
        *orphan = SPAWN({
            int setting;
            CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGUSR1));
            CHECK(!prctl(PR_GET_PDEATHSIG, &setting) && setting == SIGUSR1);
            IN_CHILD(CHECK(!prctl(PR_GET_PDEATHSIG, &setting) && setting == 0));
            post(gate);
            await(make_pipe(0));
        });
        await(gate);
        linger();
    });
    CHECK_EQ(outcome(*orphan), KILLED_BY(SIGUSR1));
}

TEST(a_pidfd_signals_polls_and_reaps_its_process)
{
    pid_t child = SPAWN(idle());
    int fd = CHECK_OK(open_pidfd(child, 0));
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(events_now(fd, POLLIN), 0);
    CHECK_OK(signal_pidfd(fd, SIGTERM));
    await_events(fd, POLLIN);
    siginfo_t info = wait_for(P_PIDFD, fd, WEXITED | WNOHANG);
    CHECK(info.si_pid == child && info.si_status == SIGTERM);
    CHECK_ERRNO(signal_pidfd(fd, 0), ESRCH);
    CHECK_ERRNO(waitid(P_PIDFD, fd, &info, WEXITED), ECHILD);
}

TEST(a_pidfd_tells_the_ids_and_later_the_exit_status)
{
    enum {
        INFO_EXIT = 8
    };
    struct {
        uint64_t mask, cgroup;
        uint32_t pid, tgid, ppid, uid, other_ids[7];
        int32_t status;
    } info = {.mask = INFO_EXIT};
    const unsigned get_info = _IOWR(0xff, 11, info);
    pid_t child = SPAWN(idle());
    int fd = CHECK_OK(open_pidfd(child, 0));
    long result = ioctl(fd, get_info, &info);
    kill_and_reap(child);
    struct utsname names;
    CHECK_OK(uname(&names));
    if (!strstr(names.release, "csbx") && strverscmp(names.release, "6.15") < 0)
        SKIP("the kernel is older than Linux 6.15");
    CHECK_EQ(result, 0);
    CHECK((pid_t)info.pid == child && (pid_t)info.ppid == getpid() && info.uid == getuid());
    CHECK(!(info.mask & INFO_EXIT));
    CHECK_ERRNO(ioctl(fd, get_info, &info), ESRCH);
    info.mask = INFO_EXIT;
    CHECK_OK(ioctl(fd, get_info, &info));
    CHECK(info.mask & INFO_EXIT && info.status == SIGKILL);
    CHECK_ERRNO(ioctl(fd, get_info, bad_address), EFAULT);
}

TEST(pidfd_calls_check_their_arguments)
{
    CHECK_ERRNO(open_pidfd(MISSING_PID, 0), ESRCH);
    CHECK_ERRNO(open_pidfd(-1, 0), EINVAL);
    CHECK_ERRNO(open_pidfd(getpid(), 1), EINVAL);
    CHECK_ERRNO(signal_pidfd(make_pipe(0).reader, 0), EBADF);
    pid_t child = SPAWN(idle());
    CHECK_ERRNO(waitid(P_PIDFD, open_pidfd(child, O_NONBLOCK), &(siginfo_t){0}, WEXITED), EAGAIN);
    kill_and_reap(child);
}

TEST(clone_can_return_a_pidfd)
{
    int fd = -1;
    pid_t child = CHECK_OK(syscall(SYS_clone, (long)CLONE_PIDFD | SIGCHLD, NULL, &fd, NULL, NULL));
    if (!child)
        _exit(2);
    CHECK_EQ(wait_for(P_PIDFD, fd, WEXITED).si_pid, child);
}
