#include "sentry/fs/events/timerfd.h"

#include <errno.h>

#include "base/memory.h"
#include "sentry/vfs/anonymous.h"

struct timerfd {
    struct interval interval;
    struct wait_queue queue;
};

static void timerfd_expired(struct interval *interval)
{
    wait_queue_wake(&container_of(interval, struct timerfd, interval)->queue, EVENTS_READABLE);
}

static ssize_t timerfd_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    if (io->left < sizeof(uint64_t))
        return -EINVAL;
    if (interval_take_clock_change(timerfd_interval(file)))
        return -ECANCELED;
    uint64_t expirations = interval_collect(timerfd_interval(file));
    int err = expirations ? io_put_all(io, &expirations, sizeof(expirations)) : -EAGAIN;
    return err ? err : (ssize_t)sizeof(expirations);
}

static uint32_t timerfd_poll(struct caller *caller, struct file *file)
{
    return interval_is_due(timerfd_interval(file)) ? EPOLLIN : 0;
}

static void timerfd_release(struct file *file)
{
    interval_stop(timerfd_interval(file));
    memory_free(file->data);
}

static const struct file_ops timerfd_ops = {
    .read = timerfd_read,
    .seek = file_seek_nowhere,
    .poll = timerfd_poll,
    .release = timerfd_release,
};

struct interval *timerfd_interval(const struct file *file)
{
    return file->ops == &timerfd_ops ? &((struct timerfd *)file->data)->interval : NULL;
}

struct file *timerfd_file_create(struct caller *caller, clockid_t clock, int flags)
{
    struct file *file = anonymous_file_with_data(caller, "anon_inode:[timerfd]", O_RDWR | flags, &timerfd_ops,
                                                 sizeof(struct timerfd));
    if (!file)
        return NULL;
    struct timerfd *timer = file->data;
    *timer =
        (struct timerfd){{.clock.host = clock, .expired = timerfd_expired}, WAIT_QUEUE_INIT(timer->queue)};
    file->queue = &timer->queue;
    return file;
}
