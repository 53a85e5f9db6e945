/*
 * A signal handler must never see the stub: it may jump away, fork, unwind the stack or make calls of its
 * own. So a thread that is about to take a signal is put before its call, after it, or in it as an
 * interrupted one.
 */
#include "sentry/arch/registers.h"
#include "sentry/fastpath/space.h"
#include "sentry/platform/internal.h"

static bool is_in(guest_address address, guest_address start, guest_address end)
{
    return address >= start && address < end;
}

/*
 * Leaves the thread at the trampoline's plain call or just after it. Returns whether the call has not begun.
 */
static bool leave_slot(struct slot_record *slot, registers *now)
{
    struct slot *shared = slot->shared;
    struct slot_registers saved = shared->registers;
    enum slot_state state = shared->state;
    bool answered = state == SLOT_ANSWERED || state == SLOT_ANSWERED_NOTIFY;
    bool waiting = state == SLOT_NOTIFY && slot->in_call && slot->thread->state == THREAD_INTERRUPTED;
    if (answered || waiting)
        windows_deliver(slot);
    windows_close(slot);
    shared->state = SLOT_FILLING;

    registers_restore_from_slot(now, &saved,
                                registers_instruction(now) != slot->thread->fast.space->resident.saved);
    answered |= state == SLOT_DONE;
    if (answered)
        registers_finish_call(now, shared->result);
    else if (waiting)
        registers_set_result(now, RESTART_IF_ALLOWED);
    else
        registers_finish_call(now, (long)saved.number);
    registers_set_instruction(now, saved.plain_call + (answered || waiting ? SITES_CALL_BYTES : 0));
    return !answered && !waiting;
}

static void leave_added_code(const struct space *space, registers *now)
{
    const struct site *site = sites_find(space->sites, registers_instruction(now));
    if (!site)
        return;
    guest_address origin = site_origin(site, registers_instruction(now));
    if (origin == site->address + SITES_CALL_BYTES && registers_instruction(now) != site->moved)
        registers_set_return(now, origin);
    else
        registers_set_instruction(now, origin);
}

bool fast_unwind(struct thread *thread, const siginfo_t *info)
{
    const struct space *space = thread->fast.space;
    registers now;
    if (!space || !space->sites || !thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return false;
    const struct stub_resident *stub = &space->resident;
    guest_address at = registers_instruction(&now);
    /* A program that steps through itself would never get past a site if it were put back at each step. */
    if (info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE &&
        (is_in(at, stub->start, stub->end) || sites_find(space->sites, at)))
        return true;
    bool faulted = (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) && info->si_code > 0;
    bool in_stub = true, before_call = true;
    if (is_in(at, stub->entry, stub->saved))
        registers_leave_entry(&now);
    else if (thread->fast.slot && is_in(at, stub->start, stub->end))
        before_call = leave_slot(thread->fast.slot, &now);
    else
        in_stub = false;

    /* After a bad pointer the real call is made, for the sentry to give its error. */
    if (!(in_stub && faulted && before_call))
        leave_added_code(space, &now);
    if (registers_instruction(&now) != at)
        thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
    return in_stub && faulted;
}
