/*
 * Sending signals. The sentry checks the permission; the sender's own thread then makes the call, so that the
 * host records the right sender, and the sentry waits for that before it notifies the target.
 */
#include "sentry/kernel/signals.h"

#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "sentry/fs/events/pidfd.h"
#include "sentry/fs/events/signalfd.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/host_view.h"
#include "sentry/syscalls/handlers.h"

/*
 * The host always runs this call. The sentry looks at the handler only to tell the fast path how careful to
 * be.
 */
long sys_rt_sigaction(struct task *task, const struct call *call)
{
    int signal = call->arg[0];
    uint64_t handler;
    if ((signal == SIGSEGV || signal == SIGBUS) && call->arg[1] &&
        !task_read(task, call->arg[1], &handler, sizeof(handler)) && handler == (uint64_t)SIG_IGN)
        thread_note_ignored_fault(&task->thread);
    return task_pass_on(task, NULL);
}

/* `sending` sends `signal` to `process` or, if `thread` is not NULL, to that thread of it. */
static long send(struct task *task, struct process *process, struct task *thread, int signal,
                 const struct call *sending)
{
    if (!process)
        return -ESRCH;
    if ((unsigned)signal > SIGNAL_MAX)
        return -EINVAL;
    if (!signal_is_permitted(task, process, signal))
        return -EPERM;
    if (signal_spares_init(process, signal))
        return 0;
    long result = thread_inject(&task->thread, sending);
    process->was_killed |= signal == SIGKILL;
    if (signal && thread)
        signal_notify_task(thread);
    else if (signal)
        signal_notify(process);
    return result;
}

static long send_to_process(struct task *task, struct process *process, int signal)
{
    return send(task, process, NULL, signal,
                &(struct call){SYS_kill, {process ? (uint64_t)process->pid : 0, (uint64_t)signal}, 0});
}

/* `group` is 0 for everyone that kill(-1) means. */
static bool is_addressed(const struct task *task, const struct process *process, pid_t group)
{
    bool named = group ? process->group == group : process != kernel.init && process != task->process;
    return named && process_exists(process);
}

/* The caller comes last, since its own signal may end it. */
static long send_one_by_one(struct task *task, pid_t group, int signal)
{
    long result = -ESRCH;
    list_for_each (process, &kernel.processes, struct process, link) {
        if (process == task->process || !is_addressed(task, process, group))
            continue;
        long sent = send_to_process(task, process, signal);
        result = !result || (!group && sent == -EPERM) ? 0 : sent;
    }
    return is_addressed(task, task->process, group) ? send_to_process(task, task->process, signal) : result;
}

static long send_to_many(struct task *task, pid_t group, int signal, const struct call *call)
{
    list_for_each (process, &kernel.processes, struct process, link)
        if (is_addressed(task, process, group) &&
            (!signal_is_permitted(task, process, signal) || signal_spares_init(process, signal)))
            return send_one_by_one(task, group, signal);

    /* The host does it in one step, which no fork can slip through. */
    long result = thread_inject(&task->thread, call);
    list_for_each (process, &kernel.processes, struct process, link) {
        if (!signal || !is_addressed(task, process, group))
            continue;
        process->was_killed |= signal == SIGKILL;
        signal_notify(process);
    }
    return result;
}

long sys_kill(struct task *task, const struct call *call)
{
    pid_t pid = call->arg[0];
    int signal = call->arg[1];
    if (pid > 0)
        return send_to_process(task, process_for_id(task, pid), signal);
    if (pid == INT_MIN)
        return -ESRCH;
    return send_to_many(task, pid == -1 ? 0 : pid ? -pid : task->process->group, signal, call);
}

/* With `pid` 0, the thread may be any process's. */
static long send_to_thread(struct task *task, pid_t pid, pid_t tid, int signal, struct call sending)
{
    struct task *thread = task_find(tid);
    struct process *process = tid > 0 ? process_for_id(task, tid) : NULL;
    if (tid <= 0)
        return -EINVAL;
    if (!process || (pid && pid != process->pid))
        return -ESRCH;
    sending.arg[0] = (uint64_t)process->pid;
    return send(task, process, thread, signal, &sending);
}

long sys_tkill(struct task *task, const struct call *call)
{
    return send_to_thread(task, 0, call->arg[0], call->arg[1],
                          (struct call){SYS_tgkill, {0, call->arg[0], call->arg[1]}, 0});
}

long sys_tgkill(struct task *task, const struct call *call)
{
    return (pid_t)call->arg[0] <= 0 ? -EINVAL
                                    : send_to_thread(task, call->arg[0], call->arg[1], call->arg[2], *call);
}

/* The host itself refuses a siginfo that claims to come from the kernel or from kill. */
long sys_rt_tgsigqueueinfo(struct task *task, const struct call *call)
{
    return sys_tgkill(task, call);
}

long sys_rt_sigqueueinfo(struct task *task, const struct call *call)
{
    pid_t pid = call->arg[0];
    return send(task, pid > 0 ? process_for_id(task, pid) : NULL, NULL, call->arg[1], call);
}

long sys_pidfd_send_signal(struct task *task, const struct call *call)
{
    const struct file *file = task_file(task, call->arg[0]);
    struct process *process = pidfd_process(file) ?: procfs_process_of(file);
    int signal = call->arg[1], stated;
    if ((unsigned)call->arg[3] || !process)
        return (unsigned)call->arg[3] ? -EINVAL : -EBADF;
    if (!process_exists(process))
        return -ESRCH;
    if (!call->arg[2])
        return send_to_process(task, process, signal);
    if (task_read(task, call->arg[2], &stated, sizeof(stated)))
        return -EFAULT;
    struct call queue = {SYS_rt_sigqueueinfo, {(uint64_t)process->pid, call->arg[1], call->arg[2]}, 0};
    return stated == signal ? send(task, process, NULL, signal, &queue) : -EINVAL;
}

static long conclude_signal_wait(struct task *task, long result)
{
    /* Being traced makes even an ignored signal interrupt the wait, which must not show. */
    bool took_ignored = result > 0 && signal_is_ignored(task, (int)result);
    if ((result == -EINTR || took_ignored) && !task_deadline(task, 0))
        return -EAGAIN;
    /* The host restarts a call only on the way to a signal or a stop. */
    if (took_ignored)
        thread_interrupt_host_call(&task->thread);
    if (result == -EINTR || took_ignored)
        return -ERESTARTNOHAND;
    siginfo_t info = {0};
    guest_address to = task->thread.call.arg[1];
    if (result > 0 && to && !task_read(task, to, &info, sizeof(info))) {
        info.si_signo = (int)result;
        signal_correct_info(task, &info);
        task_write(task, to, &info, sizeof(info));
    }
    return result;
}

long sys_rt_sigtimedwait(struct task *task, const struct call *call)
{
    int64_t timeout;
    int err = guest_timeout_read(task, call->arg[2], &timeout);
    if (err)
        return err;
    task_deadline(task, timeout);
    task->state.conclude = conclude_signal_wait;
    return task_pass_on(task, NULL);
}

long sys_rt_sigpending(struct task *task, const struct call *call)
{
    struct signal_sets sets = host_read_signals(task);
    uint64_t pending = (sets.pending | sets.shared_pending) & sets.blocked;
    return call->arg[1] > sizeof(pending) ? -EINVAL : task_write(task, call->arg[0], &pending, call->arg[1]);
}

static long set_up_signalfd(struct task *task, const struct call *call, int flags)
{
    uint64_t mask;
    int fd = call->arg[0];
    int err = call->arg[2] == sizeof(mask) ? task_read(task, call->arg[1], &mask, sizeof(mask)) : -EINVAL;
    if (err || flags & ~(SFD_CLOEXEC | SFD_NONBLOCK))
        return err ? err : -EINVAL;
    if (fd == -1)
        return task_install_new(task, signalfd_file_create(&task->caller, mask, flags & SFD_NONBLOCK),
                                flags & SFD_CLOEXEC);
    struct file *file = task_file(task, fd);
    return file ? signalfd_set_mask(file, mask) ?: fd : -EBADF;
}

long sys_signalfd(struct task *task, const struct call *call)
{
    return set_up_signalfd(task, call, 0);
}

long sys_signalfd4(struct task *task, const struct call *call)
{
    return set_up_signalfd(task, call, call->arg[3]);
}
