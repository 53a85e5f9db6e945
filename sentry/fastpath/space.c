/* The lifetime of a `struct space`, and telling the stub's notifications from the program's own. */
#include "sentry/fastpath/space.h"

#include <string.h>

#include "base/memory.h"
#include "sentry/arch/cycles.h"
#include "sentry/arch/registers.h"
#include "sentry/platform/internal.h"

static void join(struct thread *thread, struct space *space)
{
    thread->fast.space = space;
    list_append(&space->threads, &thread->fast.link);
}

static void join_new(struct thread *thread, const struct stub_resident *resident, const struct sites *sites)
{
    struct space *space = memory_alloc(sizeof(*space));
    struct sites *copy = sites ? memory_alloc_raw(sizeof(*copy)) : NULL;
    if (!space || (sites && !copy)) {
        memory_free(space);
        memory_free(copy);
        return;
    }
    space->resident = *resident;
    space->sites = sites ? memcpy(copy, sites, sizeof(*copy)) : NULL;
    list_init(&space->threads);
    list_init(&space->spare_slots);
    join(thread, space);
}

void thread_note_stub(struct thread *thread, const struct stub_resident *resident)
{
    cycles_calibrate();
    thread->stub =
        (struct guest_range){resident->start, ROUND_UP(resident->end, PAGE_BYTES) - resident->start};
    if (platform.options.fast_path != FAST_PATH_OFF && !thread->fast.space)
        join_new(thread, resident, NULL);
}

void thread_note_ignored_fault(struct thread *thread)
{
    thread->may_ignore_faults = true;
    if (!thread->fast.space)
        return;
    list_for_each (other, &thread->fast.space->threads, struct thread, fast.link) {
        other->may_ignore_faults = true;
        if (other->fast.slot)
            other->fast.slot->shared->may_copy = false;
    }
}

void fast_inherit(struct thread *child, const struct thread *parent, bool shares_memory)
{
    struct space *space = parent->fast.space;
    registers now;
    child->may_ignore_faults = parent->may_ignore_faults;
    if (space && shares_memory)
        join(child, space);
    else if (space)
        join_new(child, &space->resident, space->sites);
    if (space && child->fast.space)
        child->fast.space->restored = space->restored;
    if (parent->fast.slot && thread_ptrace(child, PTRACE_GETREGS, 0, &now) &&
        registers_slot(&now) == parent->fast.slot->address) {
        registers_set_slot(&now, 0);
        thread_ptrace(child, PTRACE_SETREGS, 0, &now);
    }
}

void space_take_slot(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    if (!slot)
        return;
    platform.callbacks->losing_slot(thread);
    poller_forget(slot);
    windows_close(slot);
    stub_cache_invalidate(slot);
    slot->shared->cache = 0;
    slot->thread = NULL;
    list_append(&thread->fast.space->spare_slots, &slot->link);
    thread->fast.slot = NULL;
}

void fast_release(struct thread *thread)
{
    struct space *space = thread->fast.space;
    if (!space)
        return;
    space_take_slot(thread);
    list_remove(&thread->fast.link);
    thread->fast = (struct thread_fast){0};
    if (!list_empty(&space->threads))
        return;
    list_for_each_safe (spare, &space->spare_slots, struct slot_record, link)
        slot_free(spare);
    memory_free(space->sites);
    memory_free(space);
}

guest_address space_origin(const struct space *space, guest_address next_instruction)
{
    const struct site *site = sites_find(space->sites, next_instruction);
    return site ? site_origin(site, next_instruction) : next_instruction;
}

void fast_stopped(struct thread *thread, struct call *call)
{
    if (thread->fast.slot)
        windows_close(thread->fast.slot);
    if (thread->fast.space)
        call->next_instruction = space_origin(thread->fast.space, call->next_instruction);
}

bool fast_take_call(struct thread *thread, struct call *call, enum thread_state arrival)
{
    const struct space *space = thread->fast.space;
    if (!space)
        return false;
    if (thread->fast.slot &&
        call->next_instruction - space->resident.start < space->resident.end - space->resident.start) {
        slot_notified(thread->fast.slot, call, arrival);
        return true;
    }
    if (thread->state == THREAD_RUNNING && prepare_is_due(thread, call)) {
        thread->call = *call;
        thread->state = arrival;
        prepare_thread(thread);
        return true;
    }
    fast_stopped(thread, call);
    return false;
}

bool fast_called_from_elsewhere(const struct thread *thread, int processor)
{
    return thread->fast.slot && thread->fast.slot->shared->processor != (uint32_t)processor;
}
