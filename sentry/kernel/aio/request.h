/*
 * Requests of asynchronous I/O. Reads and writes are done within io_submit, as Linux does them for all but
 * direct I/O; flushes run in a helper thread, and polls wait on their file. A request is freed when it
 * completes. Linux: struct aio_kiocb.
 */
#pragma once

#include "sentry/kernel/aio/context.h"
#include "sentry/kernel/worker.h"

struct aio_request {
    struct list link; /* in the context's `requests` */
    struct aio_context *context;
    struct io_event event;
    struct file *file;
    struct file *eventfd; /* counts the completion; may be NULL */

    struct {
        struct waiter waiter; /* its `events` are zero in a request that is no poll */
        struct loop_job check;
    } poll;
    struct {
        struct worker_job job;
        int (*call)(int fd);
        int fd, outcome;
    } flush;
};

/* The context must have room. Takes references of its own. NULL without memory. */
struct aio_request *aio_request_create(struct aio_context *context, struct io_event event, struct file *file,
                                       struct file *eventfd);
void aio_request_complete(struct aio_request *request, long result);
/* Completes it, with `result` unless that fails, once `flush` (fsync or the like) has run on its file. */
void aio_request_flush(struct aio_request *request, int (*flush)(int fd), long result);
/* Completes it once its file has one of these poll events. */
void aio_request_poll(struct aio_request *request, uint32_t events);
/* Only a poll can be cancelled, which completes it. Returns whether it was one. */
bool aio_request_cancel(struct aio_request *request);
