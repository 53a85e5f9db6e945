/* The life of a TCP socket: connecting, listening and closing. */
#include "sentry/net/inet/tcp_socket.h"

#include "base/loop.h"
#include "protocol/tunables.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/link/relay.h"

#define TIME_WAIT_LENGTH (60 * SECOND)

static const struct socket_ops tcp_socket_ops;

static struct tcp_socket *allocate(int family)
{
    struct tcp_socket *tcp = inet_allocate(sizeof(*tcp), &tcp_socket_ops, family, SOCK_STREAM, IPPROTO_TCP);
    if (!tcp)
        return NULL;
    tcp->inet.socket.settings.send_buffer = TCP_DEFAULT_SEND_BUFFER;
    tcp->inet.socket.settings.receive_buffer = TCP_DEFAULT_RECEIVE_BUFFER;
    tcp->settings = (struct tcp_settings){
        .syn_retries = 6,
        .keepalive_idle = (int)tunables.keepalive_idle,
        .keepalive_interval = (int)tunables.keepalive_interval,
        .keepalive_count = (int)tunables.keepalive_count,
        .quick_ack = 1,
        .fin_timeout = 60,
    };
    list_init(&tcp->accept_queue);
    list_init(&tcp->pending_connects);
    list_init(&tcp->queue_link);
    return tcp;
}

int tcp_socket_create(int family, struct socket **out)
{
    struct tcp_socket *tcp = allocate(family);
    if (!tcp)
        return -ENOMEM;
    *out = &tcp->inet.socket;
    return 0;
}

struct stream_status tcp_socket_status(const struct tcp_socket *tcp)
{
    return tcp->transport ? tcp->transport->status(tcp) : (struct stream_status){0};
}

size_t tcp_socket_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
    *info = (struct tcp_info){0};
    if (tcp->transport)
        return tcp->transport->describe(tcp, info);
    info->tcpi_state = tcp->inet.socket.listening ? TCP_LISTEN
                       : tcp->time_wait_expiry    ? TCP_TIME_WAIT
                                                  : TCP_CLOSE;
    info->tcpi_unacked = (uint32_t)tcp->accept_count;
    info->tcpi_sacked = (uint32_t)tcp->backlog;
    return 0;
}

void tcp_socket_notify(void *owner, unsigned events, int error)
{
    struct socket *socket = &((struct tcp_socket *)owner)->inet.socket;
    if (error)
        socket->error = error;
    if (events & (TCPIP_PEER_CLOSED | TCPIP_CLOSED)) {
        socket->shutdown |= events & TCPIP_CLOSED ? SHUT_BOTH : SHUT_RECEIVE;
        socket_wake(socket, EVENTS_ALL);
    } else if (events) {
        socket_wake(socket, (events & TCPIP_READABLE ? EVENTS_READABLE | EPOLLPRI : 0) |
                                (events & (TCPIP_WRITABLE | TCPIP_CONNECTED) ? EVENTS_WRITABLE : 0));
    }
}

/* The sockets in TIME_WAIT, oldest first. */
static struct list time_waits = LIST_INIT(time_waits);
static size_t time_wait_count;

static void expire_time_waits(struct timer *timer)
{
    int64_t now = clock_now();
    for (struct tcp_socket *oldest; (oldest = list_first(&time_waits, struct tcp_socket, queue_link));) {
        if (oldest->time_wait_expiry > now && time_wait_count <= TCP_MAX_TIME_WAITS)
            return loop_arm(timer, oldest->time_wait_expiry);
        list_remove(&oldest->queue_link);
        time_wait_count--;
        inet_free(&oldest->inet);
    }
}

static void enter_time_wait(struct tcp_socket *tcp)
{
    static struct timer timer = {.expire = expire_time_waits};
    tcp->time_wait_expiry = clock_now() + TIME_WAIT_LENGTH;
    list_append(&time_waits, &tcp->queue_link);
    time_wait_count++;
    expire_time_waits(&timer);
}

/* Closes the transport's connection. Returns whether the socket is to enter TIME_WAIT. */
static bool drop_connection(struct tcp_socket *tcp, bool abort)
{
    bool time_wait = tcp->transport && tcp->transport->close(tcp, abort);
    tcp->transport = NULL;
    tcp->connection = NULL;
    tcp->connecting = false;
    return time_wait;
}

static struct tcp_socket *take_pending(struct tcp_socket *listener)
{
    struct tcp_socket *first = list_first(&listener->accept_queue, struct tcp_socket, queue_link);
    if (first) {
        list_remove(&first->queue_link);
        listener->accept_count--;
    }
    return first;
}

static void stop_listening(struct tcp_socket *listener)
{
    listener->inet.socket.listening = false;
    ports_reorder(&listener->inet);
    link_withdraw(listener);
    loopback_resume(listener);
    for (struct tcp_socket *pending; (pending = take_pending(listener));) {
        drop_connection(pending, true);
        inet_free(&pending->inet);
    }
}

static void disconnect(struct tcp_socket *tcp)
{
    struct socket *socket = &tcp->inet.socket;
    if (socket->listening)
        stop_listening(tcp);
    drop_connection(tcp, true);
    inet_disconnect(&tcp->inet);
    socket->shutdown = 0;
    socket_wake(socket, EVENTS_ALL);
}

static void tcp_release(struct socket *socket)
{
    struct tcp_socket *tcp = tcp_from(socket);
    const struct linger *linger = &socket->settings.linger;
    if (socket->listening)
        stop_listening(tcp);
    if (drop_connection(tcp, linger->l_onoff && !linger->l_linger))
        enter_time_wait(tcp);
    else
        inet_free(&tcp->inet);
}

struct tcp_socket *tcp_socket_find_listener(const struct ip_endpoint *local, const struct ip_endpoint *remote)
{
    struct inet_socket *found = ports_find(IPPROTO_TCP, local, remote);
    return found ? tcp_from(&found->socket) : NULL;
}

static int start_connecting(struct tcp_socket *tcp, const struct socket_address *address)
{
    struct inet_socket *inet = &tcp->inet;
    struct ip_endpoint remote;
    int err = inet_decode_destination(inet, address, &remote);
    if (err)
        return err;
    const struct transport *transport = link_route(&remote, tcp_socket_find_listener(&remote, &inet->local));
    if (!transport || interfaces_is_group(&remote.address))
        return -ENETUNREACH;

    mirror_close(inet);
    inet->remote = remote;
    inet->connected = tcp->connecting = true;
    inet->socket.error = inet->socket.shutdown = 0;
    tcp->transport = transport;
    err = transport->connect(tcp);
    if (!err)
        return -EINPROGRESS;
    tcp->transport = NULL;
    disconnect(tcp);
    return err;
}

static int finish_connecting(struct tcp_socket *tcp)
{
    unsigned conditions = tcp_socket_status(tcp).conditions;
    if (conditions & TCPIP_CONNECTED) {
        tcp->connecting = false;
        return 0;
    }
    if (!(conditions & TCPIP_CLOSED))
        return -EALREADY;
    int err = socket_take_error(&tcp->inet.socket);
    disconnect(tcp);
    return err ? err : -ECONNABORTED;
}

static int tcp_connect(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    struct tcp_socket *tcp = tcp_from(socket);
    if (address->size < sizeof(sa_family_t))
        return -EINVAL;
    if (address->family == AF_UNSPEC) {
        disconnect(tcp);
        return 0;
    }
    tcp->inet.actor = caller_actor(caller);
    if (tcp->connecting)
        return finish_connecting(tcp);
    return tcp->transport || socket->listening ? -EISCONN : start_connecting(tcp, address);
}

static void resume_accepting(struct tcp_socket *listener)
{
    loopback_resume(listener);
    mirror_resume(listener);
}

static int tcp_listen(struct caller *caller, struct socket *socket, int backlog)
{
    struct tcp_socket *tcp = tcp_from(socket);
    if (tcp->transport)
        return -EINVAL;
    tcp->backlog = (size_t)backlog;
    if (socket->listening) {
        resume_accepting(tcp);
        return 0;
    }
    tcp->inet.actor = caller_actor(caller);
    socket->listening = true;
    int err = inet_publish(&tcp->inet);
    socket->listening = !err;
    socket->shutdown = 0;
    ports_reorder(&tcp->inet);
    return err;
}

bool tcp_socket_has_room(const struct tcp_socket *listener)
{
    return listener->accept_count <= listener->backlog;
}

struct tcp_socket *tcp_socket_spawn(struct tcp_socket *listener, const struct transport *transport,
                                    void *connection, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote)
{
    struct tcp_socket *tcp = allocate(listener->inet.socket.family);
    if (!tcp)
        return NULL;
    struct inet_socket *inet = &tcp->inet;
    inet->local = *local;
    inet->remote = *remote;
    if (ports_join(inet)) {
        inet_free(inet);
        return NULL;
    }
    inet->connected = true;
    inet->socket.owner = listener->inet.socket.owner;
    inet->socket.settings = listener->inet.socket.settings;
    inet->settings = listener->inet.settings;
    tcp->settings = listener->settings;
    tcp->transport = transport;
    tcp->connection = connection;

    list_append(&listener->accept_queue, &tcp->queue_link);
    listener->accept_count++;
    socket_wake(&listener->inet.socket, EVENTS_READABLE);
    return tcp;
}

static int tcp_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
    if (!socket->listening)
        return -EINVAL;
    struct tcp_socket *accepted = take_pending(tcp_from(socket));
    if (!accepted)
        return -EAGAIN;
    resume_accepting(tcp_from(socket));
    *out = &accepted->inet.socket;
    return inet_name(*out, true, peer);
}

static int tcp_name(struct socket *socket, bool of_peer, struct socket_address *out)
{
    unsigned conditions = tcp_socket_status(tcp_from(socket)).conditions;
    if (of_peer && (conditions & (TCPIP_CONNECTED | TCPIP_CLOSED)) != TCPIP_CONNECTED)
        return -ENOTCONN;
    return inet_name(socket, of_peer, out);
}

static int tcp_shutdown(struct socket *socket, int directions)
{
    struct tcp_socket *tcp = tcp_from(socket);
    unsigned conditions = tcp_socket_status(tcp).conditions;
    if (socket->listening) {
        if (directions & SHUT_RECEIVE)
            disconnect(tcp);
        return 0;
    }
    if (tcp->transport && !(conditions & (TCPIP_CONNECTED | TCPIP_CLOSED))) {
        disconnect(tcp);
        socket_fail(socket, ECONNRESET);
        return 0;
    }
    bool open = tcp->transport && !(conditions & TCPIP_CLOSED);
    bool finishes = open && directions & ~socket->shutdown & SHUT_SEND;
    socket->shutdown |= directions;
    if (finishes)
        tcp->transport->shutdown(tcp);
    socket_wake(socket, EVENTS_ALL);
    return open ? 0 : -ENOTCONN;
}

static void tcp_configure(struct socket *socket)
{
    struct tcp_socket *tcp = tcp_from(socket);
    if (tcp->transport && tcp->transport->configure)
        tcp->transport->configure(tcp);
}

static const struct socket_ops tcp_socket_ops = {
    .bind = inet_bind,
    .name = tcp_name,
    .send = tcp_socket_send,
    .receive = tcp_socket_receive,
    .poll = tcp_socket_poll,
    .release = tcp_release,
    .options = (const struct socket_option *const[]){tcp_options, ip_options, ipv6_options, NULL},
    .connect = tcp_connect,
    .listen = tcp_listen,
    .accept = tcp_accept,
    .shutdown = tcp_shutdown,
    .measure = tcp_socket_measure,
    .configure = tcp_configure,
};
