/* Sending and receiving on TCP sockets. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "sentry/net/inet/tcp_socket.h"

/*
 * The most bytes that a reader waits for. Every transport can buffer this much, so the wait cannot deadlock.
 */
#define MAX_AWAITED (64 * KIB)

/* An error that comes after some bytes have moved is left for the next call. */
static int take_error(struct socket *socket, const struct io *io, int otherwise)
{
    return socket->error && !io->done ? socket_take_error(socket) : otherwise;
}

ssize_t tcp_socket_send(struct caller *caller, struct socket *socket, struct socket_message *message)
{
    struct tcp_socket *tcp = tcp_from(socket);
    struct io *io = message->io;
    if (message->flags & MSG_FASTOPEN)
        return -EOPNOTSUPP;
    if (!tcp->transport || socket->error || socket->shutdown & SHUT_SEND)
        return take_error(socket, io, -EPIPE);
    if (!(tcp_socket_status(tcp).conditions & TCPIP_CONNECTED))
        return -EAGAIN;
    ssize_t sent = io->left ? tcp->transport->send(tcp, io, message->flags & (MSG_MORE | MSG_OOB)) : 0;
    if (sent > 0)
        tcp->statistics.bytes_written += (size_t)sent;
    return sent == -EPIPE ? take_error(socket, io, -EPIPE) : sent;
}

size_t tcp_socket_credit(struct socket *socket)
{
    const struct tcp_socket *tcp = tcp_from(socket);
    bool may_send = tcp->transport && !socket->error && !(socket->shutdown & SHUT_SEND);
    return may_send && tcp->transport->credit ? tcp->transport->credit(tcp) : 0;
}

/* The transport's status without the bytes that the socket's filter drops. `withheld` says if there are any.
 */
static struct stream_status readable_status(struct tcp_socket *tcp, bool *withheld)
{
    struct stream_status status = tcp_socket_status(tcp);
    size_t arrived = status.unread;
    if (tcp->filtered)
        status.unread = tcp_filter_admit_data(tcp, arrived);
    *withheld = status.unread < arrived;
    return status;
}

static size_t unread_bytes(struct tcp_socket *tcp)
{
    bool withheld;
    return readable_status(tcp, &withheld).unread;
}

/* Replaces the control messages of an earlier part of the same call. */
static void annotate(struct tcp_socket *tcp, struct socket_message *message, bool has_data)
{
    const struct socket *socket = &tcp->inet.socket;
    if (!message->ancillary.limit)
        return;
    message->ancillary.size = 0;
    if (has_data && tcp->arrived_at && socket_wants_timestamps(socket))
        socket_add_timestamp(socket, tcp->arrived_at, message);
    /* After the peer's FIN, TCP_INQ is at least 1, so that the reader goes on to the end of file. */
    if (tcp->settings.report_unread)
        socket_message_add_number(message, SOL_TCP, TCP_CM_INQ,
                                  (int)(unread_bytes(tcp) ?: !!(socket->shutdown & SHUT_RECEIVE)));
}

static ssize_t receive_urgent(struct tcp_socket *tcp, struct socket_message *message)
{
    if (!tcp->transport || !tcp->transport->take_urgent || tcp->inet.socket.settings.urgent_inline)
        return -EINVAL;
    int taken = tcp->transport->take_urgent(tcp, message->flags & MSG_PEEK);
    if (taken < 0)
        return taken;
    message->result_flags |= MSG_OOB | (message->io->left ? 0 : MSG_TRUNC);
    return io_put(message->io, &(uint8_t){(uint8_t)taken}, 1);
}

static ssize_t take_bytes(struct tcp_socket *tcp, struct socket_message *message, size_t unread)
{
    struct iovec spans[2];
    tcp->transport->peek(tcp, MIN(message->io->left, unread), spans);
    ssize_t moved = (ssize_t)(spans[0].iov_len + spans[1].iov_len);
    if (message->flags & MSG_TRUNC)
        io_skip(message->io, (size_t)moved);
    else
        moved = io_put_spans(message->io, spans);
    if (moved > 0 && !(message->flags & MSG_PEEK)) {
        tcp->admitted -= MIN(tcp->admitted, (size_t)moved);
        tcp->statistics.bytes_read += (size_t)moved;
        tcp->transport->consume(tcp, (size_t)moved);
    }
    if (moved >= 0)
        annotate(tcp, message, moved);
    return moved;
}

static bool has_enough(const struct socket *socket, const struct stream_status *status, size_t wanted)
{
    size_t maximum = MIN((size_t)socket->settings.receive_buffer / 2, MAX_AWAITED);
    return status->unread && (status->unread >= MIN(wanted, maximum) || status->urgent);
}

ssize_t tcp_socket_receive(struct socket *socket, struct socket_message *message)
{
    struct tcp_socket *tcp = tcp_from(socket);
    const struct io *io = message->io;
    if (message->flags & MSG_ERRQUEUE)
        return -EAGAIN;
    if (message->flags & MSG_OOB && !socket->listening)
        return receive_urgent(tcp, message);
    if (!tcp->transport)
        return take_error(socket, io, socket->shutdown & SHUT_RECEIVE ? 0 : -ENOTCONN);

    bool withheld;
    struct stream_status status = readable_status(tcp, &withheld);
    bool ended = socket->error || (socket->shutdown & SHUT_RECEIVE && !withheld);
    size_t wanted = MIN(io->left, (size_t)socket->settings.receive_low_water);
    if (message->flags & MSG_WAITALL)
        wanted = message->flags & MSG_PEEK ? io->left : 1;
    if (has_enough(socket, &status, ended || io->nonblocking || io->timed_out ? 1 : wanted))
        return take_bytes(tcp, message, status.unread);
    if (!ended)
        return -EAGAIN;
    if (!io->done)
        annotate(tcp, message, false);
    /* EPIPE means that the reset came after the end of the data, and so does not concern the reader. */
    return socket->error == EPIPE ? 0 : take_error(socket, io, 0);
}

uint32_t tcp_socket_poll(struct socket *socket)
{
    struct tcp_socket *tcp = tcp_from(socket);
    if (socket->listening)
        return tcp->accept_count ? EVENTS_READABLE : 0;
    uint32_t events = socket_common_events(socket);
    if (!tcp->transport)
        return events | EPOLLHUP | EVENTS_WRITABLE;
    bool withheld;
    struct stream_status status = readable_status(tcp, &withheld);
    if (withheld && socket->shutdown != SHUT_BOTH)
        events &= ~(uint32_t)(EVENTS_READABLE | EPOLLRDHUP);
    if (has_enough(socket, &status, (size_t)socket->settings.receive_low_water))
        events |= EVENTS_READABLE;
    if (status.conditions & TCPIP_WRITABLE || socket->shutdown & SHUT_SEND)
        events |= EVENTS_WRITABLE;
    return events | (status.urgent ? EPOLLPRI : 0);
}

long tcp_socket_measure(struct socket *socket, unsigned request)
{
    struct tcp_socket *tcp = tcp_from(socket);
    struct tcp_info info;
    if (request == SIOCATMARK)
        return tcp_socket_status(tcp).at_mark;
    if (request != SIOCINQ && request != SIOCOUTQ && request != SIOCOUTQNSD)
        return -ENOTTY;
    if (socket->listening)
        return -EINVAL;
    return (long)(request == SIOCINQ ? unread_bytes(tcp) : tcp_socket_describe(tcp, &info));
}
