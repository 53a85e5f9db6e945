#include "sentry/fs/pipe.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "sentry/fs/hostfs/hostfs.h"
#include "sentry/vfs/access_time.h"
#include "sentry/vfs/anonymous.h"
#include "sentry/vfs/callbacks.h"
#include "sentry/vfs/open.h"

#define DEFAULT_CAPACITY (64 * KIB)
#define MIN_CAPACITY (2 * PAGE_BYTES)

/* The data of one write with O_DIRECT. A read takes at most one packet, and drops what it has no room for. */
struct packet {
    uint64_t start; /* counted in all the bytes that the pipe has carried */
    size_t size;
};

struct pipe {
    struct attachment attachment;
    struct file *anchor; /* a FIFO, open with O_PATH so that the host does not reuse its number */
    struct ring bytes, packets;
    uint64_t consumed;
    size_t capacity;
    unsigned readers, writers;
    uint64_t last_reader; /* the id of the latest file to open that end */
    uint64_t last_writer; /* an id from when that end was last closed */
    struct wait_queue queue;
};

static size_t total_capacity;

static bool may_grow_by(size_t bytes)
{
    return total_capacity + bytes <= PIPE_SOFT_LIMIT_PAGES * PAGE_BYTES;
}

static void set_capacity(struct pipe *pipe, size_t capacity)
{
    total_capacity += capacity - pipe->capacity;
    pipe->capacity = capacity;
}

/* Linux gives out room by the page, and a packet takes a whole one. */
static size_t room(const struct pipe *pipe)
{
    size_t used = MAX(pipe->bytes.size, pipe->packets.size / sizeof(struct packet) * PAGE_BYTES);
    return pipe->capacity - MIN(used, pipe->capacity);
}

static ssize_t pipe_peek(struct file *file, struct io *io)
{
    struct pipe *pipe = file->data;
    if (!pipe->bytes.size)
        return pipe->writers && io->left ? -EAGAIN : 0;
    struct packet next;
    bool has_packet = ring_peek(&pipe->packets, 0, &next, sizeof(next));
    return io_put_ring(io, &pipe->bytes, 0, has_packet ? next.start + next.size - pipe->consumed : SIZE_MAX);
}

static ssize_t pipe_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct pipe *pipe = file->data;
    ssize_t moved = pipe_peek(file, io);
    if (moved <= 0)
        return moved;
    size_t taken = (size_t)moved;
    struct packet next;
    if (ring_peek(&pipe->packets, 0, &next, sizeof(next)) && pipe->consumed + taken > next.start) {
        taken = next.start + next.size - pipe->consumed;
        ring_drop(&pipe->packets, sizeof(next));
    }
    ring_drop(&pipe->bytes, taken);
    pipe->consumed += taken;
    if (pipe->anchor)
        access_time_touch_file(file);
    if (room(pipe) >= PIPE_BUF)
        wait_queue_wake(&pipe->queue, EVENTS_WRITABLE);
    return moved;
}

static ssize_t write_packets(struct pipe *pipe, struct io *io)
{
    ssize_t done = 0;
    while (io->left && room(pipe) >= PIPE_BUF) {
        struct packet packet = {.start = pipe->consumed + pipe->bytes.size};
        ssize_t moved = ring_reserve(&pipe->packets, sizeof(packet));
        if (!moved)
            moved = io_get_ring(io, &pipe->bytes, PIPE_BUF);
        if (moved < 0)
            return done ? done : moved;
        packet.size = (size_t)moved;
        ring_append(&pipe->packets, &packet, sizeof(packet));
        done += moved;
    }
    return done ? done : -EAGAIN;
}

static ssize_t pipe_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct pipe *pipe = file->data;
    if (!io->left)
        return 0;
    if (!pipe->readers) {
        vfs_callbacks->raise(caller, SIGPIPE);
        return -EPIPE;
    }
    if (room(pipe) < MIN(io->left, PIPE_BUF))
        return -EAGAIN;
    /* A part is whole pages, as in Linux. A smaller rest would wait for more room than it needs. */
    size_t size = io->left <= room(pipe) ? io->left : ROUND_DOWN(room(pipe), PIPE_BUF);
    ssize_t moved = file->flags & O_DIRECT ? write_packets(pipe, io) : io_get_ring(io, &pipe->bytes, size);
    if (moved <= 0)
        return moved;
    if (pipe->anchor)
        access_time_note_fifo_write(file);
    wait_queue_wake(&pipe->queue, EVENTS_READABLE);
    return moved;
}

static size_t pipe_credit(const struct file *file)
{
    const struct pipe *pipe = file->data;
    bool is_plain = !pipe->anchor && !(file->flags & O_DIRECT) && !pipe->packets.size;
    if (!file_is_writable(file))
        return is_plain && pipe->readers == 1 ? pipe->bytes.size : 0;
    return is_plain && !file_is_readable(file) && pipe->readers && pipe->writers == 1 &&
                   pipe->capacity <= DEFAULT_CAPACITY
               ? room(pipe)
               : 0;
}

/* Has the other end been open at any time since this file was? */
static bool pipe_has_met_peer(struct file *file)
{
    const struct pipe *pipe = file->data;
    if (file->path.mount == mount_internal())
        return true;
    return file_is_writable(file) ? pipe->readers || pipe->last_reader > file->id
                                  : pipe->writers || pipe->last_writer > file->id;
}

static uint32_t pipe_poll(struct caller *caller, struct file *file)
{
    const struct pipe *pipe = file->data;
    uint32_t events = 0;
    if (file_is_readable(file)) {
        bool hung_up = !pipe->writers && pipe_has_met_peer(file);
        events |= (pipe->bytes.size ? EVENTS_READABLE : 0) | (hung_up ? EPOLLHUP : 0);
    }
    if (file_is_writable(file))
        events |= (room(pipe) >= PIPE_BUF ? EVENTS_WRITABLE : 0) | (pipe->readers ? 0 : EPOLLERR);
    return events;
}

static long pipe_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    int queued = (int)((struct pipe *)file->data)->bytes.size;
    return request == FIONREAD ? guest_write(caller->memory, argument, &queued, sizeof(queued)) : -ENOTTY;
}

static long pipe_control(struct caller *caller, struct file *file, int command, uint64_t argument)
{
    struct pipe *pipe = file->data;
    if (command != F_SETPIPE_SZ)
        return command == F_GETPIPE_SZ ? (long)pipe->capacity : -EINVAL;
    uint32_t wanted = (uint32_t)argument;
    if (wanted > PIPE_MAX_BYTES)
        return wanted > 2 * GIB ? -EINVAL : -EPERM;
    size_t capacity = PAGE_BYTES;
    while (capacity < wanted)
        capacity *= 2;
    if (capacity < pipe->capacity - room(pipe))
        return -EBUSY;
    if (capacity > pipe->capacity && !may_grow_by(capacity - pipe->capacity) &&
        !creds_capable(&caller->creds, CAP_SYS_RESOURCE))
        return -EPERM;
    set_capacity(pipe, capacity);
    wait_queue_wake(&pipe->queue, EVENTS_WRITABLE);
    return (long)capacity;
}

static void pipe_release(struct file *file)
{
    struct pipe *pipe = file->data;
    if (file_is_readable(file) && !--pipe->readers && pipe->writers) {
        file_revoke_credits();
        wait_queue_wake(&pipe->queue, EVENTS_WRITABLE | EPOLLERR);
    }
    if (file_is_writable(file)) {
        /* Readers that opened while this writer was there have met it too. */
        pipe->last_writer = file_next_id();
        if (!--pipe->writers)
            wait_queue_wake(&pipe->queue, EVENTS_READABLE | EPOLLHUP);
    }
    if (pipe->readers || pipe->writers)
        return;
    inode_detach(file->inode, &pipe->attachment);
    file_put(pipe->anchor);
    set_capacity(pipe, 0);
    ring_free(&pipe->bytes);
    ring_free(&pipe->packets);
    memory_free(pipe);
}

static const struct file_ops pipe_ops = {
    .read = pipe_read,
    .write = pipe_write,
    .peek = pipe_peek,
    .credit = pipe_credit,
    .poll = pipe_poll,
    .ioctl = pipe_ioctl,
    .control = pipe_control,
    .is_open = pipe_has_met_peer,
    .release = pipe_release,
};

bool file_is_pipe(const struct file *file)
{
    return file->ops == &pipe_ops;
}

int pipe_open_fifo(struct caller *caller, struct file *file)
{
    if (hostfs_shares_fifo(&file->path))
        return hostfs_open_fifo(caller, file);
    struct attachment *attachment = inode_attachment(file->inode, ATTACHED_PIPE);
    struct pipe *pipe = attachment ? container_of(attachment, struct pipe, attachment) : NULL;
    bool named = file->path.mount != mount_internal();
    if ((file->flags & O_ACCMODE) == O_ACCMODE)
        return -EINVAL;
    if (named && file->flags & O_NONBLOCK && !file_is_readable(file) && !(pipe && pipe->readers))
        return -ENXIO;
    if (!pipe) {
        pipe = memory_alloc(sizeof(*pipe));
        if (!pipe)
            return -ENOMEM;
        int err = named ? vfs_open_path(caller, &file->path, O_PATH, &pipe->anchor) : 0;
        if (err) {
            memory_free(pipe);
            return err;
        }
        set_capacity(pipe, may_grow_by(DEFAULT_CAPACITY) ? DEFAULT_CAPACITY : MIN_CAPACITY);
        wait_queue_init(&pipe->queue);
        inode_attach(file->inode, &pipe->attachment, ATTACHED_PIPE);
    }
    if (file_is_readable(file)) {
        if (pipe->readers++)
            file_revoke_credits();
        pipe->last_reader = file->id;
    }
    if (file_is_writable(file) && pipe->writers++)
        file_revoke_credits();
    /* Wakes only those that wait in open(): readiness has not changed. */
    wait_queue_wake(&pipe->queue, EVENTS_OPENED);
    file->ops = &pipe_ops;
    file->data = pipe;
    file->queue = &pipe->queue;
    return 0;
}

int pipe_create(struct caller *caller, int flags, struct file *ends[2])
{
    AUTO_PATH struct path path = {0};
    int err = anonymous_path_create(caller, "pipe", S_IFIFO | 0600, &path);
    if (err)
        return err;
    AUTO_FILE struct file *reader = file_create(&path, O_RDONLY | (flags & O_NONBLOCK));
    AUTO_FILE struct file *writer = file_create(&path, O_WRONLY | flags);
    if (!reader || !writer || pipe_open_fifo(caller, reader) || pipe_open_fifo(caller, writer))
        return -ENOMEM;
    ends[0] = file_get(reader);
    ends[1] = file_get(writer);
    return 0;
}
