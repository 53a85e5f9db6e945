/*
 * FIFOs in writable binds. Each open file is an open file of the host's FIFO, which never blocks, so guests,
 * other sandboxes and the host's programs all meet in the host's pipe.
 *
 * The host gives no event when the other end is opened. An open that has to wait for that therefore tries
 * again: at once after any guest's open, and on a timer that slows down.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/node.h"
#include "sentry/fs/pipe.h"
#include "sentry/vfs/callbacks.h"
#include "sentry/vfs/open.h"

#define CHUNK_BYTES (64 * KIB)
#define MIN_RETRY_DELAY MILLISECOND
#define MAX_RETRY_DELAY (100 * MILLISECOND)

struct fifo_end {
    struct loop_watch watch; /* a writer's has no descriptor until there is a reader */
    struct file *anchor;     /* the FIFO with O_PATH, which finds it after it has lost its name */
    int access;
    bool writes_packets;
    struct list opening_link; /* while the open waits */
    struct ring unread;       /* taken from the host, and not yet by a guest */
    struct wait_queue queue;
};

static struct list opening = LIST_INIT(opening);
static int64_t retry_delay;

static int open_on_host(struct fifo_end *end)
{
    int handle = hostfs_handle(end->anchor->path.dentry);
    int fd = handle < 0 ? handle : host_reopen(handle, end->access | O_NONBLOCK);
    if (fd < 0)
        return fd;
    end->watch.fd = fd;
    int err = loop_add(&end->watch, EVENTS_READABLE | EVENTS_WRITABLE | EPOLLET);
    if (err)
        fd_close(&end->watch.fd);
    return err;
}

static uint32_t host_events(const struct fifo_end *end)
{
    struct pollfd question = {.fd = end->watch.fd, .events = EVENTS_READABLE | EVENTS_WRITABLE};
    return ppoll(&question, 1, &(struct timespec){0}, NULL) > 0 ? (uint32_t)question.revents : 0;
}

static bool has_met_peer(struct fifo_end *end)
{
    if (end->access == O_WRONLY)
        return !open_on_host(end);
    /* A read without a buffer takes nothing, and gives zero only if there are no bytes and no writers. */
    return syscall(SYS_read, end->watch.fd, NULL, 1) || host_events(end);
}

static void retry_opens(struct timer *timer)
{
    list_for_each_safe (end, &opening, struct fifo_end, opening_link) {
        if (has_met_peer(end)) {
            list_remove(&end->opening_link);
            wait_queue_wake(&end->queue, EVENTS_OPENED);
        }
    }
    retry_delay = MIN(2 * retry_delay, MAX_RETRY_DELAY);
    if (!list_empty(&opening))
        loop_arm(timer, clock_now() + retry_delay);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct fifo_end *end = container_of(watch, struct fifo_end, watch);
    /* For a reader, bytes or a hang-up show that there has been a writer. */
    list_remove(&end->opening_link);
    wait_queue_wake(&end->queue, events | EVENTS_OPENED);
}

static bool fifo_is_open(struct file *file)
{
    return list_empty(&((struct fifo_end *)file->data)->opening_link);
}

static ssize_t fifo_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    static char chunk[CHUNK_BYTES];
    struct fifo_end *end = file->data;
    if (!end->unread.size && io->left) {
        size_t wanted = MIN(io->left, sizeof(chunk));
        ssize_t size = ring_reserve(&end->unread, wanted) ?: errno_result(read(end->watch.fd, chunk, wanted));
        if (size <= 0)
            return size;
        ring_append(&end->unread, chunk, (size_t)size);
    }
    ssize_t moved = io_put_ring(io, &end->unread, 0, SIZE_MAX);
    if (moved > 0)
        ring_drop(&end->unread, (size_t)moved);
    return moved;
}

static ssize_t fifo_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    static char chunk[CHUNK_BYTES];
    struct fifo_end *end = file->data;
    if (end->writes_packets != !!(file->flags & O_DIRECT) &&
        !fcntl(end->watch.fd, F_SETFL, O_NONBLOCK | (file->flags & O_DIRECT)))
        end->writes_packets = file->flags & O_DIRECT;
    ssize_t taken = io_get(io, chunk, sizeof(chunk));
    if (taken <= 0)
        return taken;
    ssize_t written = errno_result(write(end->watch.fd, chunk, (size_t)taken));
    io_rewind(io, (size_t)(taken - MAX(written, 0)));
    if (written == -EPIPE)
        vfs_callbacks->raise(caller, SIGPIPE);
    return written;
}

static uint32_t fifo_poll(struct caller *caller, struct file *file)
{
    const struct fifo_end *end = file->data;
    return host_events(end) | (end->unread.size ? EVENTS_READABLE : 0);
}

static long fifo_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    const struct fifo_end *end = file->data;
    int queued = 0;
    if (request != FIONREAD)
        return -ENOTTY;
    ioctl(end->watch.fd, FIONREAD, &queued);
    queued += (int)end->unread.size;
    return guest_write(caller->memory, argument, &queued, sizeof(queued));
}

static long fifo_control(struct caller *caller, struct file *file, int command, uint64_t argument)
{
    const struct fifo_end *end = file->data;
    if (command != F_GETPIPE_SZ && command != F_SETPIPE_SZ)
        return -EINVAL;
    if (command == F_SETPIPE_SZ && (uint32_t)argument > PIPE_MAX_BYTES)
        return -EPERM;
    return errno_result(fcntl(end->watch.fd, command, (int)argument));
}

static void fifo_release(struct file *file)
{
    struct fifo_end *end = file->data;
    if (end->watch.fd >= 0)
        loop_remove(&end->watch);
    fd_close(&end->watch.fd);
    list_remove(&end->opening_link);
    wait_queue_destroy(&end->queue);
    ring_free(&end->unread);
    file_put(end->anchor);
    memory_free(end);
}

bool hostfs_shares_fifo(const struct path *path)
{
    const struct inode *inode = path->dentry->inode;
    return inode->ops == &hostfs_inode_ops && hostfs_of(inode)->options.volume &&
           !(path->mount->flags & MS_RDONLY);
}

int hostfs_open_fifo(struct caller *caller, struct file *file)
{
    static const struct file_ops ops = {
        .read = fifo_read,
        .write = fifo_write,
        .poll = fifo_poll,
        .ioctl = fifo_ioctl,
        .control = fifo_control,
        .is_open = fifo_is_open,
        .release = fifo_release,
    };
    static struct timer retry = {.expire = retry_opens};
    if ((file->flags & O_ACCMODE) == O_ACCMODE)
        return -EINVAL;
    struct fifo_end *end = memory_alloc(sizeof(*end));
    if (!end)
        return -ENOMEM;
    *end = (struct fifo_end){.watch = {-1, host_ready}, .access = file->flags & O_ACCMODE};
    list_init(&end->opening_link);
    wait_queue_init(&end->queue);
    file->data = end;
    bool waits = !(file->flags & O_NONBLOCK);
    int err = vfs_open_path(caller, &file->path, O_PATH, &end->anchor) ?: open_on_host(end);
    if (err && !(err == -ENXIO && waits)) {
        fifo_release(file);
        return err;
    }
    file->ops = &ops;
    file->queue = &end->queue;
    if (err || (waits && end->access == O_RDONLY))
        list_append(&opening, &end->opening_link);
    retry_delay = MIN_RETRY_DELAY;
    retry_opens(&retry);
    return 0;
}
