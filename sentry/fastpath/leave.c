/* Taking a thread off the fast path for as long as it is watched, and hiding the fast path from a tracer. */
#include <string.h>

#include "base/clock.h"
#include "sentry/arch/registers.h"
#include "sentry/fastpath/space.h"
#include "sentry/platform/inspect.h"
#include "sentry/platform/internal.h"

/* A thread that takes longer to stop for an interrupt is in the host's kernel, and runs none of its own code.
 */
#define STOP_TIMEOUT (20 * MILLISECOND)

static bool may_run_code(const struct thread *thread)
{
    return (thread->state == THREAD_RUNNING || thread->state == THREAD_INTERRUPTED) &&
           !thread_is_at_stop(thread);
}

static void stop_others(const struct thread *thread)
{
    const struct list *threads = &thread->fast.space->threads;
    list_for_each (other, threads, struct thread, fast.link)
        if (other != thread && may_run_code(other))
            ptrace(PTRACE_INTERRUPT, other->host_tid, 0, 0);
    int64_t deadline = clock_now() + STOP_TIMEOUT;
    list_for_each (other, threads, struct thread, fast.link)
        if (other != thread && may_run_code(other))
            events_await_any(other->host_tid, deadline);
}

/* The program may have dropped the page since, or mapped something else there. */
static void restore_site(struct thread *thread, const struct site *site)
{
    uint8_t code[sizeof(site->original)];
    struct iovec local = {code, sizeof(code)};
    if (thread_force_copy(thread, FROM_GUEST, site->changed_at, local) != sizeof(code))
        return;
    for (size_t i = 0; i < sizeof(code); i++) {
        if (site->original[i] == site->rewritten[i])
            continue;
        if (code[i] != site->rewritten[i])
            return;
        code[i] = site->original[i];
    }
    thread_force_copy(thread, TO_GUEST, site->changed_at, local);
}

/* The trampolines stay, since other threads may be in them. */
void thread_restore_code(struct thread *thread)
{
    struct space *space = thread->fast.space;
    if (!space || space->restored)
        return;
    space->restored = true;
    if (!space->sites || !space->sites->count)
        return;
    stop_others(thread);
    for (size_t i = space->sites->count; i--;)
        restore_site(thread, &space->sites->items[i]);
}

void fast_leave(struct thread *thread, bool restore_code)
{
    registers now;
    thread_leave_stub(thread);
    if (restore_code)
        thread_restore_code(thread);
    if (!thread->fast.slot || !thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    if (registers_slot(&now) == thread->fast.slot->address) {
        registers_set_slot(&now, 0);
        thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
    }
    space_take_slot(thread);
}

bool thread_has_rewritten_code(const struct thread *thread, struct guest_range range)
{
    const struct space *space = thread->fast.space;
    for (size_t i = 0; space && !space->restored && space->sites && i < space->sites->count; i++) {
        const struct site *site = &space->sites->items[i];
        if (guest_range_bytes_before(range, (struct guest_range){site->changed_at, sizeof(site->original)}) <
            range.size)
            return true;
    }
    return false;
}

static uint64_t bytes_before_slot(struct guest_range range, const struct slot_record *slot)
{
    return slot ? guest_range_bytes_before(range, (struct guest_range){slot->address, sizeof(struct slot)})
                : range.size;
}

size_t fast_program_bytes(const struct thread *thread, struct guest_range range)
{
    const struct space *space = thread->fast.space;
    if (!space)
        return range.size;
    for (size_t i = 0; space->sites && i < SITES_MAX_REGIONS && space->sites->regions[i]; i++)
        range.size = guest_range_bytes_before(
            range, (struct guest_range){space->sites->regions[i], SITES_REGION_BYTES});
    if (!space->slots_mapped)
        return range.size;
    list_for_each (other, &space->threads, struct thread, fast.link)
        range.size = bytes_before_slot(range, other->fast.slot);
    list_for_each (spare, &space->spare_slots, struct slot_record, link)
        range.size = bytes_before_slot(range, spare);
    return range.size;
}
