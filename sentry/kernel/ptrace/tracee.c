/* The beginning and the end of tracing. */
#include <errno.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/ptrace/internal.h"
#include "sentry/kernel/ptrace/memory.h"
#include "sentry/kernel/ptrace/wait.h"
#include "sentry/kernel/signals.h"

static size_t exited_count;

static void unwatch_if_idle(struct process *tracer)
{
    if (list_empty(&tracer->tracees))
        list_for_each (task, &tracer->tasks, struct task, link)
            thread_unwatch(&task->thread, WATCH_TRACER);
}

static int watch_waits(struct process *tracer)
{
    if (list_empty(&tracer->tracees))
        list_for_each (task, &tracer->tasks, struct task, link)
            if (thread_watch(&task->thread, WATCH_TRACER))
                return -ENOMEM;
    return 0;
}

struct tracee *tracee_create(struct task *tracer, struct task *task, bool privileged)
{
    struct tracee *tracee = memory_alloc(sizeof(*tracee));
    if (!tracee || watch_waits(tracer->process) || thread_watch(&task->thread, WATCH_TRACED)) {
        unwatch_if_idle(tracer->process);
        memory_free(tracee);
        return NULL;
    }
    *tracee =
        (struct tracee){task, process_get(task->process), tracer, .tid = task->tid, .privileged = privileged};
    list_append(&tracer->process->tracees, &tracee->link);
    task->tracee = tracee;
    return tracee;
}

static void tracee_free(struct tracee *tracee)
{
    struct process *tracer = tracee->tracer->process;
    if (tracee->task)
        tracee->task->tracee = NULL;
    else
        exited_count--;
    list_remove(&tracee->link);
    process_put(tracee->process);
    memory_free(tracee);
    unwatch_if_idle(tracer);
    ptrace_wake_waiters(tracer);
}

void tracee_detach(struct tracee *tracee, int signal)
{
    if (tracee->task)
        thread_unwatch(&tracee->task->thread, WATCH_TRACED);
    if (tracee->stopped)
        tracee_resume(tracee, CALLS_UNSEEN, false, signal);
    tracee_free(tracee);
}

int ptrace_check_options(uint64_t options)
{
    /* Nothing can suspend the host's filter, so this is as on a Linux built without checkpoints. */
    return options & ~(uint64_t)(PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP) ? -EINVAL : 0;
}

int ptrace_check_clone(const struct task *task)
{
    return task->tracee && exited_count >= MAX_EXITED_TRACEES ? -EAGAIN : 0;
}

void tracee_send_stop(struct tracee *tracee, int code)
{
    thread_raise(&tracee->task->thread, &(siginfo_t){.si_signo = SIGSTOP, .si_code = code});
    signal_notify_task(tracee->task);
}

/* The host reports a leader's exit only after that of its last sibling. */
static bool has_exited(const struct task *task)
{
    return task->thread.state == THREAD_LOST ||
           (task->tid == task->process->pid && host_read_signals(task).blocked == UINT64_MAX);
}

int ptrace_attach(struct task *tracer, struct task *task, bool seize, unsigned options)
{
    if (task->process == tracer->process || task->thread.idle || !task_may_trace(tracer, task))
        return -EPERM;
    if (task->process->execing || task->exec)
        return -EAGAIN;
    if (task->tracee || has_exited(task))
        return -EPERM;
    struct tracee *tracee =
        exited_count < MAX_EXITED_TRACEES
            ? tracee_create(tracer, task, creds_capable(&tracer->caller.creds, CAP_SYS_PTRACE))
            : NULL;
    if (!tracee)
        return -ENOMEM;
    tracee->seized = seize;
    tracee->options = options;
    /* The tracer may read the code as soon as this returns. */
    ptrace_restore_code(tracer, task, (struct guest_range){0, MACHINE_ADDRESS_END});
    if (!seize)
        tracee_send_stop(tracee, SI_KERNEL);
    return 0;
}

int ptrace_trace_me(struct task *task)
{
    const struct process *parent = task->process->parent;
    if (task->tracee)
        return -EPERM;
    struct task *tracer = parent ? task_find(task->process->parent_tid) : NULL;
    if (parent && (!tracer || tracer->process != parent))
        tracer = process_leader(parent);
    /* csbx traces for nobody. Linux too succeeds without a tracer if the parent cannot be one any more. */
    if (!tracer || tracer->thread.idle)
        return 0;
    const struct creds *own = &task->caller.creds, *theirs = &tracer->caller.creds;
    if (own->permitted & ~theirs->permitted && !creds_capable(theirs, CAP_SYS_PTRACE))
        return -EPERM;
    return exited_count < MAX_EXITED_TRACEES &&
                   tracee_create(tracer, task, creds_capable(own, CAP_SYS_PTRACE))
               ? 0
               : -ENOMEM;
}

bool ptrace_forbids_privileges(const struct task *task)
{
    return task->tracee && !task->tracee->privileged;
}

static void release_tracees(struct task *tracer)
{
    list_for_each_safe (tracee, &tracer->process->tracees, struct tracee, link) {
        if (tracee->tracer != tracer)
            continue;
        if (tracee->task && tracee->options & PTRACE_O_EXITKILL)
            signal_send(tracee->process, SIGKILL);
        /* A signal whose stop the tracer has collected is lost with it. */
        tracee_detach(tracee, tracee->stopped && tracee->has_news && tracee->trap == TRAP_SIGNAL
                                  ? tracee->info.si_signo
                                  : 0);
    }
}

static void report_exit(struct tracee *tracee, int status)
{
    struct task *task = tracee->task;
    struct process *process = task->process;
    tracee->uid = task->caller.creds.user.real;
    tracee->task = NULL;
    tracee->stopped = false;
    task->tracee = NULL;
    exited_count++;
    /* A leader that a sibling's exec replaces goes without a word. */
    if (task->tid == process->pid && process->tasks.next != process->tasks.previous) {
        tracee_free(tracee);
        return;
    }
    int code = WIFEXITED(status) ? CLD_EXITED : WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
    /* The host signals a parent by itself. */
    tracee_announce(tracee, status, tracee_is_child_of_tracer(tracee) ? 0 : code);
}

void ptrace_task_exited(struct task *task, int wait_status)
{
    release_tracees(task);
    if (task->tracee)
        report_exit(task->tracee, wait_status);
    if (task->process->parent)
        ptrace_wake_waiters(task->process->parent);
}
