/*
 * A TCP connection through a host socket. What arrives is read ahead into a buffer, so that polling and
 * peeking cost no host call. What is sent goes straight to the host, which delivers it even if the sandbox
 * ends.
 */
#include "base/fd.h"
#include "base/memory.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/relay.h"
#include "sentry/net/socket/stream_buffer.h"

#define FIRST_READ (16 * KIB)
#define READ_AHEAD (256 * KIB)
#define MAX_WRITE_BYTES (256 * KIB)

/* The guest's options that are copied to the host socket. A value of zero is the host's default. */
struct host_options {
    struct host_option all[14];
};

struct connection {
    struct relay_socket host;
    struct tcp_socket *tcp;
    struct stream_buffer received;
    struct host_options applied;
    bool connected, writable, peer_finished, over;
    bool may_have_more; /* the host socket may have unread data */
    bool ending;        /* EOF, an error or urgent data is queued, so a short read does not prove it empty */
    bool hung_up;
};

static struct host_options options_of(const struct tcp_socket *tcp)
{
    const struct socket_settings *common = &tcp->inet.socket.settings;
    const struct tcp_settings *own = &tcp->settings;
    bool v4 = ip_address_is_v4(&tcp->inet.remote.address);
    const struct ip_settings *ip = inet_ip_settings(&tcp->inet, &tcp->inet.remote.address);
    return (struct host_options){{
        {SOL_TCP, TCP_NODELAY, own->no_delay},
        {SOL_TCP, TCP_CORK, own->cork},
        {SOL_TCP, TCP_USER_TIMEOUT, own->user_timeout},
        {SOL_TCP, TCP_KEEPIDLE, common->keepalive ? own->keepalive_idle : 0},
        {SOL_TCP, TCP_KEEPINTVL, common->keepalive ? own->keepalive_interval : 0},
        {SOL_TCP, TCP_KEEPCNT, common->keepalive ? own->keepalive_count : 0},
        {SOL_TCP, TCP_NOTSENT_LOWAT, own->unsent_low_water},
        {SOL_TCP, TCP_WINDOW_CLAMP, own->window_clamp},
        {SOL_TCP, TCP_LINGER2, own->fin_timeout == TCP_DEFAULT_FIN_TIMEOUT ? 0 : own->fin_timeout},
        {SOL_SOCKET, SO_KEEPALIVE, common->keepalive},
        {SOL_SOCKET, SO_OOBINLINE, common->urgent_inline},
        {SOL_SOCKET, SO_SNDBUF, common->send_buffer_fixed ? common->send_buffer / 2 : 0},
        {SOL_SOCKET, SO_RCVBUF, common->receive_buffer_fixed ? common->receive_buffer / 2 : 0},
        {v4 ? SOL_IP : SOL_IPV6, v4 ? IP_TOS : IPV6_TCLASS, ip->tos},
    }};
}

static void relay_configure(struct tcp_socket *tcp)
{
    struct connection *connection = tcp->connection;
    struct host_options wanted = options_of(tcp);
    for (size_t i = 0; i < ARRAY_SIZE(wanted.all); i++)
        if (wanted.all[i].value != connection->applied.all[i].value)
            relay_socket_set(&connection->host, wanted.all[i]);
    connection->applied = wanted;
}

static void finish(struct connection *connection, int error)
{
    connection->over = true;
    connection->may_have_more = false;
    tcp_socket_notify(connection->tcp, TCPIP_PEER_CLOSED | TCPIP_CLOSED, error);
}

/* Handles end of file, which on a socket pair to the broker may also mean a reset. */
static void take_end(struct connection *connection)
{
    int error = connection->host.handle ? relay_socket_take_error(&connection->host) : 0;
    connection->peer_finished = true;
    if (error)
        finish(connection, error);
    else
        tcp_socket_notify(connection->tcp, TCPIP_PEER_CLOSED, 0);
}

static void read_once(struct connection *connection)
{
    struct ring *ring = &connection->received.ring;
    if (ring->size == ring->capacity && ring_reserve(ring, MAX(ring->size, FIRST_READ)))
        return finish(connection, ENOBUFS);
    struct iovec spans[2];
    size_t room = ring->capacity - ring->size;
    ring_spans(ring, ring->size, room, spans);
    ssize_t size = errno_result(
        recvmsg(connection->host.watch.fd, &(struct msghdr){.msg_iov = spans, .msg_iovlen = 2}, 0));
    connection->may_have_more = size > 0 && ((size_t)size == room || connection->ending);
    if (size > 0) {
        ring_commit(ring, (size_t)size);
        traffic_count(&link_traffic.received, (size_t)size);
        tcp_socket_notify(connection->tcp, TCPIP_READABLE, 0);
    } else if (!size) {
        take_end(connection);
    } else if (size != -EAGAIN) {
        finish(connection, (int)-size);
    }
}

static void read_ahead(struct connection *connection)
{
    while (connection->may_have_more && connection->received.ring.size < READ_AHEAD)
        read_once(connection);
    if (connection->hung_up && connection->peer_finished && !connection->over)
        finish(connection, relay_socket_take_error(&connection->host));
    stream_buffer_drop(&connection->received, 0);
}

static void end_handshake(struct connection *connection, uint32_t events)
{
    const struct relay_socket *host = &connection->host;
    int error = 0;
    if (!host->handle) {
        error = events & EPOLLERR ? relay_socket_take_error(host) : 0;
        connection->connected = host_socket_was_connected(error);
    } else if (!(events & EPOLLIN)) {
        return;
    } else {
        connection->connected = relay_socket_take_signals(host, 1);
        error = connection->connected ? 0 : relay_socket_take_error(host);
    }
    if (connection->connected)
        tcp_socket_notify(connection->tcp, TCPIP_CONNECTED, error);
    else
        finish(connection, error);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct connection *connection = container_of(watch, struct connection, host.watch);
    if (!connection->connected && !connection->over)
        end_handshake(connection, events);
    if (connection->over || !connection->connected)
        return;
    if (events & EPOLLOUT && !connection->writable) {
        connection->writable = true;
        tcp_socket_notify(connection->tcp, TCPIP_WRITABLE, 0);
    }
    connection->hung_up |= !!(events & EPOLLHUP);
    connection->ending |= !!(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI));
    connection->may_have_more |= events & ~(uint32_t)EPOLLOUT && !connection->peer_finished;
    read_ahead(connection);
}

static void destroy(struct connection *connection, bool abort)
{
    relay_socket_close(&connection->host, abort);
    stream_buffer_free(&connection->received);
    memory_free(connection);
}

/* Takes over `host`. NULL on failure. */
static struct connection *create(struct relay_socket *host)
{
    struct connection *connection = memory_alloc(sizeof(*connection));
    if (!connection) {
        relay_socket_close(host, false);
        return NULL;
    }
    connection->host = *host;
    connection->host.watch.ready = host_ready;
    if (!loop_add(&connection->host.watch, EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET))
        return connection;
    destroy(connection, false);
    return NULL;
}

void relay_stream_accept(struct tcp_socket *listener, struct relay_socket *host,
                         const struct ip_endpoint *remote)
{
    struct connection *connection = create(host);
    if (!connection)
        return;
    connection->connected = connection->writable = true;
    connection->tcp = tcp_socket_spawn(listener, &relay_transport, connection, &host->local, remote);
    if (connection->tcp)
        relay_configure(connection->tcp);
    else
        destroy(connection, false);
}

static int relay_connect(struct tcp_socket *tcp)
{
    struct inet_socket *inet = &tcp->inet;
    struct relay_socket host;
    int err = relay_socket_open(relay_request(inet), -1, &host);
    /* If the namespace is closed to guests, the sentry's loopback refuses the connection. */
    if (err == -ECONNREFUSED && interfaces_is_local(&inet->remote.address)) {
        tcp->transport = &loopback_transport;
        return loopback_transport.connect(tcp);
    }
    if (err)
        return err;
    struct connection *connection = create(&host);
    if (!connection)
        return -ENOBUFS;
    /* A host socket whose connection has already been refused no longer has a local address. */
    if (!ip_address_is_any(&host.local.address) && !inet->address_chosen)
        inet->local.address = host.local.address;
    if (!inet->port) {
        inet->local.port = host.local.port;
        if (host.local.port ? ports_join(inet) : inet_ensure_port(inet)) {
            destroy(connection, false);
            return -ENOBUFS;
        }
    }
    connection->tcp = tcp;
    tcp->connection = connection;
    relay_configure(tcp);
    return 0;
}

static struct stream_status relay_status(const struct tcp_socket *tcp)
{
    const struct connection *connection = tcp->connection;
    return (struct stream_status){
        .conditions = (connection->connected ? TCPIP_CONNECTED : 0) |
                      (connection->writable ? TCPIP_WRITABLE : 0) | (connection->over ? TCPIP_CLOSED : 0),
        .unread = connection->received.ring.size,
    };
}

static ssize_t relay_send(struct tcp_socket *tcp, struct io *io, int flags)
{
    static char bytes[MAX_WRITE_BYTES];
    struct connection *connection = tcp->connection;
    ssize_t size = connection->writable ? io_get(io, bytes, sizeof(bytes)) : -EAGAIN;
    if (size <= 0)
        return size;
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, (size_t)size}, .msg_iovlen = 1};
    /* A socket pair to the broker carries urgent data inline. */
    if (io->left || connection->host.handle)
        flags = 0;
    ssize_t sent = errno_result(sendmsg(connection->host.watch.fd, &message, MSG_NOSIGNAL | flags));
    io_rewind(io, (size_t)(size - MAX(sent, 0)));
    if (sent > 0)
        traffic_count(&link_traffic.sent, (size_t)sent);
    connection->writable = sent == size || (sent < 0 && sent != -EAGAIN);
    int error = sent == -EPIPE && connection->host.handle ? relay_socket_take_error(&connection->host) : 0;
    return error ? -error : sent;
}

static void relay_peek(struct tcp_socket *tcp, size_t size, struct iovec spans[2])
{
    const struct ring *ring = &((struct connection *)tcp->connection)->received.ring;
    ring_spans(ring, 0, MIN(size, ring->size), spans);
}

static void relay_consume(struct tcp_socket *tcp, size_t size)
{
    struct connection *connection = tcp->connection;
    stream_buffer_drop(&connection->received, size);
    /* Refills only when half empty, so that a guest's small reads do not become small reads on the host. */
    if (connection->received.ring.size <= READ_AHEAD / 2)
        read_ahead(connection);
}

static void relay_shutdown(struct tcp_socket *tcp)
{
    shutdown(((struct connection *)tcp->connection)->host.watch.fd, SHUT_WR);
}

static bool relay_close(struct tcp_socket *tcp, bool abort)
{
    struct connection *connection = tcp->connection;
    destroy(connection, abort || connection->received.ring.size);
    return false;
}

static size_t relay_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
    return relay_socket_measure(&((const struct connection *)tcp->connection)->host, info);
}

static void relay_apply_quick_ack(struct tcp_socket *tcp)
{
    const struct connection *connection = tcp->connection;
    relay_socket_set(&connection->host, (struct host_option){SOL_TCP, TCP_QUICKACK, tcp->settings.quick_ack});
}

const struct transport relay_transport = {
    TRANSPORT_OPERATIONS(relay),
    .apply_quick_ack = relay_apply_quick_ack,
};
