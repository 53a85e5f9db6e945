/*
 * A TCP connection through a host socket. What arrives is read ahead into a buffer, so that polling and
 * peeking cost no host call. What is sent goes straight to the host, which delivers it even if the sandbox
 * ends.
 */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/net/broker_client.h"
#include "sentry/net/interfaces.h"
#include "sentry/net/relay.h"
#include "sentry/net/stream_buffer.h"

#define FIRST_READ (16 * KIB)
#define READ_AHEAD (256 * KIB)
#define LARGEST_WRITE (256 * KIB)

struct host_option {
    int level, name, value;
};

/* The options that the host socket follows. A value of zero is the host's default. */
struct host_options {
    struct host_option all[11];
};

struct connection {
    struct loop_watch watch;
    struct tcp_socket *tcp;
    struct stream_buffer received;
    struct host_options applied;
    bool connected, writable, peer_finished, over;
    bool may_have_more; /* the host socket, to read */
    bool ending;        /* a short read does not prove it empty: an end, an error or a mark is queued */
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
        {SOL_SOCKET, SO_KEEPALIVE, common->keepalive},
        {SOL_SOCKET, SO_OOBINLINE, common->urgent_inline},
        {SOL_SOCKET, SO_SNDBUF, common->send_buffer_fixed ? common->send_buffer / 2 : 0},
        {SOL_SOCKET, SO_RCVBUF, common->receive_buffer_fixed ? common->receive_buffer / 2 : 0},
        {v4 ? SOL_IP : SOL_IPV6, v4 ? IP_TOS : IPV6_TCLASS, ip->tos},
    }};
}

static void stream_configure(struct tcp_socket *tcp)
{
    struct connection *connection = tcp->connection;
    struct host_options wanted = options_of(tcp);
    for (size_t i = 0; i < ARRAY_SIZE(wanted.all); i++)
        if (wanted.all[i].value != connection->applied.all[i].value)
            relay_set_option(connection->watch.fd, wanted.all[i].level, wanted.all[i].name,
                             wanted.all[i].value);
    connection->applied = wanted;
}

static int take_host_error(const struct connection *connection)
{
    int error = 0;
    getsockopt(connection->watch.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    return error;
}

static void finish(struct connection *connection, int error)
{
    connection->over = true;
    connection->may_have_more = false;
    tcp_socket_notify(connection->tcp, TCPIP_PEER_CLOSED | TCPIP_CLOSED, error);
}

static void read_once(struct connection *connection)
{
    struct ring *ring = &connection->received.ring;
    if (ring->size == ring->capacity && ring_reserve(ring, MAX(ring->size, FIRST_READ)))
        return finish(connection, ENOBUFS);
    struct iovec spans[2];
    size_t room = ring->capacity - ring->size;
    ring_spans(ring, ring->size, room, spans);
    ssize_t size =
        errno_result(recvmsg(connection->watch.fd, &(struct msghdr){.msg_iov = spans, .msg_iovlen = 2}, 0));
    connection->may_have_more = size > 0 && ((size_t)size == room || connection->ending);
    if (size > 0) {
        ring_commit(ring, (size_t)size);
        traffic_count(&link_traffic.received, (size_t)size);
        tcp_socket_notify(connection->tcp, TCPIP_READABLE, 0);
    } else if (!size) {
        connection->peer_finished = true;
        tcp_socket_notify(connection->tcp, TCPIP_PEER_CLOSED, 0);
    } else if (size != -EAGAIN) {
        finish(connection, (int)-size);
    }
}

static void read_ahead(struct connection *connection)
{
    while (connection->may_have_more && connection->received.ring.size < READ_AHEAD)
        read_once(connection);
    if (connection->hung_up && connection->peer_finished && !connection->over)
        finish(connection, take_host_error(connection));
    stream_buffer_drop(&connection->received, 0);
}

static void end_handshake(struct connection *connection, uint32_t events)
{
    int error = events & EPOLLERR ? take_host_error(connection) : 0;
    /* These two errors come only to a connection that was established. */
    connection->connected = !error || error == ECONNRESET || error == EPIPE;
    if (connection->connected)
        tcp_socket_notify(connection->tcp, TCPIP_CONNECTED, error);
    else
        finish(connection, error);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct connection *connection = container_of(watch, struct connection, watch);
    if (!connection->connected && !connection->over)
        end_handshake(connection, events);
    if (connection->over)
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

static void destroy(struct connection *connection)
{
    relay_close(&connection->watch);
    stream_buffer_free(&connection->received);
    memory_free(connection);
}

/* Takes over `fd`, and gives its local endpoint. NULL on failure. */
static struct connection *create(int fd, struct ip_endpoint *local)
{
    struct connection *connection = memory_alloc(sizeof(*connection));
    if (!connection) {
        relay_close(&(struct loop_watch){.fd = fd});
        return NULL;
    }
    connection->watch = (struct loop_watch){fd, host_ready};
    if (!relay_local_endpoint(fd, local) &&
        !loop_add(&connection->watch, EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET))
        return connection;
    destroy(connection);
    return NULL;
}

void relay_stream_accept(struct tcp_socket *listener, int fd, const struct ip_endpoint *remote)
{
    struct ip_endpoint local;
    struct connection *connection = create(fd, &local);
    if (!connection)
        return;
    connection->connected = connection->writable = true;
    connection->tcp = tcp_socket_spawn(listener, &relay_transport, connection, &local, remote);
    if (connection->tcp)
        stream_configure(connection->tcp);
    else
        destroy(connection);
}

static int stream_connect(struct tcp_socket *tcp)
{
    struct inet_socket *inet = &tcp->inet;
    struct ip_endpoint local;
    int fd = relay_adopt(broker_open(relay_request(inet), -1));
    if (fd < 0)
        return fd;
    struct connection *connection = create(fd, &local);
    if (!connection)
        return -ENOBUFS;
    /* A host socket that has been refused already has forgotten its address. */
    if (!ip_address_is_any(&local.address))
        inet->local.address = local.address;
    if (!inet->port) {
        inet->local.port = local.port;
        if (ports_join(inet)) {
            destroy(connection);
            return -ENOBUFS;
        }
    }
    connection->tcp = tcp;
    tcp->connection = connection;
    stream_configure(tcp);
    return 0;
}

static struct stream_status stream_status(const struct tcp_socket *tcp)
{
    const struct connection *connection = tcp->connection;
    return (struct stream_status){
        .conditions = (connection->connected ? TCPIP_CONNECTED : 0) |
                      (connection->writable ? TCPIP_WRITABLE : 0) | (connection->over ? TCPIP_CLOSED : 0),
        .unread = connection->received.ring.size,
    };
}

static ssize_t stream_send(struct tcp_socket *tcp, struct io *io, int flags)
{
    static char bytes[LARGEST_WRITE];
    struct connection *connection = tcp->connection;
    ssize_t size = connection->writable ? io_get(io, bytes, sizeof(bytes)) : -EAGAIN;
    if (size <= 0)
        return size;
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, (size_t)size}, .msg_iovlen = 1};
    ssize_t sent =
        errno_result(sendmsg(connection->watch.fd, &message, MSG_NOSIGNAL | (io->left ? 0 : flags)));
    io_rewind(io, (size_t)(size - MAX(sent, 0)));
    if (sent > 0)
        traffic_count(&link_traffic.sent, (size_t)sent);
    connection->writable = sent == size || (sent < 0 && sent != -EAGAIN);
    return sent;
}

static void stream_peek(struct tcp_socket *tcp, size_t size, struct iovec spans[2])
{
    const struct ring *ring = &((struct connection *)tcp->connection)->received.ring;
    ring_spans(ring, 0, MIN(size, ring->size), spans);
}

static void stream_consume(struct tcp_socket *tcp, size_t size)
{
    struct connection *connection = tcp->connection;
    stream_buffer_drop(&connection->received, size);
    /* Small reads of the guest's are not to become small reads of the host's socket. */
    if (connection->received.ring.size <= READ_AHEAD / 2)
        read_ahead(connection);
}

static void stream_shutdown(struct tcp_socket *tcp)
{
    shutdown(((struct connection *)tcp->connection)->watch.fd, SHUT_WR);
}

static bool stream_close(struct tcp_socket *tcp, bool abort)
{
    struct connection *connection = tcp->connection;
    if (abort || connection->received.ring.size)
        setsockopt(connection->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    destroy(connection);
    return false;
}

static size_t stream_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
    int fd = ((const struct connection *)tcp->connection)->watch.fd, unacknowledged = 0;
    getsockopt(fd, SOL_TCP, TCP_INFO, info, &(socklen_t){sizeof(*info)});
    ioctl(fd, SIOCOUTQ, &unacknowledged);
    return (size_t)unacknowledged;
}

const struct transport relay_transport = {
    .select_source = relay_select_source,
    .send_datagram = relay_datagram_send,
    .connect = stream_connect,
    .status = stream_status,
    .send = stream_send,
    .peek = stream_peek,
    .consume = stream_consume,
    .shutdown = stream_shutdown,
    .close = stream_close,
    .describe = stream_describe,
    .configure = stream_configure,
};
