/*
 * Helper threads for slow host calls, such as fsync, which would stall the event loop. They touch nothing but
 * the job that they are given. Linux: a workqueue.
 */
#pragma once

#include "sentry/kernel/park.h"

/*
 * Starts the threads. Call before the sentry's filter is installed, which forbids clone. Returns 0 or -errno.
 */
int workers_start(void);
/*
 * A thread starts with calls, such as rseq, that the sentry's filter forbids. This waits until they are made.
 */
void workers_await_start(void);

/* A job is the helper thread's from worker_queue() until its `finish` is called. */
struct worker_job {
    void (*run)(struct worker_job *job);    /* in a helper thread */
    void (*finish)(struct worker_job *job); /* afterwards, in the event loop */
};

/* Returns 0 or -ENOMEM. */
int worker_queue(struct worker_job *job);
/* Takes over `fd` and closes it there, since freeing a large removed file takes long. */
void worker_close(int fd);

/*
 * Has a helper call `flush` (fsync or the like) on `fd`, which it takes over. Returns CALL_UNINTERRUPTIBLE or
 * -errno. When the handler is run again, worker_result() says how it went.
 */
long worker_submit(struct task *task, int (*flush)(int fd), int fd);
bool worker_was_submitted(const struct task *task);
/* Returns 0, -errno, or CALL_UNINTERRUPTIBLE while the job is still running. */
long worker_result(const struct task *task);
