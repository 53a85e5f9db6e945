/*
 * Before Linux 6.18 a procfs can only show the pid namespace of the process that mounts it, so on such
 * kernels a short-lived child in the guests' namespace does that.
 */
#include <errno.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fork.h"
#include "base/mounts.h"
#include "broker/spawn/spawn.h"

/* Free while no guest has run, and below every pid_max. */
#define VISITOR_PID 300
#define ATTRIBUTES (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC)

#ifndef PIDFD_GET_PID_NAMESPACE
#define PIDFD_GET_PID_NAMESPACE _IO(0xff, 5)
#endif

static int bear_children_beside(pid_t pid)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    return process < 0 || setns(process, CLONE_NEWPID) ? -errno : 0;
}

/*
 * A pid chosen with set_tid does not advance the pid counter, so the first process's first child is still pid
 * 2.
 */
static pid_t fork_visitor(void)
{
    pid_t wanted = VISITOR_PID;
    struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
    return pid < 0 ? fork_with(0) : pid;
}

static _Noreturn void visit(int channel)
{
    int procfs = mounts_create("proc", (const char *[]){"subset", "pid", NULL}, ATTRIBUTES);
    _exit(fd_send(channel, &procfs, sizeof(procfs), procfs) != 0);
}

static int create_by_visit(pid_t init)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return -errno;
    AUTO_CLOSE int own = ends[0], other = ends[1], procfs = -1;
    int err = bear_children_beside(init);
    if (err)
        return err;
    pid_t visitor = fork_visitor();
    if (!visitor)
        visit(other);
    if (visitor < 0 || waitpid(visitor, NULL, 0) < 0)
        return -errno;

    int result;
    if (fd_receive(own, &result, sizeof(result), &procfs) != sizeof(result))
        return -ECHILD;
    if (procfs < 0)
        return result < 0 ? result : -EMFILE;
    return fd_take(&procfs);
}

static int create_from_outside(pid_t init)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, init, 0);
    AUTO_CLOSE int space = process < 0 ? -1 : ioctl(process, PIDFD_GET_PID_NAMESPACE, 0);
    if (space < 0)
        return -errno;
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", space);
    return mounts_create("proc", (const char *[]){"pidns", path, "subset", "pid", NULL}, ATTRIBUTES);
}

int spawn_guest_procfs(pid_t init)
{
    AUTO_CLOSE int procfs = create_from_outside(init);
    if (procfs < 0)
        procfs = create_by_visit(init);
    int err = bear_children_beside(getpid());
    return err ? err : fd_take(&procfs);
}
