#include "sentry/fs/events/eventfd.h"

#include <errno.h>
#include <inttypes.h>

#include "sentry/vfs/anonymous.h"

#define MAX_COUNT (UINT64_MAX - 1)

struct eventfd {
    uint64_t count;
    bool semaphore;
    struct wait_queue queue;
};

static ssize_t eventfd_take(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct eventfd *event = file->data;
    uint64_t taken = event->semaphore ? 1 : event->count;
    if (io->left < sizeof(taken))
        return -EINVAL;
    int err = event->count ? io_put_all(io, &taken, sizeof(taken)) : -EAGAIN;
    if (err)
        return err;
    event->count -= taken;
    wait_queue_wake(&event->queue, EVENTS_WRITABLE);
    return sizeof(taken);
}

static ssize_t eventfd_add(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct eventfd *event = file->data;
    uint64_t added;
    int err = io->left == sizeof(added) ? io_get_all(io, &added, sizeof(added)) : -EINVAL;
    if (err)
        return err;
    if (added > MAX_COUNT - event->count) {
        io_rewind(io, sizeof(added));
        return added > MAX_COUNT ? -EINVAL : -EAGAIN;
    }
    event->count += added;
    wait_queue_wake(&event->queue, EVENTS_READABLE);
    return sizeof(added);
}

static uint32_t eventfd_poll(struct caller *caller, struct file *file)
{
    const struct eventfd *event = file->data;
    return (event->count ? EPOLLIN : 0) | (event->count < MAX_COUNT ? EPOLLOUT : 0);
}

static void eventfd_describe(struct file *file, struct buffer *out)
{
    buffer_printf(out, "eventfd-count: %16" PRIx64 "\n", ((struct eventfd *)file->data)->count);
}

struct file *eventfd_file_create(struct caller *caller, uint64_t count, bool semaphore, int flags)
{
    static const struct file_ops ops = {
        .read = eventfd_take,
        .write = eventfd_add,
        .seek = file_seek_nowhere,
        .poll = eventfd_poll,
        .describe = eventfd_describe,
        .release = anonymous_free_data,
    };
    struct file *file = anonymous_file_with_data(caller, "anon_inode:[eventfd]", O_RDWR | flags, &ops,
                                                 sizeof(struct eventfd));
    if (!file)
        return NULL;
    struct eventfd *event = file->data;
    *event = (struct eventfd){count, semaphore, WAIT_QUEUE_INIT(event->queue)};
    file->queue = &event->queue;
    return file;
}

bool file_is_eventfd(const struct file *file)
{
    return file->ops->write == eventfd_add;
}
