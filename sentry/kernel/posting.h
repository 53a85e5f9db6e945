/*
 * Posted calls: changes to an epoll set or to a file's POSIX locks that are sure to succeed, and that nobody
 * else can see yet. The stub queues such a call in its slot and returns at once, and the sentry applies the
 * queue when it settles the stub cache (cache_policy.h): before the thread's next real call, and before any
 * call through which another task could look. A kqueue's change list saves the same calls.
 *
 * A thread may post for the set and the file on which it has last made such a call. What it posts is as
 * untrusted as any argument.
 */
#pragma once

#include "sentry/stub/slot.h"
#include "sentry/vfs/file.h"

struct task;

/* A descriptor number and the id of its file, which shows whether the number has been reused. */
struct cached_file {
    int fd;
    uint64_t id;
};

/* NULL if the number is closed, or leads to another file now. */
struct file *cached_file_get(const struct task *task, struct cached_file cached);

struct task_posting {
    struct cached_file epoll, locked;
    uint64_t epoll_version; /* that `allowed` describes */
    struct slot_postable allowed;
};

/* Called after a successful epoll_ctl, and for a request of a POSIX lock. */
void posting_note_epoll(struct task *task, struct cached_file epoll, int operation, int fd, uint32_t events);
void posting_note_lock(struct task *task, struct cached_file locked);

/* Tells the stub what it may post. If that is anything, returns true, and posting_apply() must follow. */
bool posting_allow(struct task *task);
void posting_apply(struct task *task, size_t count);
