#include "sentry/fs/host_stream.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "protocol/on_demand.h"
#include "sentry/fs/host_io.h"
#include "sentry/kernel/step.h"
#include "sentry/vfs/anonymous.h"
#include "sentry/vfs/callbacks.h"
#include "sentry/vfs/open.h"

#define CHUNK_BYTES (64 * KIB)

struct host_stream {
    struct inode inode;
    struct loop_watch watch;
    struct wait_queue queue;
    int access;
    bool may_block;     /* poll first, and write no more than is sure to fit */
    bool on_demand;     /* see protocol/on_demand.h */
    bool requested;     /* input has been requested, and none has come since */
    struct ring unread; /* taken from the host, and not yet by a guest */
    struct step *step;  /* that it was opened for, or NULL */
    struct waiter step_changes;
};

/* From now on the stream is like /dev/null, and the host's other end sees that this one has gone. */
static void disconnect(struct host_stream *stream)
{
    if (stream->watch.fd < 0)
        return;
    loop_remove(&stream->watch);
    fd_close(&stream->watch.fd);
    wait_queue_wake(&stream->queue, EVENTS_READABLE | EVENTS_WRITABLE | EPOLLHUP);
}

static void on_step_change(struct waiter *waiter, uint32_t events)
{
    struct host_stream *stream = container_of(waiter, struct host_stream, step_changes);
    if (stream->step->closed)
        disconnect(stream);
}

static short events_for(int access)
{
    return (short)((access == O_WRONLY ? 0 : POLLIN | POLLRDNORM) |
                   (access == O_RDONLY ? 0 : POLLOUT | POLLWRNORM));
}

static uint32_t host_events(const struct host_stream *stream, int access)
{
    if (stream->watch.fd < 0)
        return (uint32_t)events_for(access) | (access == O_RDONLY ? EPOLLHUP : 0);
    struct pollfd question = {.fd = stream->watch.fd, .events = events_for(access)};
    return ppoll(&question, 1, &(struct timespec){0}, NULL) > 0 ? (uint32_t)question.revents : 0;
}

static void request_input(struct host_stream *stream)
{
    if (stream->on_demand && !stream->requested)
        stream->requested = write(stream->watch.fd, "", 1) == 1;
}

static ssize_t stream_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    static char chunk[CHUNK_BYTES];
    struct host_stream *stream = file->data;
    if (!stream->unread.size && stream->watch.fd < 0)
        return 0;
    if (!stream->unread.size && io->left) {
        size_t wanted = MIN(io->left, sizeof(chunk));
        if (ring_reserve(&stream->unread, wanted))
            return -ENOMEM;
        if (stream->may_block && !host_events(stream, O_RDONLY)) {
            request_input(stream);
            return -EAGAIN;
        }
        stream->requested = false;
        ssize_t size = errno_result(read(stream->watch.fd, chunk, wanted));
        if (size <= 0)
            return size;
        ring_append(&stream->unread, chunk, (size_t)size);
        /*
         * A guest's event loop takes a short read to mean that the stream is empty, and waits for the next
         * edge.
         */
        if (file->flags & O_NONBLOCK && (size_t)size < wanted)
            request_input(stream);
    }
    ssize_t moved = io_put_ring(io, &stream->unread, 0, SIZE_MAX);
    if (moved > 0)
        ring_drop(&stream->unread, (size_t)moved);
    return moved;
}

static ssize_t stream_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    static char chunk[CHUNK_BYTES];
    struct host_stream *stream = file->data;
    if (stream->may_block && !host_events(stream, O_WRONLY))
        return -EAGAIN;
    ssize_t taken = io_get(io, chunk, stream->may_block ? PIPE_BUF : sizeof(chunk));
    if (taken <= 0 || stream->watch.fd < 0)
        return taken;
    ssize_t written = step_write_output(stream->step, stream->watch.fd, chunk, (size_t)taken);
    if (written == -EPIPE && stream->step && stream->step->outlives_caller) {
        disconnect(stream);
        return taken;
    }
    io_rewind(io, (size_t)(taken - MAX(written, 0)));
    if (written == -EPIPE)
        vfs_callbacks->raise(caller, SIGPIPE);
    return written;
}

static uint32_t stream_poll(struct caller *caller, struct file *file)
{
    struct host_stream *stream = file->data;
    uint32_t events = host_events(stream, stream->access) | (stream->unread.size ? EVENTS_READABLE : 0);
    if (!events)
        request_input(stream);
    return events;
}

static long stream_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    const struct host_stream *stream = file->data;
    int queued = 0;
    if (request != FIONREAD)
        return -ENOTTY;
    ioctl(stream->watch.fd, FIONREAD, &queued);
    queued = (int)MIN((size_t)MAX(queued, 0) + stream->unread.size, INT_MAX);
    return guest_write(caller->memory, argument, &queued, sizeof(queued));
}

static int stream_open(struct caller *caller, struct file *file)
{
    static const struct file_ops stream_ops = {
        .read = stream_read,
        .write = stream_write,
        .poll = stream_poll,
        .ioctl = stream_ioctl,
    };
    struct host_stream *stream = container_of(file->inode, struct host_stream, inode);
    /* Opening /dev/stdout for both works, as it does on a pipe, but gives only the one direction. */
    if ((file->flags & O_ACCMODE) == O_RDWR)
        file->flags = (file->flags & ~O_ACCMODE) | stream->access;
    else if (stream->access != O_RDWR && (file->flags & O_ACCMODE) != stream->access)
        return -EACCES;
    file->ops = &stream_ops;
    file->data = stream;
    file->queue = &stream->queue;
    return 0;
}

static void stream_release(struct inode *inode)
{
    struct host_stream *stream = container_of(inode, struct host_stream, inode);
    disconnect(stream);
    if (stream->step)
        waiter_remove(&stream->step_changes);
    step_put(stream->step);
    ring_free(&stream->unread);
    memory_free(stream);
}

static void stream_ready(struct loop_watch *watch, uint32_t events)
{
    wait_queue_wake(&container_of(watch, struct host_stream, watch)->queue,
                    events | EVENTS_READABLE | EVENTS_WRITABLE);
}

/*
 * Setting O_NONBLOCK on the inherited descriptor would also affect whoever shares it, such as the user's
 * shell.
 */
static void avoid_blocking(struct host_stream *stream)
{
    struct statx status = {0};
    statx(stream->watch.fd, "", AT_EMPTY_PATH, STATX_TYPE, &status);
    int own = S_ISFIFO(status.stx_mode) ? host_reopen(stream->watch.fd, stream->access | O_NONBLOCK) : -1;
    stream->may_block = own < 0 && !S_ISREG(status.stx_mode);
    stream->on_demand = S_ISSOCK(status.stx_mode) && on_demand_is_marked(stream->watch.fd);
    if (own >= 0) {
        fd_close(&stream->watch.fd);
        stream->watch.fd = own;
    }
}

int host_stream_open(struct caller *caller, int fd, int access, struct file **out)
{
    static const struct inode_ops stream_inode_ops = {
        .open = stream_open,
        .change = inode_change_attributes,
        .release = stream_release,
    };
    struct host_stream *stream = memory_alloc(sizeof(*stream));
    if (!stream) {
        fd_close(&fd);
        return -ENOMEM;
    }
    *stream = (struct host_stream){.watch = {fd, stream_ready}, .access = access};
    wait_queue_init(&stream->queue);
    avoid_blocking(stream);
    stream->step = caller->is_task ? step_get(task_of(caller)->process->step) : NULL;
    stream->step_changes = (struct waiter){.events = EVENTS_ALL, .wake = on_step_change};
    if (stream->step)
        wait_queue_add(&stream->step->changes, &stream->step_changes);

    AUTO_PATH struct path path = {0};
    int err = anonymous_path_adopt(caller, "pipe", S_IFIFO | 0600, &stream->inode, &stream_inode_ops, &path);
    if (!err)
        err = loop_add(&stream->watch, (uint32_t)events_for(access) | EPOLLET);
    /* Epoll refuses files that are always ready. */
    return err && err != -EPERM ? err : vfs_open_path(caller, &path, access, out);
}
