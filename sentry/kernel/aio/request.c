#include "sentry/kernel/aio/request.h"

#include <errno.h>

#include "base/fd.h"
#include "base/memory.h"

struct aio_request *aio_request_create(struct aio_context *context, struct io_event event, struct file *file,
                                       struct file *eventfd)
{
    struct aio_request *request = memory_alloc(sizeof(*request));
    if (!request)
        return NULL;
    request->context = context;
    request->event = event;
    request->file = file_get(file);
    request->eventfd = eventfd ? file_get(eventfd) : NULL;
    list_append(&context->requests, &request->link);
    context->request_count++;
    context->references++;
    return request;
}

void aio_request_complete(struct aio_request *request, long result)
{
    struct aio_context *context = request->context;
    if (request->poll.waiter.events) {
        waiter_remove(&request->poll.waiter);
        loop_cancel(&request->poll.check);
    }
    list_remove(&request->link);
    context->request_count--;
    request->event.res = result;
    aio_context_post(context, &request->event);
    if (request->eventfd) {
        uint64_t one = 1;
        struct io io = io_for_local(&one, sizeof(one));
        request->eventfd->ops->write(NULL, request->eventfd, &io, 0);
    }
    file_put(request->eventfd);
    file_put(request->file);
    memory_free(request);
    aio_context_put(context);
}

static void run_flush(struct worker_job *job)
{
    struct aio_request *request = container_of(job, struct aio_request, flush.job);
    request->flush.outcome = (int)errno_result(request->flush.call(request->flush.fd));
    fd_close(&request->flush.fd);
}

static void finish_flush(struct worker_job *job)
{
    struct aio_request *request = container_of(job, struct aio_request, flush.job);
    aio_request_complete(request, request->flush.outcome ?: request->event.res);
}

void aio_request_flush(struct aio_request *request, int (*flush)(int fd), long result)
{
    struct file *file = request->file;
    if (!file->ops->sync_handle) {
        aio_request_complete(request, result);
        return;
    }
    request->event.res = result;
    request->flush.job = (struct worker_job){run_flush, finish_flush};
    request->flush.call = flush;
    request->flush.fd = file->ops->sync_handle(file);
    int err = request->flush.fd < 0 ? request->flush.fd : worker_queue(&request->flush.job);
    if (err) {
        fd_close(&request->flush.fd);
        aio_request_complete(request, err);
    }
}

static void check_poll(struct loop_job *job)
{
    struct aio_request *request = container_of(job, struct aio_request, poll.check);
    struct task *owner = process_leader(request->context->owner);
    uint32_t ready = owner ? file_poll(&owner->caller, request->file) & request->poll.waiter.events : 0;
    if (ready)
        aio_request_complete(request, ready);
}

static void wake_poll(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct aio_request, poll.waiter)->poll.check);
}

void aio_request_poll(struct aio_request *request, uint32_t events)
{
    request->poll.waiter = (struct waiter){.events = events | EPOLLERR | EPOLLHUP, .wake = wake_poll};
    request->poll.check.run = check_poll;
    list_init(&request->poll.waiter.link);
    if (request->file->queue)
        wait_queue_add(request->file->queue, &request->poll.waiter);
    check_poll(&request->poll.check);
}

bool aio_request_cancel(struct aio_request *request)
{
    if (!request->poll.waiter.events)
        return false;
    aio_request_complete(request, 0);
    return true;
}
