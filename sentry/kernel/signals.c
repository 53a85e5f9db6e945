#include "sentry/kernel/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/coredump/child_status.h"
#include "sentry/kernel/coredump/coredump.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/time/timers.h"

#define FAULT_SIGNALS \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP))

/* Only the host can queue a signal with SYS_SECCOMP for its code, so a trap travels under another. Its
 * address travels in si_utime, since the host rewrites what it takes for the ids. */
#define SI_SECCOMP 1
#define SI_TRAPPED_CALL (-0xc5b)
/* The same goes for SI_KERNEL. */
#define SI_KERNEL_TO_THREAD (-0xc5c)
#define IGNORED_BY_DEFAULT \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
/* So does a SIGCHLD, with its code and its pid in the place of the times: the host would clear the pid. */
#define SI_CHILD_CHANGED (-0xc5d)

struct wait_queue signal_activity = WAIT_QUEUE_INIT(signal_activity);

/* A task that is not parked yet may be by the time that it would notice, so it is checked when it parks. */
static void mark(struct task *task)
{
    task->may_have_signal = true;
    thread_expect_signal(&task->thread);
    if (thread_in_killable_wait(&task->thread))
        call_wake(task);
}

static void mark_all(struct process *process)
{
    list_for_each (task, &process->tasks, struct task, link)
        mark(task);
}

void signal_notify_task(struct task *task)
{
    mark(task);
    wait_queue_wake(&signal_activity, EVENTS_READABLE);
}

/* Like the host, prefers the main thread: Python, for one, runs handlers there alone. */
void signal_notify(struct process *process)
{
    struct task *leader = process_leader(process);
    if (!leader)
        return;
    signal_notify_task(leader);
    if (process->tasks.previous == &leader->link)
        return;
    struct signal_sets sets = host_read_signals(leader);
    if (sets.shared_pending & sets.blocked)
        mark_all(process);
}

bool signal_is_due(const struct task *task)
{
    if (task->process->stopped)
        return true;
    struct signal_sets sets = host_read_signals(task);
    const struct task *leader = process_leader(task->process);
    uint64_t shared = sets.shared_pending & ~sets.blocked;
    if (shared && leader != task)
        shared &= host_read_signals(leader).blocked;
    return shared || sets.pending & ~sets.blocked;
}

bool signal_is_ignored(const struct task *task, int signal)
{
    struct signal_sets sets = host_read_signals(task);
    return (sets.ignored | (IGNORED_BY_DEFAULT & ~sets.caught)) & ~sets.blocked & SIGNAL_BIT(signal);
}

bool signal_spares_init(const struct process *process, int signal)
{
    return process == kernel.init && (signal == SIGKILL || signal == SIGSTOP);
}

static bool is_out_of_reach(const struct process *process, int signal)
{
    return process->zombie || signal_spares_init(process, signal);
}

void signal_send(struct process *process, int signal)
{
    if (is_out_of_reach(process, signal))
        return;
    process->signals_from_kernel |= SIGNAL_BIT(signal);
    signal_send_from_outside(process, signal);
}

void signal_send_from_outside(struct process *process, int signal)
{
    if (!process || process->zombie)
        return;
    process->was_killed |= signal == SIGKILL;
    kill(process->host_pid, signal);
    signal_notify(process);
}

void signal_send_group(pid_t group, int signal)
{
    list_for_each (process, &kernel.processes, struct process, link)
        if (process->group == group)
            signal_send(process, signal);
}

void signal_raise(struct task *task, int signal)
{
    task->process->signals_from_self |= SIGNAL_BIT(signal);
    tgkill(task->process->host_pid, task->thread.host_tid, signal);
    signal_notify_task(task);
}

int signal_queue(struct process *process, struct task *task, const siginfo_t *info)
{
    if (is_out_of_reach(process, info->si_signo))
        return -ESRCH;
    long result =
        task ? syscall(SYS_rt_tgsigqueueinfo, process->host_pid, task->thread.host_tid, info->si_signo, info)
             : syscall(SYS_rt_sigqueueinfo, process->host_pid, info->si_signo, info);
    int err = (int)errno_result(result);
    if (task)
        signal_notify_task(task);
    else
        signal_notify(process);
    return err;
}

int signal_send_to_task(struct task *task, int signal)
{
    return signal_queue(task->process, task,
                        &(siginfo_t){.si_signo = signal, .si_code = SI_KERNEL_TO_THREAD});
}

/* The host rewrites the ids in what the sentry queues, so they travel in fields that SI_MESGQ leaves unused.
 */
void signal_announce_message(struct process *process, int signal, union sigval value,
                             const struct task *sender)
{
    siginfo_t info = {.si_signo = signal, .si_code = SI_MESGQ};
    info.si_value = value;
    info.si_utime = sender->process->pid;
    info.si_stime = sender->caller.creds.user.real;
    signal_queue(process, NULL, &info);
}

static void restore_message_sender(siginfo_t *info)
{
    info->si_pid = (pid_t)info->si_utime;
    info->si_uid = (uid_t)info->si_stime;
    info->si_utime = info->si_stime = 0;
}

siginfo_t signal_describe_trap(const struct seccomp_data *call, int reason)
{
    siginfo_t info = {.si_signo = SIGSYS, .si_errno = reason, .si_code = SI_SECCOMP};
    memcpy(&info.si_call_addr, &call->instruction_pointer, sizeof(info.si_call_addr));
    info.si_syscall = call->nr;
    info.si_arch = call->arch;
    return info;
}

bool signal_trap_call(struct task *task, const struct seccomp_data *call, int reason)
{
    struct signal_sets sets = host_read_signals(task);
    siginfo_t info = signal_describe_trap(call, reason);
    info.si_code = SI_TRAPPED_CALL;
    info.si_utime = (clock_t)call->instruction_pointer;
    return sets.caught & ~sets.blocked & SIGNAL_BIT(SIGSYS) && !signal_queue(task->process, task, &info);
}

void signal_child_changed(struct process *parent, pid_t tid, int code, int status)
{
    siginfo_t info = {.si_signo = SIGCHLD, .si_code = SI_CHILD_CHANGED};
    info.si_status = status;
    info.si_utime = tid;
    info.si_stime = code;
    signal_queue(parent, NULL, &info);
}

bool signal_ids_match(const struct ids *sender, const struct ids *target)
{
    return sender->real == target->real || sender->real == target->saved ||
           sender->effective == target->real || sender->effective == target->saved;
}

bool signal_is_permitted(const struct task *sender, const struct process *target, int signal)
{
    return sender->process == target || creds_capable(&sender->caller.creds, CAP_KILL) ||
           signal_ids_match(&sender->caller.creds.user, &process_creds(target)->user) ||
           (signal == SIGCONT && sender->process->session == target->session);
}

static bool take_bit(uint64_t *set, int signal)
{
    bool was_set = *set & SIGNAL_BIT(signal);
    *set &= ~SIGNAL_BIT(signal);
    return was_set;
}

/* The host names no sender for what comes from the sentry, and knows all guests by one uid. */
static void correct_origin(struct task *task, siginfo_t *info)
{
    struct process *process = task->process;
    bool from_process = info->si_code == SI_USER || info->si_code == SI_TKILL;
    if (from_process && !info->si_pid) {
        if (info->si_code == SI_TKILL && take_bit(&process->signals_from_self, info->si_signo)) {
            info->si_code = SI_USER;
            info->si_pid = process->pid;
        } else if (take_bit(&process->signals_from_kernel, info->si_signo)) {
            info->si_code = SI_KERNEL;
        }
        info->si_uid = 0;
    }
    bool from_child = info->si_signo == SIGCHLD && info->si_code > 0 && info->si_code != SI_KERNEL;
    const struct process *sender = from_process || from_child ? process_find_record(info->si_pid) : NULL;
    if (sender)
        info->si_uid = process_creds(sender)->user.real;
    if (from_child && info->si_code == CLD_KILLED && child_status_has_core(info->si_pid))
        info->si_code = CLD_DUMPED;
}

static int poll_code(long events)
{
    if (events & EPOLLIN)
        return events & EPOLLMSG ? POLL_MSG : POLL_IN;
    return events & EPOLLOUT ? POLL_OUT : POLL_HUP;
}

static void restore_trap(siginfo_t *info)
{
    info->si_code = SI_SECCOMP;
    memcpy(&info->si_call_addr, &info->si_utime, sizeof(info->si_call_addr));
    info->si_utime = 0;
}

static void describe_child_change(siginfo_t *info)
{
    const struct task *child = task_find((pid_t)info->si_utime);
    info->si_pid = (pid_t)info->si_utime;
    info->si_code = (int)info->si_stime;
    info->si_uid = child ? child->caller.creds.user.real : 0;
    info->si_utime = info->si_stime = 0;
}

void signal_correct_queued_info(struct task *task, siginfo_t *info)
{
    struct process *process = task->process;
    uint64_t from_kernel = process->signals_from_kernel, from_self = process->signals_from_self;
    if (info->si_code != SI_TIMER)
        signal_correct_info(task, info);
    process->signals_from_kernel = from_kernel;
    process->signals_from_self = from_self;
}

void signal_correct_info(struct task *task, siginfo_t *info)
{
    timers_note_delivery(task, info);
    if (info->si_code == SI_SIGIO)
        info->si_code = poll_code(info->si_band);
    else if (info->si_code == SI_KERNEL_TO_THREAD)
        info->si_code = SI_KERNEL;
    else if (info->si_signo == SIGSYS && info->si_code == SI_TRAPPED_CALL)
        restore_trap(info);
    else if (info->si_code == SI_MESGQ && info->si_utime)
        restore_message_sender(info);
    else if (info->si_signo == SIGCHLD && info->si_code == SI_CHILD_CHANGED)
        describe_child_change(info);
    else
        correct_origin(task, info);
}

void signal_kill_init(int signal)
{
    kernel.fatal_signal = signal;
    kill(kernel.init->host_pid, SIGKILL);
}

bool signal_prepare_delivery(struct task *task, siginfo_t *info)
{
    /* The host lets no signal kill a pid 1 that is traced, so it would run into the same fault for ever. */
    bool fault = SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS && info->si_code > 0;
    if (fault && task->process == kernel.init &&
        !(host_read_signals(task).caught & SIGNAL_BIT(info->si_signo))) {
        if (!coredump_begin(task, info, CORE_AT_SIGNAL))
            signal_kill_init(info->si_signo);
        return false;
    }
    return task->process == kernel.init || !coredump_begin(task, info, CORE_AT_SIGNAL);
}

void signal_note_job_change(struct task *task, bool stopped)
{
    struct process *process = task->process;
    bool first_to_stop = stopped && !process->stopped;
    process->stopped = stopped;
    /* The stop is not complete, nor the parent told, until the parked threads have joined it. */
    if (first_to_stop)
        mark_all(process);
    if (process->parent)
        signal_notify(process->parent);
}
