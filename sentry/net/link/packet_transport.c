/* The packet transport: TCP and UDP sockets on the sentry's own TCP/IP stack. */
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/packet.h"
#include "sentry/net/link/relay.h"

/*
 * A port that is free in the port table may be in use in the namespace, or by a closing connection in the
 * stack.
 */
#define CONNECT_TRIES 64

static int packet_select_source(struct audit_actor actor, const struct ip_address *destination,
                                struct ip_address *out)
{
    struct tcpip *stack;
    int err = packet_start(&stack);
    return err ? err : tcpip_select_source(stack, destination, out);
}

static int packet_send_datagram(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct tcpip *stack;
    struct tcpip_datagram sent = *datagram;
    int err = packet_start(&stack);
    if (!err && ip_address_is_any(&sent.local.address))
        err = tcpip_select_source(stack, &sent.remote.address, &sent.local.address);
    if (!err && !udp->inet.mirror)
        err = mirror_expose(&udp->inet);
    if (err)
        return err;
    err = (udp->inet.socket.protocol == IPPROTO_UDP ? tcpip_send_udp : tcpip_send_echo)(stack, &sent);
    packet_arm_timer();
    if (!err && interfaces_is_group(&sent.remote.address))
        udp_socket_loop_back(udp, &sent);
    return err;
}

static struct tcpip_options options_of(const struct tcp_socket *tcp, const struct ip_address *peer)
{
    const struct socket_settings *common = &tcp->inet.socket.settings;
    const struct tcp_settings *own = &tcp->settings;
    const struct ip_settings *ip = inet_ip_settings(&tcp->inet, peer);
    int receive_buffer = common->receive_buffer_fixed ? common->receive_buffer : (int)TCPIP_DEFAULT_BUFFER;
    return (struct tcpip_options){
        .send_buffer = common->send_buffer_fixed ? (uint32_t)common->send_buffer : 0,
        .receive_buffer = (uint32_t)tcp_socket_window(tcp, receive_buffer),
        .unsent_low_water = (uint32_t)own->unsent_low_water,
        .no_delay = own->no_delay,
        .cork = own->cork,
        .keepalive = common->keepalive,
        .ttl = (uint8_t)ip->ttl,
        .tos = (uint8_t)ip->tos,
        .keepalive_count = (uint8_t)own->keepalive_count,
        .syn_retries = (uint8_t)own->syn_retries,
        .max_segment = (uint16_t)own->max_segment,
        .keepalive_idle = own->keepalive_idle * SECOND,
        .keepalive_interval = own->keepalive_interval * SECOND,
        .user_timeout = own->user_timeout * MILLISECOND,
        .fin_timeout = own->fin_timeout < 0 ? 1 : own->fin_timeout * SECOND,
    };
}

static void established(struct tcpip_listener *found, struct tcpip_connection *connection)
{
    struct tcpip_status status = tcpip_status(connection);
    struct tcp_socket *listener = tcp_socket_find_listener(&status.local, &status.remote), *tcp = NULL;
    if (listener)
        tcp = tcp_socket_spawn(listener, &packet_transport, connection, &status.local, &status.remote);
    if (tcp)
        tcpip_set_handler(connection, tcp_socket_notify, tcp);
    else
        tcpip_abort(connection);
}

/* The stack keeps no pointer to a listener, so one static structure serves every lookup. */
struct tcpip_listener *packet_find_listener(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote)
{
    static struct tcpip_listener found;
    const struct tcp_socket *listener = tcp_socket_find_listener(local, remote);
    if (!listener)
        return NULL;
    found = (struct tcpip_listener){(uint32_t)listener->backlog, (uint32_t)listener->accept_count,
                                    options_of(listener, &remote->address), established};
    /* The stack drops the SYN of a listener that is full. */
    if (!tcp_filter_admits_syn(listener, local, remote))
        found.queued = UINT32_MAX;
    return &found;
}

static int try_to_connect(struct tcpip *stack, struct tcp_socket *tcp)
{
    struct inet_socket *inet = &tcp->inet;
    struct tcpip_options options = options_of(tcp, &inet->remote.address);
    struct tcpip_connection *connection;
    if (inet_ensure_port(inet))
        return -EADDRNOTAVAIL;
    int err = packet_port_claim(inet->local.port, inet->port_chosen);
    if (err)
        return err == -EADDRINUSE ? -EADDRNOTAVAIL : err;
    err = tcpip_connect(stack, &inet->local, &inet->remote, &options, &connection);
    packet_port_release(inet->local.port);
    if (err)
        return err;
    tcp->connection = connection;
    tcpip_set_handler(connection, tcp_socket_notify, tcp);
    packet_arm_timer();
    return 0;
}

static int packet_connect(struct tcp_socket *tcp)
{
    struct inet_socket *inet = &tcp->inet;
    struct tcpip *stack;
    int err = packet_start(&stack);
    if (!err && ip_address_is_any(&inet->local.address))
        err = tcpip_select_source(stack, &inet->remote.address, &inet->local.address);
    if (err)
        return err;
    int tries = inet->port ? 1 : CONNECT_TRIES;
    while ((err = try_to_connect(stack, tcp)) == -EADDRNOTAVAIL && inet->port && --tries)
        ports_leave(inet);
    return err;
}

static struct stream_status packet_status(const struct tcp_socket *tcp)
{
    struct tcpip_status status = tcpip_status(tcp->connection);
    /* The socket must not see a failure before the event that carries its errno. */
    if (tcp->inet.socket.shutdown != SHUT_BOTH)
        status.conditions &= ~(unsigned)TCPIP_CLOSED;
    return (struct stream_status){.conditions = status.conditions, .unread = status.unread};
}

static ssize_t packet_send(struct tcp_socket *tcp, struct io *io, int flags)
{
    struct iovec spans[2];
    ssize_t sent = tcpip_send_reserve(tcp->connection, io->left, spans);
    if (sent > 0)
        sent = io_get_spans(io, spans);
    if (sent > 0)
        tcpip_send_commit(tcp->connection, (size_t)sent, flags & MSG_MORE);
    packet_arm_timer();
    return sent;
}

static void packet_peek(struct tcp_socket *tcp, size_t size, struct iovec spans[2])
{
    tcpip_receive_peek(tcp->connection, 0, size, spans);
}

static void packet_consume(struct tcp_socket *tcp, size_t size)
{
    tcpip_receive_consume(tcp->connection, size);
    packet_arm_timer();
}

static void packet_shutdown(struct tcp_socket *tcp)
{
    tcpip_shutdown(tcp->connection);
    packet_arm_timer();
}

static bool packet_close(struct tcp_socket *tcp, bool abort)
{
    (abort ? tcpip_abort : tcpip_close)(tcp->connection);
    packet_arm_timer();
    return false;
}

static size_t packet_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
    tcpip_get_info(tcp->connection, info);
    return tcpip_status(tcp->connection).unacknowledged;
}

static void packet_configure(struct tcp_socket *tcp)
{
    struct tcpip_options options = options_of(tcp, &tcp->inet.remote.address);
    tcpip_set_options(tcp->connection, &options);
    packet_arm_timer();
}

static void packet_apply_quick_ack(struct tcp_socket *tcp)
{
    tcpip_set_quick_ack(tcp->connection, tcp->settings.quick_ack);
    packet_arm_timer();
}

const struct transport packet_transport = {
    TRANSPORT_OPERATIONS(packet),
    .apply_quick_ack = packet_apply_quick_ack,
};
