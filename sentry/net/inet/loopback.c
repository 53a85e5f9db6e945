/*
 * The transport between sockets of the sandbox. There are no packets: a sender fills its receiver's buffer.
 */
#include "base/memory.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/socket/stream_buffer.h"

/* The MSS of Linux's loopback. */
#define SEGMENT_BYTES 65483

/* One end of a connection. */
struct end {
    struct tcp_socket *tcp;
    struct end *peer; /* NULL until the listener has room, and once either end is closed or reset */
    struct stream_buffer received;
    bool connected, finished, peer_finished, over;
    bool finished_first;

    /* The urgent byte stays in the buffer, `mark` bytes from its front, until a read passes it. */
    bool marked, urgent_unread;
    size_t mark;
};

static int loopback_select_source(struct audit_actor actor, const struct ip_address *destination,
                                  struct ip_address *out)
{
    bool v4_loopback = ip_address_is_v4(destination) && ip_address_is_loopback(destination);
    *out = v4_loopback ? IP_ADDRESS_V4(127, 0, 0, 1) : *destination;
    return 0;
}

static int loopback_send_datagram(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct tcpip_datagram sent = *datagram;
    if (ip_address_is_any(&sent.local.address))
        loopback_select_source(udp->inet.actor, &sent.remote.address, &sent.local.address);
    traffic_count(&loopback_traffic, sent.size);
    udp_socket_loop_back(udp, &sent);
    return 0;
}

static void finish(struct end *end, int error)
{
    end->over = true;
    tcp_socket_notify(end->tcp, TCPIP_PEER_CLOSED | TCPIP_CLOSED, error);
}

/* Acts as if `end` had received a reset. */
static void reset(struct end *end)
{
    end->finished_first = false;
    finish(end, !end->connected ? ECONNREFUSED : end->peer_finished ? EPIPE : ECONNRESET);
}

static void admit(struct tcp_socket *listener, struct end *client)
{
    const struct inet_socket *inet = &client->tcp->inet;
    struct end *server = memory_alloc(sizeof(*server));
    if (server)
        server->tcp = tcp_socket_spawn(listener, &loopback_transport, server, &inet->remote, &inet->local);
    if (!server || !server->tcp) {
        memory_free(server);
        return finish(client, ENOBUFS);
    }
    server->peer = client;
    client->peer = server;
    server->connected = client->connected = true;
    tcp_socket_notify(client->tcp, TCPIP_CONNECTED, 0);
}

void loopback_resume(struct tcp_socket *listener)
{
    list_for_each_safe (client, &listener->pending_connects, struct tcp_socket, queue_link) {
        bool listening = listener->inet.socket.listening;
        if (listening && !tcp_socket_has_room(listener))
            return;
        list_remove(&client->queue_link);
        if (listening)
            admit(listener, client->connection);
        else
            reset(client->connection);
    }
}

static int loopback_connect(struct tcp_socket *tcp)
{
    struct inet_socket *inet = &tcp->inet;
    if (ip_address_is_any(&inet->local.address))
        loopback_select_source(inet->actor, &inet->remote.address, &inet->local.address);
    if (inet_ensure_port(inet) || ports_has_same_endpoints(inet))
        return -EADDRNOTAVAIL;
    struct end *end = memory_alloc(sizeof(*end));
    if (!end)
        return -ENOBUFS;
    end->tcp = tcp;
    tcp->connection = end;

    struct tcp_socket *listener = tcp_socket_find_listener(&inet->remote, &inet->local);
    if (!listener) {
        reset(end);
        return 0;
    }
    list_append(&listener->pending_connects, &tcp->queue_link);
    loopback_resume(listener);
    return 0;
}

/* The receiver's buffer also serves as the sender's, so its capacity is that of both. */
static size_t capacity_toward_peer(const struct end *end)
{
    return (size_t)end->tcp->inet.socket.settings.send_buffer +
           (size_t)end->peer->tcp->inet.socket.settings.receive_buffer;
}

static bool is_writable(const struct end *end)
{
    return end->peer ? end->peer->received.ring.size <= capacity_toward_peer(end) / 3 * 2 : end->connected;
}

static size_t skipped_bytes(const struct end *end)
{
    return end->marked && !end->mark && !end->tcp->inet.socket.settings.urgent_inline;
}

/* A read stops at the urgent mark. */
static size_t readable_bytes(const struct end *end)
{
    return end->marked && end->mark ? end->mark : end->received.ring.size - skipped_bytes(end);
}

static struct stream_status loopback_status(const struct tcp_socket *tcp)
{
    const struct end *end = tcp->connection;
    return (struct stream_status){
        .conditions = (end->connected ? TCPIP_CONNECTED : 0) | (is_writable(end) ? TCPIP_WRITABLE : 0) |
                      (end->over ? TCPIP_CLOSED : 0),
        .unread = readable_bytes(end),
        .urgent = end->urgent_unread,
        .at_mark = end->marked && !end->mark,
    };
}

/* As in real TCP, the first write to a closed peer succeeds and provokes the reset. */
static ssize_t send_to_closed_peer(struct end *end, struct io *io)
{
    size_t size = MIN(io->left, SEGMENT_BYTES);
    io_skip(io, size);
    reset(end);
    return (ssize_t)size;
}

static void mark_last_byte(struct end *end)
{
    ring_drop(&end->received.ring, skipped_bytes(end));
    end->marked = end->urgent_unread = true;
    end->mark = end->received.ring.size - 1;
}

static ssize_t loopback_send(struct tcp_socket *tcp, struct io *io, int flags)
{
    struct end *end = tcp->connection, *peer = end->peer;
    if (!peer)
        return send_to_closed_peer(end, io);
    struct ring *ring = &peer->received.ring;
    size_t capacity = capacity_toward_peer(end);
    if (ring->size >= capacity)
        return -EAGAIN;
    ssize_t sent = io_get_ring(io, ring, capacity - ring->size);
    if (sent <= 0)
        return sent;
    if (flags & MSG_OOB && !io->left)
        mark_last_byte(peer);
    traffic_count(&loopback_traffic, (size_t)sent);
    tcp_socket_notify(peer->tcp, TCPIP_READABLE, 0);
    return sent;
}

static void loopback_peek(struct tcp_socket *tcp, size_t size, struct iovec spans[2])
{
    const struct end *end = tcp->connection;
    ring_spans(&end->received.ring, skipped_bytes(end), MIN(size, readable_bytes(end)), spans);
}

static void loopback_consume(struct tcp_socket *tcp, size_t size)
{
    struct end *end = tcp->connection;
    bool was_blocked = end->peer && !is_writable(end->peer);
    stream_buffer_drop(&end->received, size + skipped_bytes(end));
    if (end->marked && end->mark)
        end->mark -= size;
    else
        end->marked = end->urgent_unread = false;
    if (was_blocked && is_writable(end->peer))
        tcp_socket_notify(end->peer->tcp, TCPIP_WRITABLE, 0);
}

static int loopback_take_urgent(struct tcp_socket *tcp, bool peek)
{
    struct end *end = tcp->connection;
    uint8_t byte;
    if (!end->urgent_unread)
        return -EINVAL;
    ring_peek(&end->received.ring, end->mark, &byte, 1);
    end->urgent_unread = peek;
    return byte;
}

/* A larger buffer at either end may have made room. */
static void loopback_configure(struct tcp_socket *tcp)
{
    const struct end *end = tcp->connection;
    if (end->peer && end->received.ring.size && is_writable(end->peer))
        tcp_socket_notify(end->peer->tcp, TCPIP_WRITABLE, 0);
    if (end->peer && end->peer->received.ring.size && is_writable(end))
        tcp_socket_notify(tcp, TCPIP_WRITABLE, 0);
}

static void loopback_shutdown(struct tcp_socket *tcp)
{
    struct end *end = tcp->connection, *peer = end->peer;
    end->finished = true;
    end->finished_first = !end->peer_finished;
    if (end->peer_finished)
        finish(end, 0);
    if (!peer)
        return;
    peer->peer_finished = true;
    if (peer->finished)
        finish(peer, 0);
    else
        tcp_socket_notify(peer->tcp, TCPIP_PEER_CLOSED, 0);
}

static bool loopback_close(struct tcp_socket *tcp, bool abort)
{
    struct end *end = tcp->connection, *peer = end->peer;
    abort |= readable_bytes(end) > 0;
    if (peer && !end->over && abort)
        reset(peer);
    else if (peer && !end->finished)
        loopback_shutdown(tcp);
    if (peer)
        peer->peer = NULL;
    if (peer && !peer->over)
        tcp_socket_notify(peer->tcp, TCPIP_WRITABLE, 0);

    bool time_wait = end->finished_first && !abort;
    list_remove(&tcp->queue_link);
    stream_buffer_free(&end->received);
    memory_free(end);
    return time_wait;
}

static uint8_t state_of(const struct end *end)
{
    if (end->over)
        return TCP_CLOSE;
    if (!end->connected)
        return TCP_SYN_SENT;
    return end->finished ? TCP_FIN_WAIT2 : end->peer_finished ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
}

static size_t loopback_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
    const struct end *end = tcp->connection;
    info->tcpi_state = state_of(end);
    info->tcpi_snd_mss = info->tcpi_rcv_mss = info->tcpi_advmss = SEGMENT_BYTES;
    info->tcpi_pmtu = UINT16_MAX;
    info->tcpi_rcv_space = (uint32_t)tcp->inet.socket.settings.receive_buffer;
    if (!end->peer)
        return 0;
    info->tcpi_snd_cwnd = (uint32_t)(capacity_toward_peer(end) / SEGMENT_BYTES + 1);
    size_t queued = end->peer->received.ring.size;
    return queued - MIN(queued, (size_t)end->peer->tcp->inet.socket.settings.receive_buffer);
}

const struct transport loopback_transport = {
    TRANSPORT_OPERATIONS(loopback),
    .take_urgent = loopback_take_urgent,
};
