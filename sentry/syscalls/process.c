/* Making processes, their groups and sessions, and pidfds. */
#include "sentry/syscalls/process.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/fs/events/pidfd.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/syscalls/handlers.h"

#define NAMESPACE_FLAGS \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET | CLONE_NEWTIME)

long sys_fork(struct task *task, const struct call *call)
{
    int err = task_check_clone(task);
    return err ? err : task_pass_on(task, NULL);
}

long sys_vfork(struct task *task, const struct call *call)
{
    return sys_fork(task, call);
}

long sys_clone(struct task *task, const struct call *call)
{
    uint64_t flags = call->arg[0];
    if (!(flags & (CLONE_PIDFD | CLONE_UNTRACED)))
        return sys_fork(task, call);
    if (flags & CLONE_PIDFD && flags & (CLONE_THREAD | CLONE_PARENT_SETTID | CLONE_DETACHED))
        return -EINVAL;
    int err = task_check_clone(task);
    if (!err && flags & CLONE_PIDFD)
        err = MIN(task_reserve_fd(task, 0), 0);
    if (!err && flags & CLONE_PIDFD)
        err = task_write(task, call->arg[2], &(int){-1}, sizeof(int));
    /*
     * The pidfd is to be the sentry's, and only guests' tracers are to lose the child. CLONE_DETACHED means
     * nothing, but keeps the filter from notifying anew.
     */
    struct call plain = *call;
    plain.arg[0] = (flags & ~(uint64_t)(CLONE_PIDFD | CLONE_UNTRACED)) | CLONE_DETACHED;
    return err ? err : task_pass_on(task, &plain);
}

struct task *clone_complete(struct task *parent, pid_t tid, pid_t host_tid)
{
    const struct call *call = &parent->thread.call;
    uint64_t flags = call->number == SYS_clone ? call->arg[0] : 0;
    stub_cache_claim_table(parent);
    struct task *child = task_create_child(parent, flags, tid, host_tid);
    if (child && flags & CLONE_PIDFD) {
        int fd = task_install_new(parent, pidfd_file_create(&parent->caller, child->process, 0), true);
        task_write(parent, call->arg[2], &(int){MAX(fd, -1)}, sizeof(fd));
    }
    return child;
}

long sys_unshare(struct task *task, const struct call *call)
{
    uint64_t flags = call->arg[0];
    bool alone = task->process->tasks.next == task->process->tasks.previous;
    if (flags &
        ~(uint64_t)(NAMESPACE_FLAGS | CLONE_FILES | CLONE_FS | CLONE_SYSVSEM | (alone ? CLONE_THREAD : 0)))
        return -EINVAL;
    if (flags & NAMESPACE_FLAGS)
        return -EPERM;
    int err = flags & CLONE_FILES ? task_unshare_files(task) : 0;
    return err || !(flags & CLONE_FS) ? err : task_unshare_fs(task);
}

/*
 * The host keeps groups and sessions too, for wait4 and for orphaned groups, so it decides and the sentry
 * follows.
 */
long sys_setpgid(struct task *task, const struct call *call)
{
    struct process *process = process_for_id(task, call->arg[0]);
    long result = thread_inject(&task->thread, call);
    if (!result && process)
        process->group = (pid_t)call->arg[1] ?: process->pid;
    return result;
}

long sys_setsid(struct task *task, const struct call *call)
{
    long result = thread_inject(&task->thread, call);
    return result < 0 ? result : process_start_session(task->process) ?: result;
}

long sys_getpgid(struct task *task, const struct call *call)
{
    const struct process *process = process_for_id(task, call->arg[0]);
    return process ? process->group : -ESRCH;
}

long sys_getpgrp(struct task *task, const struct call *call)
{
    return task->process->group;
}

long sys_getsid(struct task *task, const struct call *call)
{
    const struct process *process = process_for_id(task, call->arg[0]);
    return process ? process->session->id : -ESRCH;
}

/* The host keeps the list's head, since it walks the list when the thread exits. */
long sys_get_robust_list(struct task *task, const struct call *call)
{
    const struct task *target = (pid_t)call->arg[0] ? task_find(call->arg[0]) : task;
    guest_address head;
    size_t size;
    if (!target)
        return -ESRCH;
    if (!task_may_attach(task, target->process) || (target != task && target->exec))
        return -EPERM;
    long err = errno_result(syscall(SYS_get_robust_list, target->thread.host_tid, &head, &size));
    if (!err)
        err = task_write(task, call->arg[2], &size, sizeof(size));
    return err ? err : task_write(task, call->arg[1], &head, sizeof(head));
}

long sys_pidfd_open(struct task *task, const struct call *call)
{
    pid_t pid = call->arg[0];
    int flags = call->arg[1];
    if (pid <= 0 || flags & ~O_NONBLOCK)
        return -EINVAL;
    struct process *process = process_find(pid);
    if (!process)
        return task_find(pid) ? -EINVAL : -ESRCH;
    return task_install_new(task, pidfd_file_create(&task->caller, process, flags), true);
}

long sys_pidfd_getfd(struct task *task, const struct call *call)
{
    const struct process *process = pidfd_process(task_file(task, call->arg[0]));
    if ((unsigned)call->arg[2] || !process)
        return (unsigned)call->arg[2] ? -EINVAL : -EBADF;
    if (process->zombie)
        return -ESRCH;
    if (!task_may_attach(task, process))
        return -EPERM;
    const struct fd_entry *entry = fd_table_entry(process_leader(process)->files, call->arg[1]);
    return entry ? task_install(task, entry->file, true) : -EBADF;
}
