/*
 * Grants: what a thread with a slot may answer by itself. They are made just before a reply. The thread can
 * forge any of them, and so deceive itself; what it claims to have used is for the caller to check.
 */
#pragma once

#include <sys/stat.h>

#include "sentry/platform/thread.h"
#include "sentry/stub/slot.h"

bool thread_has_stub_cache(const struct thread *thread);
/* Is the present call a question about a name that the thread has lately asked before? */
bool thread_repeats_lookup(const struct thread *thread);

/* These three hold until thread_invalidate_cache(). */
/* The answer to the present call, for the same question. */
void thread_cache_answer(struct thread *thread);
/* The attributes of the file that thread_cache_descriptors() calls the latest. */
void thread_cache_status(struct thread *thread, const struct stat *status);
/* The first `size` bytes of thread_read_ahead_buffer(), which are a file's from `start`. */
void thread_cache_bytes(struct thread *thread, off_t start, size_t size, bool last);
/* SLOT_AHEAD_BYTES that the guest can write too. */
void *thread_read_ahead_buffer(struct thread *thread);
void thread_invalidate_cache(struct thread *thread);

struct cached_descriptors {
    unsigned what;   /* SLOT_MAY_ flags */
    int latest;      /* to close, and that the status is of */
    int reading;     /* that the bytes are of */
    size_t position; /* of that one, within the bytes */
};

/* Until thread_recall_descriptors(). Returns what was granted, which may be less. */
unsigned thread_cache_descriptors(struct thread *thread, struct cached_descriptors cache);

/* Also works once, after the thread has exited. */
struct descriptor_uses thread_recall_descriptors(struct thread *thread);
