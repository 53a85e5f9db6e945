/*
 * Posted calls: those that are sure to succeed, which the stub queues in its slot and returns from at once,
 * like the posted writes of a bus. The sentry applies the queue before the thread's next real call, and
 * before any call through which another task could look.
 *
 * A thread may post changes to the epoll set, and to the POSIX locks of the file, on which it has last made
 * such a call; and what it has credit for (credits.h). What it posts is as untrusted as any argument.
 */
#pragma once

#include "sentry/kernel/credits.h"

struct task_posting {
    struct cached_file epoll, locked;
    uint64_t epoll_version; /* that `allowed` describes */
    uint64_t table_version; /* at the latest posting_forget_closed() */
    struct task_credits credits;
    struct slot_postable allowed;
    bool is_open;   /* from posting_allow() to posting_end() */
    size_t applied; /* of the calls in the queue */
};

/* Called after a successful epoll_ctl, and for a request of a POSIX lock. */
void posting_note_epoll(struct task *task, struct cached_file epoll, int operation, int fd, uint32_t events);
void posting_note_lock(struct task *task, struct cached_file locked);

/* Drops what is known of descriptors that have been closed since, or of all. */
void posting_forget_closed(struct task *task);
void posting_forget_descriptors(struct task *task);

/*
 * Tells the stub what it may post. If that is anything, returns true, and posting_end() must follow.
 * The caller must next call thread_cache_descriptors(), which empties the queue. `may_change_files` if no
 * stub has cached anything that such a change would outdate.
 */
bool posting_allow(struct task *task, bool may_change_files);
/* Applies what the stub has posted so far, while it goes on. Returns whether there was anything. */
bool posting_collect(struct task *task);
/* Applies the rest of the `count` calls that it has posted in all. */
void posting_end(struct task *task, size_t count);
