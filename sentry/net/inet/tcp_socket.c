/* The life of a TCP socket: connecting, listening and closing. */
#include "sentry/net/inet/tcp_socket.h"

#include "base/loop.h"
#include "protocol/tunables.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/link/relay.h"
#include "sentry/net/socket/filter.h"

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
        .fin_timeout = TCP_DEFAULT_FIN_TIMEOUT,
    };
    list_init(&tcp->accept_queue);
    list_init(&tcp->deferred);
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
    if (!tcp->inet.socket.listening) {
        info->tcpi_rto = TCP_INITIAL_RTO / MICROSECOND;
        info->tcpi_snd_cwnd = TCP_INITIAL_CWND;
        return 0;
    }
    info->tcpi_unacked = (uint32_t)tcp->accept_count;
    info->tcpi_sacked = (uint32_t)tcp->backlog;
    return 0;
}

static void count_failure(const struct tcp_socket *tcp, int error)
{
    if (error == ECONNRESET || error == EPIPE)
        inet_counters.tcp.established_resets++;
    else if (tcp->connecting)
        inet_counters.tcp.attempt_fails++;
}

void tcp_socket_notify(void *owner, unsigned events, int error)
{
    struct tcp_socket *tcp = owner;
    struct socket *socket = &tcp->inet.socket;
    if (error) {
        socket->error = error;
        count_failure(tcp, error);
    }
    if (socket->stamps_arrivals && events & TCPIP_READABLE)
        tcp->arrived_at = clock_read(CLOCK_REALTIME);
    if (tcp->deferred_by && events & (TCPIP_READABLE | TCPIP_PEER_CLOSED | TCPIP_CLOSED))
        tcp_accept_end_deferral(tcp);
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

static void leave_time_wait(struct timer *timer)
{
    struct tcp_socket *tcp = container_of(timer, struct tcp_socket, timer);
    loop_disarm(timer);
    list_remove(&tcp->queue_link);
    time_wait_count--;
    inet_free(&tcp->inet);
}

static void enter_time_wait(struct tcp_socket *tcp, int64_t length)
{
    tcp->time_wait_expiry = clock_now() + length;
    tcp->timer.expire = leave_time_wait;
    loop_arm(&tcp->timer, tcp->time_wait_expiry);
    list_append(&time_waits, &tcp->queue_link);
    if (++time_wait_count > TCP_MAX_TIME_WAITS)
        leave_time_wait(&container_of(time_waits.next, struct tcp_socket, queue_link)->timer);
}

/* Closes the transport's connection. Returns whether the socket is to enter TIME_WAIT. */
static bool drop_connection(struct tcp_socket *tcp, bool abort)
{
    bool time_wait = tcp->transport && tcp->transport->close(tcp, abort);
    tcp->transport = NULL;
    tcp->connection = NULL;
    tcp->connecting = false;
    tcp->statistics = (struct tcp_statistics){0};
    tcp->admitted = 0;
    return time_wait;
}

static void stop_listening(struct tcp_socket *listener)
{
    listener->inet.socket.listening = false;
    ports_reorder(&listener->inet);
    link_withdraw(listener);
    loopback_resume(listener);
    list_for_each_safe (deferred, &listener->deferred, struct tcp_socket, queue_link)
        tcp_accept_end_deferral(deferred);
    for (struct tcp_socket *pending; (pending = tcp_accept_dequeue(listener));) {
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
    /* Until the peer's FIN has come, the wait is that of FIN_WAIT2. */
    int64_t length = tcp_socket_status(tcp).conditions & TCPIP_CLOSED ? TIME_WAIT_LENGTH
                                                                      : tcp->settings.fin_timeout * SECOND;
    if (drop_connection(tcp, linger->l_onoff && !linger->l_linger) && length > 0)
        enter_time_wait(tcp, length);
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
    bool answered = tcp_socket_find_listener(&remote, &inet->local) ||
                    (inet->port && ip_endpoint_equal(&remote, &inet->local));
    const struct transport *transport = link_route(&remote, answered);
    if (!transport || interfaces_is_group(&remote.address) || !inet_may_reach(inet, &remote.address)) {
        inet_counters.ip[!ip_address_is_v4(&remote.address)].no_routes++;
        return -ENETUNREACH;
    }

    mirror_close(inet);
    inet->remote = remote;
    inet->connected = tcp->connecting = true;
    inet->socket.error = inet->socket.shutdown = 0;
    tcp->transport = transport;
    err = transport->connect(tcp);
    inet_counters.tcp.active_opens += !err;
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
    inet->socket.stamps_arrivals = listener->inet.socket.stamps_arrivals;
    inet->socket.filter = socket_filter_retain(listener->inet.socket.filter);
    tcp->filtered = inet->socket.filter;
    inet->settings = listener->inet.settings;
    tcp->settings = listener->settings;
    tcp->transport = transport;
    tcp->connection = connection;

    inet_counters.tcp.passive_opens++;
    tcp_accept_enqueue(listener, tcp);
    return tcp;
}

static int tcp_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
    if (!socket->listening)
        return -EINVAL;
    struct tcp_socket *accepted = tcp_accept_dequeue(tcp_from(socket));
    if (!accepted)
        return -EAGAIN;
    resume_accepting(tcp_from(socket));
    *out = &accepted->inet.socket;
    *peer = inet_encode(&accepted->inet, &accepted->inet.remote);
    return 0;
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
    /* Another filter, or none, may admit what the last one dropped. */
    if (socket->listening)
        loopback_resume(tcp);
    size_t unread = socket->filter || tcp->filtered ? tcp_socket_status(tcp).unread : 0;
    if (!tcp->filtered)
        tcp->admitted = unread;
    else if (tcp->admitted < unread)
        socket_wake(socket, EVENTS_READABLE);
    tcp->filtered = socket->filter;
}

static const struct socket_ops tcp_socket_ops = {
    .bind = inet_bind,
    .name = tcp_name,
    .send = tcp_socket_send,
    .receive = tcp_socket_receive,
    .poll = tcp_socket_poll,
    .release = tcp_release,
    .options = (const struct socket_option *const[]){tcp_options, INET_OPTION_TABLES, NULL},
    .connect = tcp_connect,
    .listen = tcp_listen,
    .accept = tcp_accept,
    .shutdown = tcp_shutdown,
    .credit = tcp_socket_credit,
    .measure = tcp_socket_measure,
    .configure = tcp_configure,
};
