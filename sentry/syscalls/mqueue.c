/* POSIX message queues. The C library takes the leading slash off a name. */
#include "sentry/fs/mqueue/mqueue.h"

#include "base/memory.h"
#include "sentry/kernel/signals.h"
#include "sentry/net/socket/socket.h"
#include "sentry/syscalls/handlers.h"

static int read_name(struct task *task, guest_address from, char name[PATH_MAX])
{
    ssize_t length = guest_read_string(task->caller.memory, from, name, PATH_MAX);
    return (int)MIN(length, 0);
}

long sys_mq_open(struct task *task, const struct call *call)
{
    char name[PATH_MAX];
    struct mq_attr attributes;
    if (call->arg[3] && task_read(task, call->arg[3], &attributes, sizeof(attributes)))
        return -EFAULT;
    struct file *file;
    int err = read_name(task, call->arg[0], name) ?: task_reserve_fd(task, 0);
    if (err >= 0)
        err = mqueue_open(&task->caller, name, call->arg[1], call->arg[2], call->arg[3] ? &attributes : NULL,
                          &file);
    return err ?: task_install_new(task, file, true);
}

long sys_mq_unlink(struct task *task, const struct call *call)
{
    char name[PATH_MAX];
    return read_name(task, call->arg[0], name) ?: mqueue_unlink(&task->caller, name);
}

/* `until` is a time of the real-time clock. */
static long wait_until(struct task *task, const struct file *file, struct wait_queue *queue, uint32_t events,
                       int64_t until)
{
    if (file->flags & O_NONBLOCK)
        return -EAGAIN;
    if (until != TIME_NEVER && !task_deadline(task, MAX(until - clock_read(CLOCK_REALTIME), 0)))
        return -ETIMEDOUT;
    return task_wait(task, queue, events, -ERESTARTSYS);
}

long sys_mq_timedsend(struct task *task, const struct call *call)
{
    size_t size = call->arg[2];
    unsigned priority = (unsigned)call->arg[3];
    int64_t until;
    int err = guest_timeout_read(task, call->arg[4], &until);
    if (err || priority >= MQUEUE_PRIORITIES)
        return err ?: -EINVAL;
    const struct file *file = task_file(task, call->arg[0]);
    struct mqueue *queue = mqueue_of(file);
    if (!queue || !file_is_writable(file))
        return -EBADF;
    if (size > queue->max_message_bytes)
        return -EMSGSIZE;
    AUTO_FREE struct mqueue_message *message = memory_alloc_raw(sizeof(*message) + size);
    if (!message)
        return -ENOMEM;
    *message = (struct mqueue_message){.priority = priority, .size = size};
    if (task_read(task, call->arg[1], message->bytes, size))
        return -EFAULT;
    if (queue->count == queue->max_messages)
        return wait_until(task, file, &queue->waiters, EVENTS_WRITABLE, until);
    mqueue_add(queue, message, task);
    message = NULL;
    return 0;
}

long sys_mq_timedreceive(struct task *task, const struct call *call)
{
    int64_t until;
    int err = guest_timeout_read(task, call->arg[4], &until);
    if (err)
        return err;
    const struct file *file = task_file(task, call->arg[0]);
    struct mqueue *queue = mqueue_of(file);
    if (!queue || !file_is_readable(file))
        return -EBADF;
    if (call->arg[2] < queue->max_message_bytes)
        return -EMSGSIZE;
    AUTO_FREE struct mqueue_message *message = mqueue_take(queue);
    if (!message)
        return wait_until(task, file, &queue->receivers, EVENTS_READABLE, until);
    err = task_write_optional(task, call->arg[3], &message->priority, sizeof(message->priority))
              ?: task_write(task, call->arg[1], message->bytes, message->size);
    return err ?: (long)message->size;
}

static int read_notification(struct task *task, guest_address from, struct mqueue_notification *out)
{
    struct sigevent event;
    if (task_read(task, from, &event, sizeof(event)))
        return -EFAULT;
    *out = (struct mqueue_notification){task->process, task->files, .method = event.sigev_notify};
    switch (event.sigev_notify) {
    case SIGEV_NONE:
        return 0;
    case SIGEV_SIGNAL:
        out->signal = event.sigev_signo;
        out->value = event.sigev_value;
        return out->signal < 0 || out->signal > SIGNAL_MAX ? -EINVAL : 0;
    case SIGEV_THREAD:
        if (task_read(task, (guest_address)event.sigev_value.sival_ptr, out->cookie, sizeof(out->cookie)))
            return -EFAULT;
        out->socket = task_file(task, event.sigev_signo);
        if (!out->socket || !socket_of(out->socket))
            return out->socket ? -ENOTSOCK : -EBADF;
        return socket_of(out->socket)->family == AF_NETLINK ? 0 : -EINVAL;
    default:
        return -EINVAL;
    }
}

long sys_mq_notify(struct task *task, const struct call *call)
{
    struct mqueue_notification request;
    int err = call->arg[1] ? read_notification(task, call->arg[1], &request) : 0;
    struct mqueue *queue = mqueue_of(task_file(task, call->arg[0]));
    if (err || !queue)
        return err ?: -EBADF;
    if (call->arg[1])
        return mqueue_request_notification(queue, &request);
    if (queue->notification.process == task->process)
        mqueue_cancel_notification(queue);
    return 0;
}

long sys_mq_getsetattr(struct task *task, const struct call *call)
{
    struct mq_attr wanted = {0};
    if (call->arg[1] && task_read(task, call->arg[1], &wanted, sizeof(wanted)))
        return -EFAULT;
    if (wanted.mq_flags & ~O_NONBLOCK)
        return -EINVAL;
    struct file *file = task_file(task, call->arg[0]);
    const struct mqueue *queue = mqueue_of(file);
    if (!queue)
        return -EBADF;
    const struct mq_attr before = {.mq_flags = file->flags & O_NONBLOCK,
                                   .mq_maxmsg = (long)queue->max_messages,
                                   .mq_msgsize = (long)queue->max_message_bytes,
                                   .mq_curmsgs = (long)queue->count};
    if (call->arg[1])
        file->flags = (file->flags & ~O_NONBLOCK) | (int)wanted.mq_flags;
    return task_write_optional(task, call->arg[2], &before, sizeof(before));
}
