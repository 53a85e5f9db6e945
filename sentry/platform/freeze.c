#include "sentry/platform/freeze.h"

#include <errno.h>

#include "sentry/platform/held.h"
#include "sentry/platform/internal.h"

static bool is_at_stop(const struct thread *thread)
{
    registers now;
    return !ptrace(PTRACE_GETREGS, thread->host_tid, 0, &now);
}

void thread_begin_freeze(struct thread *thread)
{
    if (thread_in_killable_wait(thread))
        thread_interrupt(thread, RESTART_ALWAYS);
    else
        thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL);
}

bool thread_await_freeze(struct thread *thread, int64_t deadline)
{
    if (thread->state == THREAD_LOST || thread_waits_for_vfork(thread))
        return false;
    return is_at_stop(thread) || (events_await_any(thread->host_tid, deadline) && is_at_stop(thread));
}

void thread_finish_freeze(struct thread *thread)
{
    thread->state = THREAD_LOST;
}

ssize_t thread_read_frozen(const struct thread *thread, guest_address from, void *to, size_t size)
{
    const struct guest_range range = {from, size};
    platform.callbacks->before_copy(size);
    ssize_t moved =
        process_vm_readv(thread->host_tid, &(struct iovec){to, size}, 1, (const void *)&range, 1, 0);
    return moved >= 0 ? moved : errno == ESRCH ? -ESRCH : 0;
}

void thread_deliver_frozen(const struct thread *thread, int signal)
{
    trace_or_kill(PTRACE_CONT, thread->host_tid, 0, (void *)(long)signal);
}

void thread_kill_frozen_by_seccomp(const struct thread *thread)
{
    registers now;
    if (!trace_or_kill(PTRACE_GETREGS, thread->host_tid, 0, &now))
        return;
    registers_set_call(&now, &(struct call){.number = CALL_KILL_PROCESS});
    if (trace_or_kill(PTRACE_SETREGS, thread->host_tid, 0, &now))
        thread_deliver_frozen(thread, 0);
}
