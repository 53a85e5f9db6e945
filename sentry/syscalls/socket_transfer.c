/* Sending and receiving. Each run of a parked call copies its arguments afresh and skips what has moved. */
#include "base/memory.h"
#include "sentry/syscalls/socket_control.h"

struct guest_message {
    guest_address name;
    int name_size;
    guest_address vector;
    uint64_t vector_count;
    guest_address control;
    uint64_t control_size;
    int flags;
};
_Static_assert(sizeof(struct guest_message) == sizeof(struct msghdr), "laid out like msghdr");

/* The sizes that a header had, before the results of a partial message were written over them. */
struct header_room {
    int name_size;
    uint64_t control_size;
};

/* One message's place in a call. `progress` counts its bytes across runs. */
struct transfer {
    struct task *task;
    struct socket *socket;
    int flags;
    size_t *progress;
    struct header_room *room; /* lasts across runs, if a message may be received in parts */
    bool cut_short;           /* a stream took only part of it, and so must not be given the next */
};

static int start_transfer(struct task *task, const struct call *call, uint64_t flags, struct transfer *out)
{
    *out = (struct transfer){.task = task, .flags = (int)flags, .progress = &task->state.progress};
    return task_socket(task, (int)call->arg[0], &out->socket);
}

static struct socket_message start_message(const struct transfer *transfer, struct io *io)
{
    io_skip(io, MIN(*transfer->progress, io->left));
    io->nonblocking = transfer->flags & MSG_DONTWAIT || transfer->socket->file->flags & O_NONBLOCK;
    return socket_message_start(&transfer->task->caller, io, transfer->flags);
}

/* Turns the last try's result into the call's: a wait, or the bytes that have moved, or that result. */
static long conclude(const struct transfer *transfer, const struct io *io, long result, uint32_t events)
{
    struct socket *socket = transfer->socket;
    *transfer->progress = io->done;
    if (result == -EAGAIN && !io->nonblocking) {
        const struct socket_settings *settings = &socket->settings;
        result = task_wait_socket(transfer->task, socket, events,
                                  events & EPOLLOUT ? settings->send_timeout : settings->receive_timeout);
    }
    return socket->type == SOCK_STREAM && io->done && !call_is_waiting(result) ? (long)io->done : result;
}

static long send_message(struct transfer *transfer, struct socket_message *message)
{
    ssize_t sent;
    do
        sent = socket_send(&transfer->task->caller, transfer->socket, message);
    while (sent > 0 && message->io->left);
    transfer->cut_short = message->io->left;
    return conclude(transfer, message->io, sent, EVENTS_WRITABLE);
}

static long receive_message(const struct transfer *transfer, struct socket_message *message)
{
    struct socket *socket = transfer->socket;
    bool fill =
        socket->type == SOCK_STREAM && (message->flags & (MSG_WAITALL | MSG_PEEK | MSG_OOB)) == MSG_WAITALL;
    message->io->nonblocking |= message->flags & MSG_ERRQUEUE;
    ssize_t received;
    do
        received = socket->ops->receive(socket, message);
    while (fill && received > 0 && message->io->left && !message->rights);
    return conclude(transfer, message->io, received, EVENTS_READABLE);
}

static int start_single(struct task *task, const struct call *call, struct transfer *transfer,
                        struct guest_buffers *buffers)
{
    int err = start_transfer(task, call, call->arg[3], transfer);
    return err ? err : guest_buffers_single(task, call->arg[1], call->arg[2], buffers);
}

long sys_sendto(struct task *task, const struct call *call)
{
    struct transfer transfer;
    struct guest_buffers buffers;
    int err = start_single(task, call, &transfer, &buffers);
    if (err)
        return err;
    credits_note_writer(task, (int)call->arg[0], transfer.socket->file);
    struct socket_message message = start_message(&transfer, &buffers.io);
    err =
        call->arg[4] ? guest_socket_address_read(task, call->arg[4], (int)call->arg[5], &message.address) : 0;
    return err ? err : send_message(&transfer, &message);
}

long sys_recvfrom(struct task *task, const struct call *call)
{
    struct transfer transfer;
    struct guest_buffers buffers;
    int err = start_single(task, call, &transfer, &buffers);
    if (err)
        return err;
    AUTO_MESSAGE struct socket_message message = start_message(&transfer, &buffers.io);
    long received = receive_message(&transfer, &message);
    if (received >= 0 && call->arg[4])
        err = guest_socket_address_return(task, call->arg[4], call->arg[5], &message.address);
    return err ? err : received;
}

static int read_header(struct task *task, guest_address from, struct guest_message *header,
                       struct guest_buffers *buffers)
{
    int err = task_read(task, from, header, sizeof(*header));
    if (err)
        return err;
    if (!header->name)
        header->name_size = 0;
    if (header->name_size < 0)
        return -EINVAL;
    if (header->vector_count > IOV_MAX)
        return -EMSGSIZE;
    return guest_buffers_vector(task, header->vector, header->vector_count, buffers);
}

static long send_from_header(struct transfer *transfer, guest_address from)
{
    struct task *task = transfer->task;
    struct guest_message header;
    struct guest_buffers buffers;
    int err = read_header(task, from, &header, &buffers);
    if (err)
        return err;
    if (header.control_size > SOCKET_MAX_CONTROL)
        return -ENOBUFS;

    AUTO_MESSAGE struct socket_message message = start_message(transfer, &buffers.io);
    int name_size = MIN(header.name_size, (int)sizeof(message.address.bytes));
    err = guest_socket_address_read(task, header.name, name_size, &message.address);

    /* The control data goes with the first byte alone. */
    char control[SOCKET_MAX_CONTROL];
    message.control = READER_INIT(control, *transfer->progress ? 0 : header.control_size);
    if (!err)
        err = task_read(task, header.control, control, message.control.size);
    if (!err)
        err = socket_control_import(task, transfer->socket, &message);
    return err ? err : send_message(transfer, &message);
}

/* Writes back the address, the control messages, and those fields of the header that have changed. */
static int write_results(struct task *task, guest_address to, const struct guest_message *header,
                         const struct socket_message *message)
{
    struct guest_message result = *header;
    result.control_size = message->ancillary.size;
    result.flags = message->result_flags | (message->flags & MSG_CMSG_CLOEXEC);
    int err = guest_socket_address_write(task, header->name, header->name_size, &message->address);
    if (!err && header->name)
        err = task_write(task, to + offsetof(struct guest_message, name_size), &message->address.size,
                         sizeof(message->address.size));
    if (!err)
        err = task_write(task, header->control, message->ancillary.data, message->ancillary.size);
    if (err || (result.control_size == header->control_size && result.flags == header->flags))
        return err;
    return task_write(task, to + offsetof(struct guest_message, control_size), &result.control_size,
                      sizeof(result.control_size) + sizeof(result.flags));
}

static long receive_to_header(struct transfer *transfer, guest_address to)
{
    struct guest_message header;
    struct guest_buffers buffers;
    int err = read_header(transfer->task, to, &header, &buffers);
    if (err)
        return err;
    size_t earlier = *transfer->progress;
    struct header_room *room = transfer->room ?: &(struct header_room){0};
    if (!earlier)
        *room = (struct header_room){header.name_size, header.control_size};
    header.name_size = header.name ? room->name_size : 0;

    AUTO_MESSAGE struct socket_message message = start_message(transfer, &buffers.io);
    message.ancillary = BUFFER_INIT(header.control ? MIN(room->control_size, SOCKET_MAX_CONTROL) : 0);
    long received = receive_message(transfer, &message);
    /* A signal ends a waiting call with the bytes so far, so each part's results are written as it comes. */
    bool has_results = call_is_waiting(received) || earlier ? *transfer->progress > earlier : received >= 0;
    if (!has_results)
        return received;
    /* Linux gives an interrupted call no credentials. */
    if (call_is_waiting(received))
        buffer_free(&message.ancillary);
    socket_control_export(transfer->task, &message);
    err = write_results(transfer->task, to, &header, &message);
    return err ? err : received;
}

long sys_sendmsg(struct task *task, const struct call *call)
{
    struct transfer transfer;
    int err = start_transfer(task, call, call->arg[2], &transfer);
    return err ? err : send_from_header(&transfer, call->arg[1]);
}

long sys_recvmsg(struct task *task, const struct call *call)
{
    struct transfer transfer;
    int err = start_transfer(task, call, call->arg[2], &transfer);
    if (err)
        return err;
    if (transfer.flags & MSG_WAITALL && !task->state.data) {
        task->state.data = memory_alloc(sizeof(struct header_room));
        if (!task->state.data)
            return -ENOMEM;
        task->state.release = memory_free;
    }
    transfer.room = task->state.data;
    return receive_to_header(&transfer, call->arg[1]);
}

/* What a call of several messages keeps between runs. Its `progress` counts messages, even a partial one. */
struct batch {
    size_t done;
    size_t bytes; /* of the message under way */
    struct header_room room;
    int64_t ends_at;
};

static int start_batch(struct task *task, const struct call *call, guest_address timeout_address,
                       struct transfer *transfer)
{
    int64_t timeout = TIME_NEVER;
    int err = start_transfer(task, call, call->arg[3], transfer);
    if (!err && !task->state.data)
        err = guest_timeout_read(task, timeout_address, &timeout);
    if (err)
        return err;
    if (!task->state.data) {
        struct batch fresh = {.ends_at = time_add(clock_now(), timeout)};
        task->state.data = memory_copy(&fresh, sizeof(fresh));
        task->state.release = memory_free;
    }
    struct batch *batch = task->state.data;
    if (!batch)
        return -ENOMEM;
    transfer->progress = &batch->bytes;
    transfer->room = &batch->room;
    return 0;
}

/* Moves messages until one fails or the time is up, which as on Linux is only noticed between messages. */
static long run_batch(struct transfer *transfer, const struct call *call,
                      long (*move)(struct transfer *transfer, guest_address header))
{
    struct task *task = transfer->task;
    struct batch *batch = task->state.data;
    while (batch->done < MIN((unsigned)call->arg[2], IOV_MAX)) {
        if (batch->done && transfer->flags & MSG_WAITFORONE)
            transfer->flags |= MSG_DONTWAIT;
        guest_address entry = call->arg[1] + batch->done * sizeof(struct mmsghdr);
        long result = move(transfer, entry);
        bool partial = call_is_waiting(result) && batch->bytes;
        unsigned size = (unsigned)(partial ? batch->bytes : (size_t)result);
        if (result >= 0 || partial)
            result =
                task_write(task, entry + offsetof(struct mmsghdr, msg_len), &size, sizeof(size)) ?: result;
        task->state.progress = batch->done + partial;
        if (result < 0)
            return batch->done && !call_is_waiting(result) ? (long)batch->done : result;
        batch->done++;
        batch->bytes = 0;
        if (transfer->cut_short || clock_now() >= batch->ends_at)
            break;
    }
    return (long)batch->done;
}

long sys_sendmmsg(struct task *task, const struct call *call)
{
    struct transfer transfer;
    int err = start_batch(task, call, 0, &transfer);
    return err ? err : run_batch(&transfer, call, send_from_header);
}

long sys_recvmmsg(struct task *task, const struct call *call)
{
    struct transfer transfer;
    int err = start_batch(task, call, call->arg[4], &transfer);
    long count = err ? err : run_batch(&transfer, call, receive_to_header);
    if (count <= 0 || !call->arg[4])
        return count;
    int64_t left = ((struct batch *)task->state.data)->ends_at - clock_now();
    struct timespec time = time_to_timespec(MAX(left, 0));
    err = task_write(task, call->arg[4], &time, sizeof(time));
    return err ? err : count;
}
