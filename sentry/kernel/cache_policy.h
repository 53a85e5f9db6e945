/*
 * The policy of the stub cache: which calls the stub, inside a guest thread on the fast path, may answer
 * without the sentry, and when that ends. sentry/fastpath/stub_cache.h is the mechanism. Linux's nearest
 * counterpart is the vDSO.
 *
 * A thread's stub can be given the result of a path lookup that the thread keeps repeating; the attributes of
 * the file that it has just opened; and the bytes that follow those that it has just read. Only cacheable
 * files qualify for these (sentry/vfs/cacheability.h). It can also be given facts that only its own calls
 * change, and permission to defer a close() that nobody waits for. The sentry applies a deferred close, and
 * advances the file position, before any guest can observe either.
 *
 * The caches of all threads are invalidated before any call that protocol/calls.def does not mark
 * KEEPS_CACHE, and by cacheability_note_change().
 */
#pragma once

#include "base/list.h"
#include "sentry/kernel/posting.h"

struct task_cache {
    struct list link;   /* in the list of tasks whose stubs may have something cached */
    unsigned delegated; /* the SLOT_MAY_ flags that the stub has been given */
    struct cached_file latest, reading;
    off_t start, end;    /* of the latest read, or of the bytes that were read ahead */
    uint64_t generation; /* cacheability_generation() at that read */
    bool read_ahead;
    struct slot_facts facts;
    uint64_t facts_version; /* of the descriptor table that `facts` describes */
    struct task_posting posting;

    /* What the current call has done. */
    bool follows_own; /* no sibling has made a call since the task's last */
    bool opened;
    size_t wanted_ahead;
};

/* Called before each run of a handler, and before the reply to a call that the sentry itself has answered. */
void stub_cache_begin_call(struct task *task, bool keeps_cache);
void stub_cache_end_call(struct task *task, long result);

void stub_cache_note_open(struct task *task, int fd, const struct file *file);
/* Records a read that returned all the bytes that it asked for. */
void stub_cache_note_read(struct task *task, int fd, const struct file *file, off_t start, size_t size);

/* Applies what the task's stub has done by itself: posted calls, a close, the position and the I/O counts. */
void stub_cache_settle(struct task *task);
/* The same for whichever task has last used this one's descriptors. */
void stub_cache_settle_table(const struct task *task);
/* The VFS's `invalidate_caches` callback: stubs forget the results, attributes and bytes that they hold. */
void stub_cache_invalidate_results(void);
void stub_cache_invalidate_all(void);
/* Settles the task's cache, and takes back what would outlast its next call. */
void stub_cache_forget(struct task *task);

/* Call before a task uses its descriptors outside a handler, and before it gives up their table. */
void stub_cache_claim_table(struct task *task);
void stub_cache_leave_table(struct task *task);
