/*
 * Injected calls. A thread at the stop of its own call can simply be given another. After that, or from a
 * notification, it has to go back and execute the instruction again, with signals held off meanwhile.
 */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sentry/arch/registers.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/watch_state.h"

static bool give_up(struct thread *thread)
{
    thread_kill_for(thread->host_tid,
                    "it could not make a call for the sentry, since the code for that has changed", 0);
    thread->state = THREAD_LOST;
    return false;
}

int inject_await_stop(struct thread *thread)
{
    int status = thread->state == THREAD_LOST ? -1 : events_await_stop(thread->host_tid);
    if (status < 0)
        thread->state = THREAD_LOST;
    else if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        thread->in_group_stop = true;
    if (thread->watched)
        thread->watch->stop = HOST_AFTER_CALL;
    return status;
}

/* Runs to the next entry to or exit from a call, and reads the registers there. */
static bool step(struct thread *thread, registers *now)
{
    for (long signal = 0; thread_ptrace(thread, PTRACE_SYSCALL, 0, (void *)signal);) {
        int status = inject_await_stop(thread);
        if (status < 0)
            break;
        if (WSTOPSIG(status) == SYSCALL_STOP)
            return thread_ptrace(thread, PTRACE_GETREGS, 0, now);
        signal = status >> 16 ? 0 : WSTOPSIG(status);
        /* Only SIGSTOP and faults get past the mask, and a fault means that the instruction is gone. */
        if (signal && signal != SIGSTOP)
            return give_up(thread);
        if (signal && thread_is_traced(thread)) {
            watch_defer_stop(thread);
            signal = 0;
        }
    }
    return false;
}

static bool stop_notified(struct thread *thread)
{
    thread_interrupt(thread, RESTART_ALWAYS);
    int status = inject_await_stop(thread);
    if (status >= 0 && status >> 16 != PTRACE_EVENT_STOP && WSTOPSIG(status) != SYSCALL_STOP)
        return give_up(thread);
    return thread_ptrace(thread, PTRACE_GETREGS, 0, &thread->registers);
}

static bool hold_signals(struct thread *thread)
{
    uint64_t all = UINT64_MAX;
    if (!thread->signals_held)
        thread->signals_held =
            thread_ptrace(thread, PTRACE_GETSIGMASK, sizeof(all), &thread->own_signal_mask) &&
            thread_ptrace(thread, PTRACE_SETSIGMASK, sizeof(all), &all);
    return thread->signals_held;
}

/* Leaves the thread at the entry to `call`. */
static bool enter(struct thread *thread, const struct call *call)
{
    bool at_entry = thread->state == THREAD_STOPPED;
    if (thread->state == THREAD_NOTIFIED && !stop_notified(thread))
        return false;
    registers now = thread->registers;
    if (at_entry) {
        registers_set_call(&now, call);
        return thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
    }
    /* A debugger may have a breakpoint on the program's own instruction. */
    if (thread_is_traced(thread))
        registers_set_instruction(&now, thread->stub_start);
    registers_repeat(&now, call);
    if (!hold_signals(thread) || !thread_ptrace(thread, PTRACE_SETREGS, 0, &now) || !step(thread, &now))
        return false;
    /* A sibling may have replaced the instruction. What step() lets through must be the sentry's call. */
    struct call entered = registers_call(&now);
    return (entered.number == call->number && !memcmp(entered.arg, call->arg, sizeof(call->arg))) ||
           give_up(thread);
}

long thread_inject(struct thread *thread, const struct call *call)
{
    registers now;
    if (thread->state == THREAD_POLLED)
        fast_withdraw(thread);
    if (thread->state == THREAD_SLEEPING || thread->state == THREAD_POLLED)
        return RESTART_IF_ALLOWED;
    bool pinned = placement_pin_sentry(true);
    placement_narrow(thread, PLACE_HERE);
    bool done = enter(thread, call) && step(thread, &now);
    placement_pin_sentry(pinned);
    if (!done)
        return -ESRCH;
    thread->state = THREAD_BORROWED;
    return registers_result(&now);
}

bool inject_add_fd(struct thread *thread, int fd, int number)
{
    const struct call notifying = {SYS_close, {(uint64_t)number}, 0};
    bool received = false, added = false;
    /* A signal that cannot be blocked can take the call away before it is received. */
    while (!received && enter(thread, &notifying) && thread_ptrace(thread, PTRACE_SYSCALL, 0, NULL)) {
        received = notify_await(thread);
        if (received) {
            added = notify_add_fd(thread, fd, number);
            notify_reply(thread, 0);
        }
        inject_await_stop(thread);
    }
    return added;
}

void thread_kill_by_seccomp(struct thread *thread, bool with_process)
{
    struct call fatal = {.number = with_process ? CALL_KILL_PROCESS : CALL_KILL_THREAD};
    if (enter(thread, &fatal) && thread_ptrace(thread, PTRACE_CONT, 0, NULL))
        thread->state = THREAD_RUNNING;
}

bool inject_borrow(struct thread *thread)
{
    if (thread->state == THREAD_NOTIFIED && stop_notified(thread))
        thread->state = THREAD_BORROWED;
    else if (thread->state == THREAD_STOPPED)
        thread_inject(thread, &(struct call){.number = SYS_gettid});
    return thread->state == THREAD_BORROWED;
}

void inject_repeat_call(struct thread *thread, enum thread_state state)
{
    registers own = thread->registers;
    registers_repeat(&own, &thread->call);
    if (thread_ptrace(thread, PTRACE_SETREGS, 0, &own))
        thread->state = state;
    inject_release(thread);
}

void inject_release(struct thread *thread)
{
    if (thread->signals_held)
        thread_ptrace(thread, PTRACE_SETSIGMASK, sizeof(thread->own_signal_mask), &thread->own_signal_mask);
    thread->signals_held = false;
    /* It was made to run on through a group stop. This has it report the stop anew, if that still lasts. */
    if (thread->in_group_stop)
        thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL);
    thread_resume(thread, PTRACE_CONT, 0);
}
