#include "sentry/platform/held.h"

#include <linux/rseq.h>

#include "sentry/arch/registers.h"
#include "sentry/platform/watch_state.h"

bool thread_is_held(const struct thread *thread)
{
    if (thread_is_trapped(thread))
        return platform.holding && !thread_waits_for_vfork(thread);
    return !list_empty(&thread->held_link) && thread->state != THREAD_LOST;
}

bool thread_waits_for_vfork(const struct thread *thread)
{
    const struct thread *child = thread_find(thread->vfork_child);
    return child && child->vfork_parent == thread->host_tid;
}

/*
 * The address of the thread's rseq_cs pointer, or 0. The host clears that pointer when the thread runs an
 * injected call outside the sequence, and would later let it go on in mid-sequence.
 */
static guest_address find_rseq_pointer(const struct thread *thread)
{
    struct __ptrace_rseq_configuration rseq = {0};
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->host_tid, sizeof(rseq), &rseq);
    return rseq.rseq_abi_pointer ? rseq.rseq_abi_pointer + offsetof(struct rseq, rseq_cs) : 0;
}

/* Gives the thread these registers. While the hold lasts it stops again before it runs any instruction. */
static bool stop_again(struct thread *thread, registers *wanted)
{
    if (!thread_ptrace(thread, PTRACE_SETREGS, 0, wanted))
        return false;
    inject_release(thread);
    thread->held_status = inject_await_stop(thread);
    return thread->held_status >= 0;
}

static bool run_in(struct thread *thread, void (*use)(struct thread *thread))
{
    registers own;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &own))
        return false;
    /* A call that the sentry has not handled yet is made again after the release. */
    if (thread->held_status >> 16 == PTRACE_EVENT_SECCOMP) {
        struct call call = registers_call(&own);
        registers_repeat(&own, &call);
        if (!stop_again(thread, &own))
            return false;
    }
    uint64_t sequence = 0;
    guest_address rseq_pointer = find_rseq_pointer(thread);
    if (rseq_pointer)
        guest_read(&thread->memory, rseq_pointer, &sequence, sizeof(sequence));

    thread->registers = own;
    registers_set_instruction(&thread->registers, thread->stub_start);
    thread->state = THREAD_BORROWED;
    use(thread);
    if (sequence)
        guest_write(&thread->memory, rseq_pointer, &sequence, sizeof(sequence));
    return stop_again(thread, &own);
}

void thread_use_held(struct thread *thread, void (*use)(struct thread *thread))
{
    if (thread_is_trapped(thread)) {
        watch_leave_call_stop(thread);
        thread->held_status = 0;
    }
    const struct thread before = *thread;
    if (thread->watched)
        thread->watch->lent = true;
    bool alive = run_in(thread, use);
    if (thread->watched)
        thread->watch->lent = false;
    if (!alive) {
        list_remove(&thread->held_link);
        return;
    }
    thread->state = before.state;
    thread->registers = before.registers;
}
