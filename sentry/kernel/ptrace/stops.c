/* Which traps are ptrace stops, what the tracer is told of them, and going on from them. */
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sentry/kernel/call.h"
#include "sentry/kernel/failure.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/ptrace/internal.h"
#include "sentry/kernel/ptrace/wait.h"
#include "sentry/kernel/signals.h"

/* PTRACE_GETEVENTMSG at a system call's stops. */
#define MESSAGE_CALL_ENTRY 1
#define MESSAGE_CALL_EXIT 2

#define HARMLESS_SIGNALS \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | \
     SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

void tracee_announce(struct tracee *tracee, int status, int code)
{
    struct process *tracer = tracee->tracer->process;
    tracee->status = status;
    tracee->has_news = true;
    list_remove(&tracee->link);
    list_append(&tracer->tracees, &tracee->link);
    ptrace_wake_waiters(tracer);
    if (code)
        signal_child_changed(tracer, tracee->tid, code,
                             code == CLD_EXITED ? WEXITSTATUS(status)
                                                : (WIFSTOPPED(status) ? status >> 8 : status) & 0x7f);
}

/* `cause` is the stop's signal, with its event in the next byte. */
static bool stop(struct tracee *tracee, int cause, uint64_t message, const siginfo_t *info)
{
    tracee->uid = tracee->task->caller.creds.user.real;
    tracee->info = (siginfo_t){.si_signo = cause & 0x7f, .si_code = cause};
    tracee->info.si_pid = tracee->tid;
    tracee->info.si_uid = tracee->uid;
    if (info)
        tracee->info = *info;
    tracee->message = message;
    tracee->stopped = true;
    bool is_job_control = tracee->trap == TRAP_GROUP_STOP || tracee->trap == TRAP_INTERRUPT;
    tracee_announce(tracee, W_STOPCODE(cause), is_job_control ? CLD_STOPPED : CLD_TRAPPED);
    return true;
}

static bool wants(const struct tracee *tracee, int event)
{
    return event && tracee->options & 1U << event;
}

static bool stop_for_event(struct tracee *tracee, int event, uint64_t message)
{
    return wants(tracee, event) && stop(tracee, SIGTRAP | event << 8, message, NULL);
}

static bool stop_for_call(struct tracee *tracee, uint64_t message)
{
    return stop(tracee, SIGTRAP | (tracee->options & PTRACE_O_TRACESYSGOOD ? 0x80 : 0), message, NULL);
}

static bool stop_for_exec(struct tracee *tracee)
{
    pid_t former = tracee->tid;
    tracee->tid = tracee->task->tid;
    if (!wants(tracee, PTRACE_EVENT_EXEC) && !tracee->seized)
        signal_raise(tracee->task, SIGTRAP);
    return stop_for_event(tracee, PTRACE_EVENT_EXEC, (uint64_t)former);
}

static bool stop_for_step(struct tracee *tracee, guest_address next_instruction)
{
    siginfo_t info = {.si_signo = SIGTRAP, .si_code = TRAP_BRKPT};
    memcpy(&info.si_addr, &next_instruction, sizeof(info.si_addr));
    return tracee->calls != CALLS_EMULATED && stop(tracee, SIGTRAP, 0, &info);
}

static bool is_fatal(const struct task *task, int signal)
{
    struct signal_sets sets = host_read_signals(task);
    return task->process != kernel.init &&
           !(SIGNAL_BIT(signal) & (HARMLESS_SIGNALS | sets.blocked | sets.ignored | sets.caught));
}

bool ptrace_trapped(struct task *task, enum trap trap, long value, const siginfo_t *info)
{
    struct tracee *tracee = task->tracee;
    tracee->trap = trap;
    switch (trap) {
    case TRAP_CALL_ENTRY:
        return tracee->calls != CALLS_UNSEEN && stop_for_call(tracee, MESSAGE_CALL_ENTRY);
    case TRAP_CALL_EXIT:
        return tracee->calls == CALLS_STOP && stop_for_call(tracee, MESSAGE_CALL_EXIT);
    case TRAP_SECCOMP:
        return stop_for_event(tracee, PTRACE_EVENT_SECCOMP, (uint64_t)value);
    case TRAP_CLONE:
        return stop_for_event(tracee, tracee->clone_event, (uint64_t)tracee->new_child);
    case TRAP_VFORK_DONE:
        return stop_for_event(tracee, PTRACE_EVENT_VFORK_DONE, (uint64_t)tracee->new_child);
    case TRAP_EXEC:
        return stop_for_exec(tracee);
    case TRAP_EXIT:
        return stop_for_event(tracee, PTRACE_EVENT_EXIT, (uint64_t)value);
    case TRAP_FATAL_SIGNAL:
        return wants(tracee, PTRACE_EVENT_EXIT) && is_fatal(task, (int)value) &&
               stop_for_event(tracee, PTRACE_EVENT_EXIT, (uint64_t)value);
    case TRAP_STEP:
        return stop_for_step(tracee, (guest_address)value);
    case TRAP_SIGNAL:
        return stop(tracee, (int)value, 0, info);
    case TRAP_GROUP_STOP:
    case TRAP_INTERRUPT:
        if (tracee->seized)
            return stop(tracee, (int)value | PTRACE_EVENT_STOP << 8, 0, NULL);
        return trap == TRAP_GROUP_STOP && stop(tracee, (int)value, 0, &(siginfo_t){0});
    }
    return false;
}

static int clone_event_for(uint64_t flags)
{
    if (flags & CLONE_UNTRACED)
        return 0;
    if (flags & CLONE_VFORK)
        return PTRACE_EVENT_VFORK;
    return (flags & CSIGNAL) == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
}

void ptrace_cloned(struct task *parent, struct task *child)
{
    struct tracee *creator = parent->tracee;
    const struct call *call = &parent->thread.call;
    uint64_t flags =
        call->number == SYS_clone ? call->arg[0] : SIGCHLD | (call->number == SYS_vfork ? CLONE_VFORK : 0);
    creator->clone_event = clone_event_for(flags);
    creator->new_child = child->tid;
    if (!wants(creator, creator->clone_event) && !(flags & CLONE_PTRACE))
        return;
    struct tracee *tracee = tracee_create(creator->tracer, child, creator->privileged);
    if (!tracee) {
        failure_kill(child, "the sentry has no memory left to trace it", 0);
        return;
    }
    tracee->seized = creator->seized;
    tracee->options = creator->options;
    if (tracee->seized)
        thread_request_trap(&child->thread);
    else
        tracee_send_stop(tracee, SI_USER);
}

/* The siginfo of the signal that the tracer has the tracee take, in place of the one that stopped it. */
static siginfo_t injected_signal(const struct tracee *tracee, int signal)
{
    if (signal == tracee->info.si_signo)
        return tracee->info;
    siginfo_t info = {.si_signo = signal, .si_code = SI_USER};
    info.si_pid = tracee->tracer->tid;
    info.si_uid = tracee->tracer->caller.creds.user.real;
    return info;
}

void tracee_resume(struct tracee *tracee, enum traced_calls calls, bool step, int signal)
{
    struct task *task = tracee->task;
    bool skips_call = tracee->calls == CALLS_EMULATED && tracee->trap == TRAP_CALL_ENTRY;
    siginfo_t info = injected_signal(tracee, signal);
    tracee->calls = calls;
    tracee->stopped = tracee->has_news = false;
    task->process->was_killed |= signal == SIGKILL;
    if (signal && (tracee->trap == TRAP_CALL_ENTRY || tracee->trap == TRAP_CALL_EXIT)) {
        thread_raise(&task->thread, &(siginfo_t){.si_signo = signal, .si_code = SI_KERNEL});
        signal_notify_task(task);
    }
    thread_untrap(&task->thread, (step ? UNTRAP_STEP : 0) | (skips_call ? UNTRAP_SKIP_CALL : 0),
                  signal ? &info : NULL);
}

void tracee_listen(struct tracee *tracee)
{
    tracee->stopped = tracee->has_news = false;
    thread_untrap(&tracee->task->thread, UNTRAP_LISTEN, NULL);
}

void tracee_interrupt(struct tracee *tracee)
{
    thread_request_trap(&tracee->task->thread);
    call_interrupt(tracee->task);
}
