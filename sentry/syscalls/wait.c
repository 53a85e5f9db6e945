/*
 * wait4 and waitid. The host reports a process's children, and the sentry its tracees. A wait4 comes here
 * only from a watched thread (sentry/platform/watch.h), or for the user's rules.
 */
#include "sentry/kernel/ptrace/wait.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "sentry/fs/events/pidfd.h"
#include "sentry/kernel/coredump/child_status.h"
#include "sentry/kernel/host_view.h"
#include "sentry/syscalls/handlers.h"

#define COMMON_OPTIONS (WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL)
#define CLOCK_TICK (SECOND / 100)

/* A waitid's `state.data` points here once the host has found no child for it, and so does a wait4's. */
static char host_has_no_child;

static int read_wait4(struct task *task, const struct call *call, struct wait_request *out)
{
    pid_t pid = call->arg[0];
    int options = call->arg[2];
    if (options & ~COMMON_OPTIONS || pid == INT_MIN)
        return options & ~COMMON_OPTIONS ? -EINVAL : -ESRCH;
    *out = (struct wait_request){pid == -1 ? P_ALL
                                 : pid > 0 ? P_PID
                                           : P_PGID,
                                 pid ? MAX(pid, -pid) : task->process->group, options | WEXITED};
    return 0;
}

static int read_waitid(struct task *task, const struct call *call, struct wait_request *out)
{
    *out = (struct wait_request){(idtype_t)call->arg[0], (pid_t)call->arg[1], (int)call->arg[3]};
    if (out->options & ~(COMMON_OPTIONS | WEXITED | WNOWAIT) ||
        !(out->options & (WEXITED | WSTOPPED | WCONTINUED)) || out->kind > P_PIDFD ||
        (out->kind != P_ALL && out->id < (out->kind == P_PID)))
        return -EINVAL;
    if (out->kind == P_PGID && !out->id)
        out->id = task->process->group;
    if (out->kind != P_PIDFD)
        return 0;
    const struct file *file = task_file(task, out->id);
    const struct process *process = pidfd_process(file);
    if (!process)
        return -EBADF;
    if (!process_exists(process))
        return -ECHILD;
    const struct task *leader = process_leader(process);
    bool may_have_news =
        !leader || out->options & (WSTOPPED | WCONTINUED) || (leader->tracee && leader->tracee->has_news);
    if (file->flags & O_NONBLOCK && !(out->options & WNOHANG) && !may_have_news &&
        process->parent == task->process)
        return -EAGAIN;
    *out =
        (struct wait_request){P_PID, process->pid, out->options | (file->flags & O_NONBLOCK ? WNOHANG : 0)};
    return 0;
}

static int read_request(struct task *task, struct wait_request *out)
{
    const struct call *call = &task->thread.call;
    return call->number == SYS_wait4 ? read_wait4(task, call, out) : read_waitid(task, call, out);
}

/* waitid leaves the rest of the siginfo alone. With no tracee, it is told that there is nothing yet. */
static int write_siginfo(struct task *task, const struct tracee *tracee)
{
    guest_address to = task->thread.call.arg[2];
    siginfo_t info = {0};
    if (tracee) {
        int status = tracee->status;
        info.si_signo = SIGCHLD;
        info.si_code = tracee->task        ? CLD_TRAPPED
                       : WIFEXITED(status) ? CLD_EXITED
                       : WCOREDUMP(status) ? CLD_DUMPED
                                           : CLD_KILLED;
        info.si_pid = tracee->tid;
        info.si_uid = tracee->uid;
        info.si_status = tracee->task || WIFEXITED(status) ? status >> 8 : WTERMSIG(status);
    }
    return task_write_optional(task, to, &info, offsetof(siginfo_t, si_status) + sizeof(info.si_status));
}

static int write_usage(struct task *task, guest_address to, const struct tracee *tracee)
{
    uint64_t ticks[2];
    struct rusage usage = {0};
    if (!to)
        return 0;
    host_read_stat_fields(tracee->process->pid, 0, STAT_FIELD_USER_TIME, ticks, ARRAY_SIZE(ticks));
    struct timespec user = time_to_timespec((int64_t)ticks[0] * CLOCK_TICK),
                    system = time_to_timespec((int64_t)ticks[1] * CLOCK_TICK);
    TIMESPEC_TO_TIMEVAL(&usage.ru_utime, &user);
    TIMESPEC_TO_TIMEVAL(&usage.ru_stime, &system);
    return task_write(task, to, &usage, sizeof(usage));
}

static long report(struct task *task, const struct wait_request *request, struct tracee *tracee)
{
    const struct call *call = &task->thread.call;
    bool is_wait4 = call->number == SYS_wait4;
    guest_address usage = call->arg[is_wait4 ? 3 : 4];
    long result = -ECHILD;
    if (!tracee->task && tracee_is_child_of_tracer(tracee)) {
        uint64_t options = WEXITED | WNOHANG | __WALL | (request->options & WNOWAIT);
        result = thread_inject(
            &task->thread, &(struct call){SYS_waitid, {P_PID, (uint64_t)tracee->tid, 0, options, usage}, 0});
    }
    if (result == -ERESTARTSYS)
        return -ERESTARTNOINTR;
    if (result == -ECHILD)
        result = write_usage(task, usage, tracee);
    if (!result)
        result = is_wait4
                     ? task_write_optional(task, call->arg[1], &tracee->status, sizeof(int)) ?: tracee->tid
                     : write_siginfo(task, tracee);
    if (!(request->options & WNOWAIT))
        tracee_collect(tracee);
    return result;
}

/* The child that the host has reported, or 0. The host knows all guests by one uid, which this corrects. */
static pid_t find_reported_child(struct task *task, long result)
{
    guest_address info = task->thread.call.arg[2];
    pid_t pid;
    if (task->thread.call.number == SYS_wait4)
        return (pid_t)MAX(result, 0);
    if (result || !info || task_read(task, info + offsetof(siginfo_t, si_pid), &pid, sizeof(pid)))
        return 0;
    const struct process *child = process_find_record(pid);
    if (child)
        task_write(task, info + offsetof(siginfo_t, si_uid), &process_creds(child)->user.real, sizeof(uid_t));
    return pid;
}

/* The host has reported a child, which may be a tracee too. The tracer is to hear of each change once. */
static long merge_report(struct task *task, const struct wait_request *request, pid_t child, long result)
{
    if (request->options & WNOWAIT)
        return result;
    list_for_each (tracee, &task->process->tracees, struct tracee, link) {
        if (tracee->tid != child)
            continue;
        if (tracee->task)
            return tracee->process->stopped && request->options & WSTOPPED ? -ERESTARTNOINTR : result;
        tracee_collect(tracee);
        break;
    }
    return result;
}

static void report_core_dump(struct task *task, pid_t child)
{
    const struct call *call = &task->thread.call;
    if (call->number == SYS_wait4)
        task_write_optional(task, call->arg[1], &process_find_record(child)->wait_status, sizeof(int));
    else
        task_write(task, call->arg[2] + offsetof(siginfo_t, si_code), &(int){CLD_DUMPED}, sizeof(int));
    child_status_update_watch(task->process);
}

static long conclude_wait(struct task *task, long result)
{
    struct wait_request request;
    pid_t child = find_reported_child(task, result);
    if (child && child_status_has_core(child))
        report_core_dump(task, child);
    if (list_empty(&task->process->tracees) || read_request(task, &request))
        return result;
    if (child)
        return merge_report(task, &request, child, result);
    if (result == -ECHILD && ptrace_may_have_news(task, &request)) {
        task->state.data = &host_has_no_child;
        return -ERESTARTNOINTR;
    }
    return result == -ERESTARTSYS && ptrace_find_news(task, &request) ? -ERESTARTNOINTR : result;
}

static long ask_host(struct task *task, const struct wait_request *request)
{
    const struct call *call = &task->thread.call;
    /* A thread that has slept in the sentry gets back to its stop by making the call again. */
    if (task->thread.state == THREAD_SLEEPING)
        return -ERESTARTSYS;
    task->state.conclude = conclude_wait;
    if (call->number == SYS_wait4 || (int)call->arg[0] != P_PIDFD)
        return task_pass_on(task, NULL);
    return task_pass_on(task, &(struct call){SYS_waitid,
                                             {P_PID, (uint64_t)request->id, call->arg[2],
                                              (unsigned)request->options, call->arg[4]},
                                             0});
}

long sys_waitid(struct task *task, const struct call *call)
{
    struct wait_request request;
    bool host_is_asked = task->state.data;
    task->state.data = NULL;
    task->state.conclude = NULL;
    int err = read_request(task, &request);
    if (err)
        return err;
    struct tracee *tracee = ptrace_find_news(task, &request);
    if (tracee)
        return report(task, &request, tracee);
    if (!ptrace_may_have_news(task, &request) ||
        (!host_is_asked && ptrace_host_may_have_news(task, &request)))
        return ask_host(task, &request);
    if (request.options & WNOHANG)
        return call->number == SYS_wait4 ? 0 : write_siginfo(task, NULL);
    return task_wait(task, NULL, 0, -ERESTARTSYS);
}

long sys_wait4(struct task *task, const struct call *call)
{
    return sys_waitid(task, call);
}
