/* Linux's native asynchronous I/O: io_setup and its kin. */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "sentry/fs/events/eventfd.h"
#include "sentry/kernel/aio/request.h"
#include "sentry/syscalls/transfer.h"

/* More than this is invalid, and not merely over the limit. */
#define MAX_VALID_EVENTS (0x10000000 / sizeof(struct io_event) / 2)
#define REQUESTS_PER_RUN 256
#define PRIORITY_CLASS_SHIFT 13

static void destroy_and_unmap(struct task *task, struct aio_context *context)
{
    const struct call unmap = {SYS_munmap, {context->address, context->ring_bytes}, 0};
    aio_context_destroy(context);
    thread_inject(&task->thread, &unmap);
}

long sys_io_setup(struct task *task, const struct call *call)
{
    uint32_t events = (uint32_t)call->arg[0];
    guest_address address;
    if (task_read(task, call->arg[1], &address, sizeof(address)))
        return -EFAULT;
    if (address || !events || events > MAX_VALID_EVENTS)
        return -EINVAL;
    struct aio_context *context;
    int err = aio_context_create(task, events, &context);
    if (err)
        return err;
    err = task_write(task, call->arg[1], &context->address, sizeof(context->address));
    if (err)
        destroy_and_unmap(task, context);
    return err;
}

long sys_io_destroy(struct task *task, const struct call *call)
{
    struct aio_context *context = aio_context_find(task, call->arg[0]);
    if (!context)
        return -EINVAL;
    destroy_and_unmap(task, context);
    return 0;
}

/* The read or write that io_submit is in the middle of. It is the call's `state.data`. */
struct submitted_transfer {
    struct aio_request *request;
    bool writes;
    int sync_flags; /* O_DSYNC or O_SYNC */
    off_t offset;
    struct io io;
    struct guest_range ranges[];
};

/* As on Linux, a request that a signal interrupts counts as submitted, and its event tells. */
static void release_transfer(void *data)
{
    struct submitted_transfer *transfer = data;
    aio_request_complete(transfer->request, (long)transfer->io.done ?: -EINTR);
    memory_free(transfer);
}

static void finish_transfer(struct task *task, long last_result)
{
    AUTO_FREE struct submitted_transfer *transfer = task->state.data;
    long result = (long)transfer->io.done ?: last_result;
    task->state.data = NULL;
    task->state.release = NULL;
    if (transfer->writes && result > 0 && transfer->sync_flags & O_DSYNC)
        aio_request_flush(transfer->request, transfer->sync_flags == O_SYNC ? fsync : fdatasync, result);
    else
        aio_request_complete(transfer->request, call_is_waiting(result) ? -EINTR : result);
}

static long yield(struct task *task)
{
    task_retry_after(task, 0);
    return CALL_UNINTERRUPTIBLE;
}

/* Moves at most `*budget` bytes. Returns 0 once the transfer has ended, or what parks the call. */
static long continue_transfer(struct task *task, size_t *budget)
{
    struct submitted_transfer *transfer = task->state.data;
    struct file *file = transfer->request->file;
    struct io *io = &transfer->io;
    bool stored = S_ISREG(file->inode->mode);
    ssize_t moved = 0;
    do {
        if (!*budget)
            return yield(task);
        size_t left = io->left, done = io->done, part = io->left = stored ? MIN(left, *budget) : left;
        off_t position = file_has_positions(file) ? transfer->offset + (off_t)done : 0;
        io->continues = done;
        moved = (transfer->writes ? file_write : file_read)(&task->caller, file, io, &position);
        io->done = done + (size_t)MAX(moved, 0);
        io->left = left - (size_t)MAX(moved, 0);
        *budget -= MIN(*budget, (size_t)MAX(moved, 0));
        if (moved == FILE_BUSY)
            return task_wait(task, &file_busy_queue, EVENTS_ALL, CALL_UNINTERRUPTIBLE);
        if (moved == -EAGAIN && !io->nonblocking)
            return task_wait_file(task, file, transfer->writes ? EVENTS_WRITABLE : EVENTS_READABLE,
                                  -ERESTARTNOHAND);
        if (stored ? moved < (ssize_t)part : !transfer->writes || file->ops->seek)
            break;
    } while (moved > 0 && io->left);
    finish_transfer(task, moved);
    return 0;
}

static int check_priority(const struct creds *creds, const struct iocb *block)
{
    enum {
        NONE,
        REAL_TIME,
        BEST_EFFORT,
        IDLE
    };
    int class = (uint16_t)block->aio_reqprio >> PRIORITY_CLASS_SHIFT;
    if (class > IDLE || (class == NONE && block->aio_reqprio & 7))
        return -EINVAL;
    return class == REAL_TIME && !creds_capable(creds, CAP_SYS_NICE) && !creds_capable(creds, CAP_SYS_ADMIN)
               ? -EPERM
               : 0;
}

/* The caller owns `*out`, which has no request yet. */
static int prepare_transfer(struct task *task, const struct iocb *block, const struct file *file,
                            struct submitted_transfer **out)
{
    int code = block->aio_lio_opcode, flags = (int)block->aio_rw_flags;
    bool writes = code == IOCB_CMD_PWRITE || code == IOCB_CMD_PWRITEV;
    int err = block->aio_flags & IOCB_FLAG_IOPRIO ? check_priority(&task->caller.creds, block) : 0;
    if (err || flags & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND))
        return err ?: -EOPNOTSUPP;
    if (!(writes ? file_is_writable(file) : file_is_readable(file)))
        return -EBADF;
    if (!(writes ? file->ops->write : file->ops->read))
        return -EINVAL;
    struct guest_buffers buffers;
    bool vector = code == IOCB_CMD_PREADV || code == IOCB_CMD_PWRITEV;
    err = (vector ? guest_buffers_vector : guest_buffers_single)(task, block->aio_buf, block->aio_nbytes,
                                                                 &buffers);
    if (err || block->aio_offset < 0 || buffers.io.left > (uint64_t)(INT64_MAX - block->aio_offset))
        return err ?: -EINVAL;

    size_t count = buffers.io.range_count;
    struct submitted_transfer *transfer = memory_alloc(sizeof(*transfer) + count * sizeof(*buffers.ranges));
    if (!transfer)
        return -EAGAIN;
    memcpy(transfer->ranges, buffers.ranges, count * sizeof(*buffers.ranges));
    transfer->writes = writes;
    transfer->sync_flags =
        (file->flags & O_SYNC) | (flags & RWF_SYNC ? O_SYNC : 0) | (flags & RWF_DSYNC ? O_DSYNC : 0);
    transfer->offset = block->aio_offset;
    transfer->io = io_for_guest(task->caller.memory, transfer->ranges, count);
    transfer->io.nonblocking = flags & RWF_NOWAIT;
    transfer->io.append = flags & RWF_APPEND;
    *out = transfer;
    return 0;
}

static int check_operation(struct task *task, const struct iocb *block, const struct file *file,
                           struct submitted_transfer **transfer)
{
    bool has_range = block->aio_offset || block->aio_nbytes || block->aio_rw_flags;
    switch (block->aio_lio_opcode) {
    case IOCB_CMD_PREAD:
    case IOCB_CMD_PWRITE:
    case IOCB_CMD_PREADV:
    case IOCB_CMD_PWRITEV:
        return prepare_transfer(task, block, file, transfer);
    case IOCB_CMD_FSYNC:
    case IOCB_CMD_FDSYNC:
        return has_range || block->aio_buf || !(S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode))
                   ? -EINVAL
                   : 0;
    case IOCB_CMD_POLL:
        if (has_range || block->aio_buf > UINT16_MAX)
            return -EINVAL;
        return file->ops->poll || block->aio_buf & (EVENTS_READABLE | EVENTS_WRITABLE) ? 0 : -EINVAL;
    default:
        return -EINVAL;
    }
}

/* Starts the request whose control block `slot` points at. A read or a write is left in `state.data`. */
static int submit(struct task *task, struct aio_context *context, guest_address slot)
{
    guest_address address;
    struct iocb block;
    if (task_read(task, slot, &address, sizeof(address)) || task_read(task, address, &block, sizeof(block)))
        return -EFAULT;
    if (block.aio_reserved2 || block.aio_nbytes > SSIZE_MAX)
        return -EINVAL;
    if (!aio_context_has_room(context))
        return -EAGAIN;
    bool counts = block.aio_flags & IOCB_FLAG_RESFD;
    struct file *file = task_peek_file(task, (int)block.aio_fildes);
    struct file *eventfd = counts ? task_peek_file(task, (int)block.aio_resfd) : NULL;
    if (!file || (counts && !eventfd))
        return -EBADF;
    if (counts && !file_is_eventfd(eventfd))
        return -EINVAL;
    /* Linux sets the key to zero, and io_cancel wants it so. */
    if (block.aio_key &&
        task_write(task, address + offsetof(struct iocb, aio_key), &(uint32_t){0}, sizeof(uint32_t)))
        return -EFAULT;

    struct submitted_transfer *transfer = NULL;
    int err = check_operation(task, &block, file, &transfer);
    const struct io_event event = {.data = block.aio_data, .obj = address};
    struct aio_request *request = err ? NULL : aio_request_create(context, event, file, eventfd);
    if (!request) {
        memory_free(transfer);
        return err ?: -EAGAIN;
    }
    if (transfer) {
        transfer->request = request;
        task->state.data = transfer;
        task->state.release = release_transfer;
    } else if (block.aio_lio_opcode == IOCB_CMD_POLL) {
        aio_request_poll(request, (uint32_t)block.aio_buf);
    } else {
        aio_request_flush(request, block.aio_lio_opcode == IOCB_CMD_FSYNC ? fsync : fdatasync, 0);
    }
    return 0;
}

/* `state.progress` counts the requests that have been started. */
long sys_io_submit(struct task *task, const struct call *call)
{
    size_t *started = &task->state.progress, count = call->arg[1], budget = TRANSFER_BYTES_PER_RUN;
    struct aio_context *context = count > SSIZE_MAX ? NULL : aio_context_find(task, call->arg[0]);
    for (int turn = 0; turn < REQUESTS_PER_RUN; turn++) {
        long parked = task->state.data ? continue_transfer(task, &budget) : 0;
        if (parked)
            return parked == -ENOMEM ? (long)*started : parked;
        if (context && *started == MIN(count, context->slots))
            return (long)*started;
        int err = context ? submit(task, context, call->arg[2] + *started * sizeof(guest_address)) : -EINVAL;
        if (err)
            return (long)*started ?: err;
        ++*started;
    }
    return yield(task);
}

long sys_io_cancel(struct task *task, const struct call *call)
{
    uint32_t key;
    if (task_read(task, call->arg[1] + offsetof(struct iocb, aio_key), &key, sizeof(key)))
        return -EFAULT;
    struct aio_context *context = key ? NULL : aio_context_find(task, call->arg[0]);
    if (!context)
        return -EINVAL;
    list_for_each (request, &context->requests, struct aio_request, link)
        if (request->event.obj == call->arg[1] && aio_request_cancel(request))
            return -EINPROGRESS;
    return -EINVAL;
}

static void release_context(void *context)
{
    aio_context_put(context);
}

/* `state.progress` counts the events that have been collected. */
static long get_events(struct task *task, const struct call *call)
{
    size_t *collected = &task->state.progress;
    long minimum = (long)call->arg[1], maximum = (long)call->arg[2];
    struct timespec timeout = {0};
    if (call->arg[4] && task_read(task, call->arg[4], &timeout, sizeof(timeout)))
        return -EFAULT;
    struct aio_context *context = task->state.data ?: aio_context_find(task, call->arg[0]);
    if (!context || !context->owner || minimum < 0 || minimum > maximum)
        return (long)*collected ?: -EINVAL;
    long count =
        aio_context_collect(context, task->caller.memory, call->arg[3] + *collected * sizeof(struct io_event),
                            (size_t)maximum - *collected);
    if (count < 0)
        return (long)*collected ?: count;
    *collected += (size_t)count;
    /* Linux does not check the timeout. */
    int64_t duration = timespec_is_valid(timeout) ? time_from_timespec(timeout) : 0;
    if (*collected >= (size_t)minimum || !task_deadline(task, call->arg[4] ? duration : TIME_NEVER))
        return (long)*collected;
    context->references += !task->state.data;
    task->state.data = context;
    task->state.release = release_context;
    return task_wait(task, &context->waiters, EVENTS_READABLE, -ERESTARTNOHAND);
}

long sys_io_getevents(struct task *task, const struct call *call)
{
    return get_events(task, call);
}

long sys_io_pgetevents(struct task *task, const struct call *call)
{
    struct guest_range mask = {0};
    if (call->arg[5] && task_read(task, call->arg[5], &mask, sizeof(mask)))
        return -EFAULT;
    if (mask.start && mask.size != sizeof(uint64_t))
        return -EINVAL;
    if (mask.start && task_read(task, mask.start, &(uint64_t){0}, sizeof(uint64_t)))
        return -EFAULT;
    task->state.signal_mask = mask.start;
    return get_events(task, call);
}
