/* A queue's messages and notifications, and its open files. */
#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/kernel/signals.h"
#include "sentry/net/netlink/netlink.h"

/* The last byte of a cookie. Linux: NOTIFY_WOKENUP and NOTIFY_REMOVED. */
enum {
    COOKIE_NOTIFIED = 1,
    COOKIE_CANCELLED = 2,
};

struct mqueue *mqueue_of(const struct file *file)
{
    return file && file->ops == &mqueue_file_ops ? container_of(file->inode, struct mqueue, inode) : NULL;
}

static void end_notification(struct mqueue *queue, char outcome)
{
    struct mqueue_notification ended = queue->notification;
    queue->notification = (struct mqueue_notification){0};
    ended.cookie[MQUEUE_COOKIE_BYTES - 1] = outcome;
    if (ended.socket)
        netlink_deliver_raw(socket_of(ended.socket), ended.cookie, sizeof(ended.cookie));
    file_put(ended.socket);
    process_put(ended.process);
}

void mqueue_cancel_notification(struct mqueue *queue)
{
    if (queue->notification.process)
        end_notification(queue, COOKIE_CANCELLED);
}

int mqueue_request_notification(struct mqueue *queue, const struct mqueue_notification *request)
{
    if (queue->notification.process)
        return -EBUSY;
    queue->notification = *request;
    process_get(request->process);
    if (request->socket)
        file_get(request->socket);
    return 0;
}

static void notify(struct mqueue *queue, const struct task *sender)
{
    const struct mqueue_notification *request = &queue->notification;
    if (request->method == SIGEV_SIGNAL && request->signal)
        signal_announce_message(request->process, request->signal, request->value, sender);
    end_notification(queue, COOKIE_NOTIFIED);
}

static void touch(struct mqueue *queue)
{
    inode_touch_modified(&queue->inode);
    queue->inode.accessed = queue->inode.modified;
}

void mqueue_add(struct mqueue *queue, struct mqueue_message *message, const struct task *sender)
{
    struct list *before = queue->messages.previous;
    while (before != &queue->messages &&
           container_of(before, struct mqueue_message, link)->priority < message->priority)
        before = before->previous;
    list_prepend(before, &message->link);
    queue->count++;
    queue->bytes += message->size;
    touch(queue);
    if (queue->count == 1 && queue->notification.process && list_empty(&queue->receivers.waiters))
        notify(queue, sender);
    wait_queue_wake(&queue->receivers, EVENTS_READABLE);
    wait_queue_wake(&queue->waiters, EVENTS_READABLE);
}

struct mqueue_message *mqueue_take(struct mqueue *queue)
{
    struct mqueue_message *first = list_first(&queue->messages, struct mqueue_message, link);
    if (!first)
        return NULL;
    list_remove(&first->link);
    queue->count--;
    queue->bytes -= first->size;
    touch(queue);
    wait_queue_wake(&queue->waiters, EVENTS_WRITABLE);
    return first;
}

static ssize_t read_status(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    const struct mqueue *queue = mqueue_of(file);
    const struct mqueue_notification *request = &queue->notification;
    char text[96];
    int length =
        snprintf(text, sizeof(text), "QSIZE:%-10zu NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n", queue->bytes,
                 request->method, request->signal, request->process ? request->process->pid : 0);
    return offset < length ? io_put(io, text + offset, (size_t)(length - offset)) : 0;
}

static uint32_t poll_queue(struct caller *caller, struct file *file)
{
    const struct mqueue *queue = mqueue_of(file);
    return (queue->count ? EVENTS_READABLE : 0) | (queue->count < queue->max_messages ? EVENTS_WRITABLE : 0);
}

static void flush(struct file *file, const void *fd_table)
{
    struct mqueue *queue = mqueue_of(file);
    if (queue->notification.fd_table == fd_table)
        mqueue_cancel_notification(queue);
}

const struct file_ops mqueue_file_ops = {
    .read = read_status,
    .seek = file_seek_plain,
    .poll = poll_queue,
    .flush = flush,
};
