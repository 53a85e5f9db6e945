/* How a stream moves its bytes, and how it ends. */
#include "broker/egress/stream.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "base/fd.h"
#include "base/net/host_socket.h"

#define ROUNDS_PER_TURN 16

static char scratch[FINDING_MAX_BYTES];

static size_t measure_host(const struct stream *stream)
{
    return host_socket_measure(stream->flow.outer.fd, &(struct tcp_info){0});
}

static void await_progress(struct stream *stream)
{
    stream->unacknowledged = measure_host(stream);
    loop_arm(&stream->stall, clock_now() + DRAIN_STALL_TIMEOUT);
}

/* Discards the bytes in the socket pair, and returns how many there were. */
static size_t empty_pair(struct stream *stream)
{
    size_t total = 0;
    shutdown(stream->flow.inner.fd, SHUT_RD);
    for (ssize_t size; (size = recv(stream->flow.inner.fd, scratch, sizeof(scratch), 0)) > 0;)
        total += (size_t)size;
    return total;
}

/* A reset tells the peer that it has not received everything. */
void stream_destroy(struct stream *stream)
{
    struct flow *flow = &stream->flow;
    stream_stop_connecting(stream);
    if (!stream->sending_over && flow->outer.fd >= 0)
        host_socket_abort(flow->outer.fd);
    gate_note_end(&stream->contact);
    list_remove(&stream->waiter.link);
    loop_disarm(&stream->stall);
    buffer_free(&stream->held);
    flow_destroy(flow);
}

/* Emptying the pair wakes a guest that waits to write. */
void stream_fail_sending(struct stream *stream, int error)
{
    if (!stream->flow.error)
        stream->flow.error = error;
    stream->sending_over = true;
    buffer_free(&stream->held);
    empty_pair(stream);
}

static void end_receiving(struct stream *stream)
{
    stream->receiving_over = true;
    shutdown(stream->flow.inner.fd, SHUT_WR);
}

void stream_fail(struct stream *stream, int error)
{
    stream_stop_connecting(stream);
    host_socket_abort(stream->flow.outer.fd);
    flow_detach(&stream->flow);
    stream_fail_sending(stream, error);
    end_receiving(stream);
}

static void omit(struct stream *stream, struct finding *finding)
{
    char *start = stream->held.data + stream->judged + finding->omitted_at;
    size_t size = finding->omitted_size;
    memmove(start, start + size, (size_t)(stream->held.data + stream->held.size - start) - size);
    buffer_truncate(&stream->held, stream->held.size - size);
    finding->size -= size;
}

/*
 * If the proxy takes the connection, the stream starts afresh with the proxy in the guest's place. Returns
 * false if the connection is refused.
 */
static bool intercept(struct stream *stream)
{
    struct loop_watch *inner = &stream->flow.inner;
    int replacement = -1;
    stream->interception =
        interception_decide(&stream->contact, READER_INIT(stream->held.data, stream->held.size), inner->fd,
                            &stream->waiter, &replacement);
    if (stream->interception != INTERCEPTION_PROXIED)
        return stream->interception != INTERCEPTION_REFUSED;
    loop_remove(inner);
    fd_close(&inner->fd);
    inner->fd = replacement;
    buffer_free(&stream->held);
    stream->contact.proxied = true;
    stream->guest_finished = stream->receiving_over = false;
    host_socket_set(stream->flow.outer.fd, (struct host_option){SOL_TCP, TCP_NODELAY, 1});
    return !loop_add(inner, STREAM_EVENTS);
}

/* Returns false if the connection is refused. */
static bool inspect(struct stream *stream)
{
    if (stream->interception == INTERCEPTION_UNDECIDED && stream->held.size && !intercept(stream))
        return false;
    if (stream->interception == INTERCEPTION_UNDECIDED)
        return true;
    if (!stream->contact.by_name)
        stream->cleared = stream->judged = stream->held.size;
    while (stream->judged < stream->held.size) {
        struct reader pending =
            READER_INIT(stream->held.data + stream->judged, stream->held.size - stream->judged);
        struct finding finding = inspection_next(&stream->inspection, pending);
        if (!gate_admit_finding(&stream->contact, &finding))
            return false;
        if (finding.has_ech &&
            !gate_admit_finding(&stream->contact, &FINDING_FAULT(stream_check_ech(stream))))
            return false;
        if (finding.omitted_size)
            omit(stream, &finding);
        stream->judged += finding.size;
        stream->cleared = finding.harmless ? stream->held.size : MAX(stream->cleared, stream->judged);
        if (!finding.size)
            break;
    }
    return true;
}

static void drop_spent(struct stream *stream)
{
    size_t spent = MIN(stream->sent, stream->judged);
    if (!spent)
        return;
    memmove(stream->held.data, stream->held.data + spent, stream->held.size - spent);
    buffer_truncate(&stream->held, stream->held.size - spent);
    stream->sent -= spent;
    stream->cleared -= spent;
    stream->judged -= spent;
}

/* This function and the next two return whether they made progress. */
static bool send_cleared(struct stream *stream)
{
    size_t size = meter_allow(&stream->waiter, stream->cleared - stream->sent);
    long sent =
        size ? errno_result(send(stream->flow.outer.fd, stream->held.data + stream->sent, size, MSG_NOSIGNAL))
             : -EAGAIN;
    if (sent < 0 && sent != -EAGAIN)
        stream_fail_sending(stream, (int)-sent);
    if (sent <= 0)
        return sent != -EAGAIN;
    meter_count((size_t)sent);
    gate_note_traffic(&stream->contact, (size_t)sent, 0);
    stream->sent += (size_t)sent;
    if (stream->stall.armed)
        await_progress(stream);
    return true;
}

static bool move_outward(struct stream *stream)
{
    if (stream->sending_over || stream->connecting)
        return false;
    if (stream->sent < stream->cleared)
        return send_cleared(stream);
    drop_spent(stream);
    size_t room = MIN(meter_buffer_size(sizeof(scratch)), stream->held.limit - stream->held.size);
    long size = -EAGAIN;
    if (room && !stream->guest_finished)
        size = errno_result(recv(stream->flow.inner.fd, scratch, room, 0));
    if (size > 0)
        buffer_append(&stream->held, scratch, (size_t)size);
    else if (size != -EAGAIN)
        stream->guest_finished = true;

    if (stream->held.failed || !inspect(stream)) {
        stream_fail(stream, ECONNRESET);
    } else if (stream->connecting) {
        return false;
    } else if (stream->sent < stream->cleared) {
        return send_cleared(stream) || size > 0;
    } else if (stream->guest_finished && stream->sent < stream->held.size) {
        gate_admit_finding(&stream->contact, &FINDING_FAULT("a request that ends too early to be inspected"));
        stream_fail(stream, ECONNRESET);
    } else if (stream->guest_finished) {
        stream->sending_over = true;
        shutdown(stream->flow.outer.fd, SHUT_WR);
    } else if (!stream->held.size) {
        buffer_free(&stream->held);
    }
    return size > 0;
}

static bool move_inward(struct stream *stream)
{
    if (stream->receiving_over || stream->connecting)
        return false;
    long size =
        errno_result(recv(stream->flow.outer.fd, scratch, meter_buffer_size(sizeof(scratch)), MSG_PEEK));
    if (size == -EAGAIN)
        return false;
    if (size > 0 && stream->interception == INTERCEPTION_UNDECIDED &&
        !interception_admit_greeting(&stream->contact)) {
        stream_fail(stream, ECONNRESET);
        return false;
    }
    if (size < 0)
        stream_fail_sending(stream, (int)-size);
    if (size <= 0) {
        end_receiving(stream);
        return false;
    }
    size_t allowed = meter_allow(&stream->waiter, (size_t)size);
    size = allowed ? errno_result(send(stream->flow.inner.fd, scratch, allowed, MSG_NOSIGNAL)) : -EAGAIN;
    stream->receiving_over = size < 0 && size != -EAGAIN;
    if (size <= 0)
        return false;
    inspection_observe_server(&stream->inspection, READER_INIT(scratch, (size_t)size));
    meter_count((size_t)size);
    gate_note_traffic(&stream->contact, 0, (size_t)size);
    recv(stream->flow.outer.fd, scratch, (size_t)size, MSG_TRUNC);
    return true;
}

/* The directions take turns at being first, since the first may use up the rate. */
static bool move(struct stream *stream)
{
    bool moved = stream->inward_first && move_inward(stream);
    moved |= move_outward(stream);
    moved |= !stream->inward_first && move_inward(stream);
    return moved;
}

static void move_some(struct stream *stream)
{
    for (int round = 0; stream->contact.open && move(stream); round++) {
        if (round == ROUNDS_PER_TURN) {
            /* Adding the watch again raises a new event, behind those of the other flows. */
            loop_add(&stream->flow.inner, STREAM_EVENTS);
            if (stream->flow.outer.fd >= 0)
                loop_add(&stream->flow.outer, STREAM_EVENTS);
            break;
        }
    }
}

void stream_pump(struct stream *stream)
{
    move_some(stream);
    if (!stream->flow.handle && stream->sending_over)
        stream_destroy(stream);
}

static void take_turn(struct meter_waiter *waiter)
{
    struct stream *stream = container_of(waiter, struct stream, waiter);
    stream->inward_first = !stream->inward_first;
    stream_pump(stream);
}

static void inner_ready(struct loop_watch *watch, uint32_t events)
{
    stream_pump(container_of(watch, struct stream, flow.inner));
}

static void outer_ready(struct loop_watch *watch, uint32_t events)
{
    struct stream *stream = container_of(watch, struct stream, flow.outer);
    if (stream->connecting)
        return stream_continue_connecting(stream, events);
    int error = events & EPOLLERR ? host_socket_take_error(watch->fd) : 0;
    if (error)
        stream_fail_sending(stream, error);
    stream_pump(stream);
}

/* The reset also drops what the host's socket holds. */
static void abandon(struct flow *flow)
{
    struct stream *stream = container_of(flow, struct stream, flow);
    if (stream->contact.open && !stream->sending_over)
        flows_note_abandoned(empty_pair(stream) + stream->held.size - stream->sent + measure_host(stream));
    stream_destroy(stream);
}

/*
 * Polls for progress, since the host's socket is writable only when a third of its buffer is free, which can
 * take long with a slow peer.
 */
static void check_progress(struct timer *timer)
{
    struct stream *stream = container_of(timer, struct stream, stall);
    if (measure_host(stream) < stream->unacknowledged)
        await_progress(stream);
    else
        abandon(&stream->flow);
}

static void release(struct flow *flow, bool abort)
{
    struct stream *stream = container_of(flow, struct stream, flow);
    if (stream->connecting || !stream->contact.open)
        return stream_destroy(stream);
    /* The proxy may still have bytes of the guest's to send. It closes its end once the guest has. */
    stream->receiving_over |= !stream->contact.proxied;
    if (abort) {
        /* As on Linux, what was written before may still get out, and the peer sees no orderly end. */
        move_some(stream);
        stream->sending_over = false;
        return stream_destroy(stream);
    }
    if (!stream->contact.proxied)
        shutdown(flow->inner.fd, SHUT_RD);
    await_progress(stream);
    stream_pump(stream);
}

static void review(struct flow *flow)
{
    struct stream *stream = container_of(flow, struct stream, flow);
    if ((flow->outer.fd < 0 && !stream->connecting) || gate_readmit(&stream->contact))
        return;
    stream_fail(stream, ECONNRESET);
    gate_note_end(&stream->contact);
    stream_pump(stream);
}

static const struct flow_ops stream_ops = {
    .inner_ready = inner_ready,
    .outer_ready = outer_ready,
    .destroy = abandon,
    .release = release,
    .review = review,
};

int stream_create(const struct contact *contact, struct network_reply *reply, struct stream **out)
{
    struct flow *flow;
    AUTO_CLOSE int end = flow_create(sizeof(struct stream), &stream_ops, SOCK_STREAM, reply, &flow);
    if (end < 0)
        return end;
    struct stream *stream = container_of(flow, struct stream, flow);
    stream->contact = *contact;
    stream->interception = interception_begin(contact);
    stream->held = BUFFER_INIT(FINDING_MAX_BYTES);
    stream->stall.expire = check_progress;
    stream->waiter = (struct meter_waiter){LIST_INIT(stream->waiter.link), take_turn};
    host_socket_set(end, (struct host_option){SOL_SOCKET, SO_SNDBUF, (int)meter_buffer_size(256 * KIB)});
    if (loop_add(&flow->inner, STREAM_EVENTS)) {
        stream_destroy(stream);
        return -ENOBUFS;
    }
    *out = stream;
    return fd_take(&end);
}
