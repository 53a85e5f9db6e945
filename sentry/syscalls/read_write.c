/* read, write, lseek and fsync, in all their forms. */
#include <sys/uio.h>
#include <unistd.h>

#include "sentry/kernel/worker.h"
#include "sentry/syscalls/transfer.h"
#include "sentry/vfs/long_transfer.h"

static void resume_io(struct task *task, struct io *io)
{
    io_skip(io, MIN(task->state.progress, io->left));
    io->timed_out = task->state.deadline && !task_deadline(task, 0);
}

static long wait_unless_final(struct task *task, struct file *file, const struct io *io, uint32_t events,
                              long result)
{
    if (result != -EAGAIN || io->nonblocking || io->timed_out)
        return result;
    if (io->timeout)
        task_deadline(task, io->timeout);
    return task_wait_file(task, file, events,
                          io->timeout && S_ISSOCK(file->inode->mode) ? -ERESTARTNOHAND : -ERESTARTSYS);
}

static void end_long_transfer(void *transfer)
{
    long_transfer_end(transfer);
}

static bool is_long(const struct file *file, const struct io *io)
{
    return S_ISREG(file->inode->mode) && file->ops->map && io->done + io->left > TRANSFER_BYTES_PER_RUN;
}

/*
 * Moves the next part of a long transfer with `move`, and lets other guests run before the part after that.
 * As in Linux, no signal that the process survives cuts it short.
 */
static long move_part(struct task *task, struct file *file, struct io *io, const off_t *position,
                      ssize_t (*move)(struct caller *, struct file *, struct io *, off_t *))
{
    struct call_state *state = &task->state;
    size_t rest = io->left, part = io->left = MIN(rest, TRANSFER_BYTES_PER_RUN);
    if (position && io->done + rest > (uint64_t)(INT64_MAX - *position))
        return -EINVAL;
    /* A write that is cut at RLIMIT_FSIZE raises no signal, even if the limit falls between two parts. */
    io->continues = state->progress;
    long result =
        move(&task->caller, file, io, position ? &(off_t){*position + (off_t)state->progress} : NULL);
    /* A snapshot was taken between two parts, and has yet to save the file. */
    if (result == FILE_BUSY && state->progress) {
        task_retry_after(task, MILLISECOND);
        return CALL_UNINTERRUPTIBLE;
    }
    state->progress += (size_t)MAX(result, 0);
    if (result != (long)part || part == rest) {
        long_transfer_end(state->data);
        state->data = NULL;
        state->release = NULL;
        return state->progress ? (long)state->progress : result;
    }
    if (!state->data && !(state->data = long_transfer_begin(&task->caller, position ? NULL : file,
                                                            move == file_write ? file->inode : NULL)))
        return (long)state->progress;
    state->release = end_long_transfer;
    task_retry_after(task, 0);
    return CALL_UNINTERRUPTIBLE;
}

/* Of the devices, only /dev/zero and its kin can seek. */
static bool is_endless(const struct file *file)
{
    return S_ISCHR(file->inode->mode) && file->ops->seek;
}

/* Reads the next part from an endless device. As in Linux, a signal ends the call between two parts. */
static long read_endless(struct task *task, struct file *file, struct io *io)
{
    size_t rest = io->left, part = io->left = MIN(rest, TRANSFER_BYTES_PER_RUN);
    long result = file_read(&task->caller, file, io, NULL);
    task->state.progress += (size_t)MAX(result, 0);
    if (result != (long)part || part == rest)
        return task->state.progress ? (long)task->state.progress : result;
    task_retry_after(task, 0);
    return -ERESTARTSYS;
}

long transfer_read(struct task *task, struct file *file, struct io *io, const off_t *position)
{
    resume_io(task, io);
    if (is_long(file, io))
        return move_part(task, file, io, position, file_read);
    if (io->done + io->left > TRANSFER_BYTES_PER_RUN && is_endless(file))
        return read_endless(task, file, io);
    long result = file_read(&task->caller, file, io, position ? &(off_t){*position} : NULL);
    return wait_unless_final(task, file, io, EVENTS_READABLE, result);
}

long transfer_sync(struct task *task, struct file *file, int (*flush)(int fd))
{
    if (worker_was_submitted(task))
        return worker_result(task);
    if (!file->ops->sync_handle)
        return S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode) ? 0 : -EINVAL;
    int fd = file->ops->sync_handle(file);
    return fd < 0 ? fd : worker_submit(task, flush, fd);
}

static long write_what_fits(struct task *task, struct file *file, struct io *io, const off_t *position)
{
    long result;
    resume_io(task, io);
    if (is_long(file, io))
        return move_part(task, file, io, position, file_write);
    do {
        result = file_write(&task->caller, file, io, position ? &(off_t){*position} : NULL);
        task->state.progress += (size_t)MAX(result, 0);
    } while (result > 0 && io->left && !file->ops->seek);
    return wait_unless_final(task, file, io, EVENTS_WRITABLE, result);
}

/* `flags` may add O_DSYNC or O_SYNC to the file's. */
static long write_and_flush(struct task *task, struct file *file, struct io *io, const off_t *position,
                            int flags)
{
    const size_t *progress = &task->state.progress;
    long result = worker_was_submitted(task) ? 0 : write_what_fits(task, file, io, position);
    if (!*progress || call_is_waiting(result) || result == CALL_UNINTERRUPTIBLE)
        return result;
    flags |= file->flags;
    result = flags & O_DSYNC && file->ops->sync_handle
                 ? transfer_sync(task, file, (flags & O_SYNC) == O_SYNC ? fsync : fdatasync)
                 : 0;
    return result ? result : (long)*progress;
}

long transfer_write(struct task *task, struct file *file, struct io *io, const off_t *position)
{
    return write_and_flush(task, file, io, position, 0);
}

enum {
    WRITES = 1,
    VECTOR = 2,
    POSITIONED = 4,
    HAS_FLAGS = 8, /* and then a position of -1 is the file's own */
};

static long transfer(struct task *task, const struct call *call, int form)
{
    off_t offset = (off_t)call->arg[3];
    int flags = form & HAS_FLAGS ? (int)call->arg[5] : 0;
    const off_t *position = form & POSITIONED && !(form & HAS_FLAGS && offset == -1) ? &offset : NULL;
    if (position && offset < 0)
        return -EINVAL;
    struct file *file = task_file(task, call->arg[0]);
    if (!file)
        return -EBADF;
    if (position && !file_has_positions(file))
        return -ESPIPE;
    if (!(form & WRITES ? file_is_writable(file) : file_is_readable(file)))
        return -EBADF;

    struct guest_buffers buffers;
    int err = (form & VECTOR ? guest_buffers_vector : guest_buffers_single)(task, call->arg[1], call->arg[2],
                                                                            &buffers);
    if (err || (form & VECTOR && !buffers.io.left))
        return err;
    if (flags & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND))
        return -EOPNOTSUPP;
    buffers.io.nonblocking = flags & RWF_NOWAIT;
    buffers.io.append = flags & RWF_APPEND;
    if (!(form & WRITES)) {
        offset = position ? offset : file->offset;
        credits_note_reader(task, (int)call->arg[0], file, buffers.io.left);
        long result = transfer_read(task, file, &buffers.io, position);
        if (result > 0 && !(form & VECTOR) && !buffers.io.left && !task->state.progress)
            stub_cache_note_read(task, (int)call->arg[0], file, offset, (size_t)result);
        return result;
    }
    credits_note_writer(task, (int)call->arg[0], file);
    return write_and_flush(task, file, &buffers.io, position,
                           flags & RWF_SYNC    ? O_SYNC
                           : flags & RWF_DSYNC ? O_DSYNC
                                               : 0);
}

#define TRANSFER_CALL(name, form) \
    long sys_##name(struct task *task, const struct call *call) \
    { \
        return transfer(task, call, form); \
    }

TRANSFER_CALL(read, 0)
TRANSFER_CALL(pread64, POSITIONED)
TRANSFER_CALL(readv, VECTOR)
TRANSFER_CALL(preadv, VECTOR | POSITIONED)
TRANSFER_CALL(preadv2, VECTOR | POSITIONED | HAS_FLAGS)
TRANSFER_CALL(write, WRITES)
TRANSFER_CALL(pwrite64, WRITES | POSITIONED)
TRANSFER_CALL(writev, WRITES | VECTOR)
TRANSFER_CALL(pwritev, WRITES | VECTOR | POSITIONED)
TRANSFER_CALL(pwritev2, WRITES | VECTOR | POSITIONED | HAS_FLAGS)

long sys_lseek(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    unsigned whence = (unsigned)call->arg[2];
    if (!file)
        return -EBADF;
    if (whence > SEEK_HOLE)
        return -EINVAL;
    if (long_transfer_holds_position(&task->caller, file))
        return FILE_BUSY;
    off_t position = file->ops->seek ? file->ops->seek(file, (off_t)call->arg[1], (int)whence) : -ESPIPE;
    if (position >= 0)
        file->offset = position;
    return position;
}
