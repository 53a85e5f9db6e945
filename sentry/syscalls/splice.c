/* Moving bytes from one file to another. The source is read into an io that writes to the destination. */
#include <string.h>

#include "sentry/fs/pipe.h"
#include "sentry/syscalls/transfer.h"

#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

struct end {
    struct file *file;
    guest_address position_address; /* 0 for the file's own position */
    off_t position;
};

struct splice {
    struct task *task;
    struct end from, to;
    size_t count;
    bool nonblocking;
    bool peeks;         /* leaves the bytes in the source */
    bool waits_for_all; /* a full destination is no reason to return short */
    bool destination_full;
};

static off_t *position_of(struct end *end)
{
    return end->position_address ? &end->position : NULL;
}

static ssize_t move_to_destination(struct io *io, enum guest_direction direction, struct iovec local)
{
    /* Copied, because writing can move the source's bytes when both are one file. */
    static char chunk[128 * KIB];
    struct splice *splice = io->context;
    size_t size = MIN(local.iov_len, sizeof(chunk));
    struct io source = io_for_local(memcpy(chunk, local.iov_base, size), size);
    source.nonblocking = splice->nonblocking;
    ssize_t written = file_write(&splice->task->caller, splice->to.file, &source, position_of(&splice->to));
    splice->destination_full = written == -EAGAIN;
    return written ? written : -EIO;
}

static long move_bytes(struct splice *splice)
{
    struct task *task = splice->task;
    struct file *from = splice->from.file;
    size_t *progress = &task->state.progress, count = MIN(splice->count, IO_MAX_BYTES);
    size_t stop = MIN(count, *progress + TRANSFER_BYTES_PER_RUN);
    ssize_t moved = 0;
    while (*progress < stop) {
        struct io io = {.move = move_to_destination,
                        .context = splice,
                        .left = stop - *progress,
                        .nonblocking = splice->nonblocking};
        moved = splice->peeks ? from->ops->peek(from, &io)
                              : file_read(&task->caller, from, &io, position_of(&splice->from));
        *progress += (size_t)MAX(moved, 0);
        if (moved <= 0 || !S_ISREG(from->inode->mode))
            break;
    }
    if (*progress == stop && stop < count && !splice->peeks) {
        task_retry_after(task, 0);
        return -ERESTARTSYS;
    }

    struct file *blocker = splice->destination_full ? splice->to.file : from;
    if (moved == -EAGAIN && !splice->nonblocking && !(blocker->flags & O_NONBLOCK) &&
        (!*progress || splice->waits_for_all))
        return task_wait_file(task, blocker, blocker == from ? EVENTS_READABLE : EVENTS_WRITABLE,
                              -ERESTARTSYS);
    return *progress ? (long)*progress : moved;
}

static int find_end(struct task *task, int fd, guest_address position_address, struct end *end)
{
    *end = (struct end){task_file(task, fd), position_address, 0};
    if (!end->file)
        return -EBADF;
    if (position_address && !file_has_positions(end->file))
        return -ESPIPE;
    if (position_address && task_read(task, position_address, &end->position, sizeof(end->position)))
        return -EFAULT;
    return 0;
}

static int find_ends(struct splice *splice, int from, guest_address from_position, int to,
                     guest_address to_position)
{
    int err = find_end(splice->task, from, from_position, &splice->from);
    if (!err)
        err = find_end(splice->task, to, to_position, &splice->to);
    if (!err && (!file_is_readable(splice->from.file) || !file_is_writable(splice->to.file)))
        return -EBADF;
    return err;
}

static bool has_bytes(const struct file *file)
{
    return file->inode->mode & S_IFMT && !S_ISDIR(file->inode->mode);
}

static long run_splice(struct splice *splice)
{
    const struct end *from = &splice->from, *to = &splice->to;
    bool appends = to->file->flags & O_APPEND && !S_ISFIFO(to->file->inode->mode);
    if (!has_bytes(from->file) || !has_bytes(to->file) || appends || from->position < 0 || to->position < 0 ||
        (S_ISFIFO(from->file->inode->mode) && from->file->inode == to->file->inode))
        return -EINVAL;
    long result = move_bytes(splice);
    if (task_write_optional(splice->task, from->position_address, &from->position, sizeof(off_t)) ||
        task_write_optional(splice->task, to->position_address, &to->position, sizeof(off_t)))
        return -EFAULT;
    return result;
}

long sys_sendfile(struct task *task, const struct call *call)
{
    struct splice splice = {.task = task, .count = call->arg[3]};
    int err = find_ends(&splice, call->arg[1], call->arg[2], call->arg[0], 0);
    if (err)
        return err;
    bool to_pipe = S_ISFIFO(splice.to.file->inode->mode);
    if (splice.count > SSIZE_MAX || S_ISFIFO(splice.from.file->inode->mode) ||
        (!to_pipe && !splice.from.file->ops->seek))
        return -EINVAL;
    splice.waits_for_all = !to_pipe;
    return run_splice(&splice);
}

long sys_splice(struct task *task, const struct call *call)
{
    unsigned flags = (unsigned)call->arg[5];
    struct splice splice = {.task = task, .count = call->arg[4], .nonblocking = flags & SPLICE_F_NONBLOCK};
    if (!splice.count || flags & ~SPLICE_FLAGS)
        return splice.count ? -EINVAL : 0;
    int err = find_ends(&splice, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
    if (err)
        return err;
    if (!S_ISFIFO(splice.from.file->inode->mode) && !S_ISFIFO(splice.to.file->inode->mode))
        return -EINVAL;
    return run_splice(&splice);
}

long sys_tee(struct task *task, const struct call *call)
{
    unsigned flags = (unsigned)call->arg[3];
    struct splice splice = {
        .task = task, .count = call->arg[2], .nonblocking = flags & SPLICE_F_NONBLOCK, .peeks = true};
    if (flags & ~SPLICE_FLAGS || !splice.count)
        return flags & ~SPLICE_FLAGS ? -EINVAL : 0;
    int err = find_ends(&splice, call->arg[0], 0, call->arg[1], 0);
    if (err)
        return err;
    return file_is_pipe(splice.from.file) && S_ISFIFO(splice.to.file->inode->mode) ? run_splice(&splice)
                                                                                   : -EINVAL;
}

static off_t start_of(struct end *end)
{
    return end->position_address ? end->position : end->file->offset;
}

long sys_copy_file_range(struct task *task, const struct call *call)
{
    struct splice splice = {.task = task};
    int err = find_ends(&splice, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
    if (!splice.from.file || !splice.to.file || err == -EFAULT)
        return err == -ESPIPE ? -EINVAL : err;
    const struct inode *from = splice.from.file->inode, *to = splice.to.file->inode;
    if (S_ISDIR(from->mode) || S_ISDIR(to->mode))
        return -EISDIR;
    if ((unsigned)call->arg[5] || !S_ISREG(from->mode) || !S_ISREG(to->mode))
        return -EINVAL;
    if (err || splice.to.file->flags & O_APPEND)
        return -EBADF;

    uint64_t from_start = (uint64_t)start_of(&splice.from), to_start = (uint64_t)start_of(&splice.to);
    if (from_start + call->arg[4] < from_start || to_start + call->arg[4] < to_start)
        return -EOVERFLOW;
    err = dentry_refresh(&task->caller, splice.from.file->path.dentry);
    if (err || !splice.from.file->ops->map)
        return err ? err : -EXDEV;
    /* The positions have moved on by as much as earlier runs have copied. */
    size_t done = MIN(task->state.progress, call->arg[4]);
    size_t left = MIN(call->arg[4] - done, (uint64_t)from->size - MIN(from_start, (uint64_t)from->size));
    if (from == to && from_start < to_start + left && to_start < from_start + left)
        return -EINVAL;
    splice.count = done + left;
    return run_splice(&splice);
}

long sys_vmsplice(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    struct guest_buffers buffers;
    if ((unsigned)call->arg[3] & ~SPLICE_FLAGS)
        return -EINVAL;
    int err = file ? guest_buffers_vector(task, call->arg[1], call->arg[2], &buffers) : -EBADF;
    if (err || !buffers.io.left)
        return err;
    if (!S_ISFIFO(file->inode->mode))
        return -EBADF;
    buffers.io.nonblocking = call->arg[3] & SPLICE_F_NONBLOCK;
    if (!file_is_writable(file))
        return transfer_read(task, file, &buffers.io, NULL);
    /* Unlike write, it returns as soon as the pipe has taken anything. */
    long result = transfer_write(task, file, &buffers.io, NULL);
    return task->state.progress ? (long)task->state.progress : result;
}
