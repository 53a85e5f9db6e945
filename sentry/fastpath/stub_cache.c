/* Writing grants into a slot, and taking them back. */
#include "sentry/fastpath/stub_cache.h"

#include <string.h>

#include "sentry/fastpath/space.h"
#include "sentry/platform/internal.h"

_Static_assert(sizeof(struct stat) == SLOT_STATUS_BYTES, "the stub has no C library to ask");

bool thread_takes_grants(const struct thread *thread)
{
    return thread->fast.slot;
}

bool thread_asks_again(const struct thread *thread)
{
    const struct slot_record *slot = thread->fast.slot;
    return slot && slot->in_call && slot->shared->asks_again && slot->windows[0].names_question;
}

void thread_grant_answer(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    /* What has not passed through a window, the stub has not seen. */
    for (int i = 0; i < SLOT_WINDOWS; i++)
        if (slot->windows[i].use != SLOT_UNUSED && !slot->windows[i].covered)
            return;
    slot->shared->answer_era = slot->era;
}

void thread_grant_status(struct thread *thread, const struct stat *status)
{
    struct slot_record *slot = thread->fast.slot;
    memcpy(slot->shared->status, status, sizeof(*status));
    slot->shared->status_era = slot->era;
}

void thread_grant_bytes(struct thread *thread, off_t start, size_t size, bool last)
{
    struct slot_record *slot = thread->fast.slot;
    slot->shared->ahead_start = (uint64_t)start;
    slot->shared->ahead_size = (uint32_t)size;
    slot->shared->ahead_ends_file = last;
    slot->shared->ahead_era = slot->era;
}

void *thread_room_for_bytes(struct thread *thread)
{
    return thread->fast.slot->shared->ahead;
}

void grants_void(struct slot_record *slot)
{
    __atomic_store_n(&slot->shared->era, ++slot->era, __ATOMIC_SEQ_CST);
}

void thread_void_grants(struct thread *thread)
{
    if (thread->fast.slot)
        grants_void(thread->fast.slot);
}

unsigned thread_grant_descriptors(struct thread *thread, struct descriptor_grants grants)
{
    struct slot *shared = thread->fast.slot->shared;
    if (loans_are_due_back(thread, grants.latest))
        grants.what &= ~SLOT_MAY_CLOSE;
    shared->latest_fd = grants.latest;
    shared->reading_fd = grants.reading;
    __atomic_store_n(&shared->grants, grants.what | (uint32_t)grants.position << SLOT_POSITION_SHIFT,
                     __ATOMIC_RELEASE);
    return grants.what;
}

struct descriptor_uses thread_recall_descriptors(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    if (!slot)
        return thread->fast.final_uses;
    uint32_t grants = __atomic_load_n(&slot->shared->grants, __ATOMIC_ACQUIRE);
    if (grants & SLOT_MAY_ANY)
        grants = __atomic_exchange_n(&slot->shared->grants, 0, __ATOMIC_SEQ_CST);
    struct slot_read_counts counts = {0};
    if (grants & SLOT_HAS_READ)
        counts = slot->shared->read_counts[!!(grants & SLOT_SECOND_COUNTS)];
    return (struct descriptor_uses){grants & SLOT_HAS_CLOSED, grants >> SLOT_POSITION_SHIFT, counts.calls,
                                    counts.bytes};
}
