/* Filling and invalidating the stub cache in a slot. */
#include "sentry/fastpath/stub_cache.h"

#include <string.h>

#include "sentry/fastpath/space.h"
#include "sentry/platform/internal.h"

_Static_assert(sizeof(struct stat) == MACHINE_STAT_BYTES, "the stub has no C library to ask");

bool thread_has_stub_cache(const struct thread *thread)
{
    return thread->fast.slot && !thread->watched;
}

bool thread_repeats_lookup(const struct thread *thread)
{
    const struct slot_record *slot = thread->fast.slot;
    return slot && slot->in_call && slot->shared->repeats_lookup && slot->windows[0].is_lookup_name;
}

void thread_cache_answer(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    /* What has not passed through a window, the stub has not seen. */
    for (int i = 0; i < SLOT_WINDOWS; i++)
        if (slot->windows[i].use != SLOT_UNUSED && !slot->windows[i].covered)
            return;
    slot->shared->answer_generation = slot->generation;
}

void thread_cache_status(struct thread *thread, const struct stat *status)
{
    struct slot_record *slot = thread->fast.slot;
    memcpy(slot->shared->status, status, sizeof(*status));
    slot->shared->status_generation = slot->generation;
}

void thread_cache_bytes(struct thread *thread, off_t start, size_t size, bool last)
{
    struct slot_record *slot = thread->fast.slot;
    slot->shared->ahead_start = (uint64_t)start;
    slot->shared->ahead_size = (uint32_t)size;
    slot->shared->ahead_ends_file = last;
    slot->shared->ahead_generation = slot->generation;
}

void *thread_read_ahead_buffer(struct thread *thread)
{
    return thread->fast.slot->shared->ahead;
}

void stub_cache_invalidate(struct slot_record *slot)
{
    __atomic_store_n(&slot->shared->generation, ++slot->generation, __ATOMIC_SEQ_CST);
}

void thread_invalidate_cache(struct thread *thread)
{
    if (thread->fast.slot)
        stub_cache_invalidate(thread->fast.slot);
}

void thread_cache_facts(struct thread *thread, const struct slot_facts *facts)
{
    thread->fast.slot->shared->facts = *facts;
}

void thread_allow_posting(struct thread *thread, const struct slot_postable *postable)
{
    memcpy(&thread->fast.slot->shared->postable, postable,
           postable->epoll_fd < 0 ? offsetof(struct slot_postable, members) : sizeof(*postable));
}

void thread_set_credit(struct thread *thread, int fd, struct slot_credit credit)
{
    thread->fast.slot->shared->credits[fd] = credit;
}

void *thread_peek_buffer(struct thread *thread)
{
    return thread->fast.slot->shared->peeked;
}

size_t thread_count_posted(const struct thread *thread)
{
    return __atomic_load_n(&thread->fast.slot->shared->cache, __ATOMIC_ACQUIRE) >> SLOT_POSTED_SHIFT;
}

void thread_forbid_posting(struct thread *thread)
{
    __atomic_fetch_and(&thread->fast.slot->shared->cache, ~SLOT_MAY_POST, __ATOMIC_SEQ_CST);
}

bool thread_read_posted(const struct thread *thread, size_t index, struct slot_posted *out)
{
    if (index >= SLOT_POSTED_CALLS)
        return false;
    *out = *(const volatile struct slot_posted *)&thread->fast.slot->shared->posted[index];
    return out->bytes_start <= out->bytes_end && out->bytes_end <= SLOT_POSTED_BYTES;
}

void *thread_posted_bytes(const struct thread *thread, const struct slot_posted *posted)
{
    return thread->fast.slot->shared->posted_bytes + posted->bytes_start;
}

bool thread_has_closed(const struct thread *thread)
{
    return __atomic_load_n(&thread->fast.slot->shared->cache, __ATOMIC_ACQUIRE) & SLOT_HAS_CLOSED;
}

unsigned thread_cache_descriptors(struct thread *thread, struct cached_descriptors cache)
{
    struct slot *shared = thread->fast.slot->shared;
    if (fd_injection_must_close(thread, cache.latest))
        cache.what &= ~SLOT_MAY_CLOSE;
    shared->latest_fd = cache.latest;
    shared->reading_fd = cache.reading;
    __atomic_store_n(&shared->cache, cache.what | (uint32_t)cache.position << SLOT_POSITION_SHIFT,
                     __ATOMIC_RELEASE);
    return cache.what;
}

struct descriptor_uses thread_recall_descriptors(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    uint32_t cache = __atomic_load_n(&slot->shared->cache, __ATOMIC_ACQUIRE);
    if (cache & SLOT_MAY_ANY)
        cache = __atomic_exchange_n(&slot->shared->cache, 0, __ATOMIC_SEQ_CST);
    struct slot_read_counts counts = {0};
    if (cache & SLOT_HAS_READ)
        counts = slot->shared->read_counts[!!(cache & SLOT_SECOND_COUNTS)];
    return (struct descriptor_uses){cache & SLOT_HAS_CLOSED, slot_position_in(cache), counts.calls,
                                    counts.bytes, cache >> SLOT_POSTED_SHIFT};
}
