/*
 * The stub cache: what a thread with a slot may answer by itself, without the sentry. The kernel
 * (sentry/kernel/cache_policy.h) fills it just before a reply, and invalidates it when an answer may have
 * changed. The thread can forge any entry, but deceives only itself; the caller must check what the thread
 * claims to have used.
 */
#pragma once

#include <sys/stat.h>

#include "sentry/platform/thread.h"
#include "sentry/stub/slot.h"

/* A watched thread is about to lose its slot, and so has none. */
bool thread_has_stub_cache(const struct thread *thread);
/* Is the present call a lookup that the thread has lately made before? */
bool thread_repeats_lookup(const struct thread *thread);

/* What the next three cache is valid until thread_invalidate_cache(). */
/* The answer to the present lookup. */
void thread_cache_answer(struct thread *thread);
/* The attributes of the file that thread_cache_descriptors() calls the latest. */
void thread_cache_status(struct thread *thread, const struct stat *status);
/* The first `size` bytes of thread_read_ahead_buffer(), which are a file's from `start`. */
void thread_cache_bytes(struct thread *thread, off_t start, size_t size, bool last);
/* SLOT_AHEAD_BYTES in the slot, which the guest can write too. */
void *thread_read_ahead_buffer(struct thread *thread);
void thread_invalidate_cache(struct thread *thread);

/* What the stub answers from under SLOT_MAY_USE_FACTS. */
void thread_cache_facts(struct thread *thread, const struct slot_facts *facts);
/* What the stub may post under SLOT_MAY_POST. */
void thread_allow_posting(struct thread *thread, const struct slot_postable *postable);
/* `fd` is below SLOT_KNOWN_FDS. */
void thread_set_credit(struct thread *thread, int fd, struct slot_credit credit);
/* SLOT_PEEKED_BYTES in the slot. */
void *thread_peek_buffer(struct thread *thread);
/* How many calls the stub claims to have posted since thread_cache_descriptors(). */
size_t thread_count_posted(const struct thread *thread);
/* After this, that count grows no more. */
void thread_forbid_posting(struct thread *thread);
/* Copies a posted call. Returns false if there is no such entry, or its bytes are out of bounds. */
bool thread_read_posted(const struct thread *thread, size_t index, struct slot_posted *out);
/* The bytes of a call that thread_read_posted() has accepted. The guest can still write them. */
void *thread_posted_bytes(const struct thread *thread, const struct slot_posted *posted);
/* Whether the sentry is polling, and so will find a posted call though no other follows. */
bool poller_is_polling(void);

/* What a thread claims to have done with its cached descriptors. */
struct descriptor_uses {
    bool closed;
    size_t position;
    uint64_t reads, bytes_read;
    size_t posted;
};

struct cached_descriptors {
    unsigned what;   /* SLOT_MAY_ flags */
    int latest;      /* the descriptor that the stub may close or stat */
    int reading;     /* the descriptor that was read ahead */
    size_t position; /* its file position, within the bytes read ahead */
};

/*
 * Lets the stub answer calls on these descriptors until thread_recall_descriptors(). Returns the flags that
 * it has set, which may be fewer.
 */
unsigned thread_cache_descriptors(struct thread *thread, struct cached_descriptors cache);

/* Whether the stub has used its permission to close. */
bool thread_has_closed(const struct thread *thread);
/* Revokes those permissions, and returns what the stub did with them. */
struct descriptor_uses thread_recall_descriptors(struct thread *thread);
