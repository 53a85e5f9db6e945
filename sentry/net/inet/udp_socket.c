/* The life of a UDP or ping socket, and sending from it. */
#include "sentry/net/inet/udp_socket.h"

#include <linux/sockios.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include "base/net/endpoint.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/link/relay.h"
#include "sentry/net/tcpip/formats.h"

static int udp_connect(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    struct inet_socket *inet = inet_from(socket);
    if (address->size >= sizeof(sa_family_t) && address->family == AF_UNSPEC) {
        inet_disconnect(inet);
        mirror_follow_peer(inet);
        return 0;
    }
    inet->actor = caller_actor(caller);
    if (link_autobind(inet))
        return -EADDRNOTAVAIL;
    const struct transport *transport;
    struct tcpip_datagram route = {0};
    int err = inet_decode_destination(inet, address, &route.remote);
    if (err)
        return err;
    route.local.address = udp_own_source(inet, &route.remote.address);
    err = udp_find_transport(inet, &route, &transport);
    if (!err && !inet->address_chosen && ip_address_is_any(&route.local.address))
        err = transport->select_source(inet->actor, &route.remote.address, &route.local.address);
    if (err)
        return err;
    if (!inet->address_chosen)
        inet->local.address = route.local.address;
    inet->remote = route.remote;
    inet->connected = true;
    mirror_follow_peer(inet);
    return 0;
}

static int take_byte(struct reader data, int minimum, uint8_t *out)
{
    int number;
    if (data.size != sizeof(number) || option_take_number(data, &number) || number < minimum ||
        number > UINT8_MAX)
        return -EINVAL;
    if (number >= 0)
        *out = (uint8_t)number;
    return 0;
}

static int take_source(const struct control_item *item, struct tcpip_datagram *datagram)
{
    bool v4 = item->level == SOL_IP;
    if (item->data.size < (v4 ? sizeof(struct in_pktinfo) : sizeof(struct in6_pktinfo)))
        return -EINVAL;
    struct ip_address source =
        v4 ? ip_address_from_v4(item->data.data + offsetof(struct in_pktinfo, ipi_spec_dst))
           : ip_address_from(AF_INET6, item->data.data);
    memcpy(&datagram->interface,
           item->data.data +
               (v4 ? offsetof(struct in_pktinfo, ipi_ifindex) : offsetof(struct in6_pktinfo, ipi6_ifindex)),
           sizeof(datagram->interface));
    if (datagram->interface && !interface_by_index(datagram->interface))
        return -ENODEV;
    if (ip_address_is_any(&source))
        return 0;
    if (ip_address_is_v4(&source) != ip_address_is_v4(&datagram->remote.address) ||
        !interfaces_is_local(&source))
        return -EINVAL;
    datagram->local.address = source;
    return 0;
}

static int apply_control(const struct control_item *item, struct tcpip_datagram *datagram)
{
    bool v4 = ip_address_is_v4(&datagram->remote.address);
    if (item->level == SOL_IPV6 && item->type == IPV6_PKTINFO)
        return take_source(item, datagram);
    if (item->level != (v4 ? SOL_IP : SOL_IPV6))
        return 0;
    if (v4 && item->type == IP_PKTINFO)
        return take_source(item, datagram);
    if (item->type == (v4 ? IP_TTL : IPV6_HOPLIMIT))
        return take_byte(item->data, v4 ? 1 : -1, &datagram->ttl);
    if (item->type != (v4 ? IP_TOS : IPV6_TCLASS))
        return -EINVAL;
    if (!v4 || item->data.size != 1)
        return take_byte(item->data, v4 ? 0 : -1, &datagram->tos);
    datagram->tos = *item->data.data;
    return 0;
}

static int take_segment_size(const struct control_item *item, uint16_t *out)
{
    if (item->type != UDP_SEGMENT || item->data.size != sizeof(*out))
        return -EINVAL;
    memcpy(out, item->data.data, sizeof(*out));
    return 0;
}

/* Fills in all of the held datagram but its payload. */
static int address_datagram(struct udp_socket *udp, const struct socket_message *message)
{
    struct inet_socket *inet = &udp->inet;
    struct tcpip_datagram *out = &udp->held;
    bool is_udp = inet->socket.protocol == IPPROTO_UDP;
    udp->held_segment_size = is_udp ? (uint16_t)udp->segment_size : 0;
    *out = (struct tcpip_datagram){.local = inet->local, .remote = inet->remote};
    int err = inet->connected ? 0 : -EDESTADDRREQ;
    if (message->address.size)
        err = inet_decode_destination(inet, &message->address, &out->remote);
    if (err)
        return err;
    if (!out->remote.port && is_udp)
        return -EINVAL;

    bool v6 = !ip_address_is_v4(&out->remote.address);
    const struct ip_settings *ip = inet_ip_settings(inet, &out->remote.address);
    out->local.address = udp_own_source(inet, &out->remote.address);
    out->mark = (uint32_t)inet->socket.settings.mark;
    out->ttl = (uint8_t)(ip_address_is_multicast(&out->remote.address) ? ip->multicast_ttl : ip->ttl);
    out->tos = (uint8_t)ip->tos;
    out->dont_fragment = ip->path_discovery == IP_PMTUDISC_DO || ip->path_discovery == IP_PMTUDISC_PROBE ||
                         (v6 && inet->settings.dont_fragment);

    struct reader control = message->control;
    struct control_item item;
    while (!err && control_next(&control, &item) > 0)
        err = is_udp && item.level == SOL_UDP ? take_segment_size(&item, &udp->held_segment_size)
                                              : apply_control(&item, out);
    return err;
}

static bool is_echo_request(const struct tcpip_datagram *datagram)
{
    const uint8_t *header = datagram->data;
    uint8_t type = ip_address_is_v4(&datagram->remote.address) ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
    return datagram->size >= sizeof(struct icmphdr) && header[0] == type && !header[1];
}

static void drop_held(struct udp_socket *udp)
{
    udp->holding = false;
    ring_free(&udp->held_payload);
}

static void count_sent(const struct udp_socket *udp, const struct ip_address *destination)
{
    size_t version = !ip_address_is_v4(destination);
    inet_counters.ip[version].sent++;
    if (udp->inet.socket.protocol == IPPROTO_UDP)
        inet_counters.udp[version].sent++;
    else
        inet_counters.icmp[version].echos_out++;
}

static int send_one(struct udp_socket *udp, const struct transport *transport,
                    const struct tcpip_datagram *datagram)
{
    int err = transport->send_datagram(udp, datagram);
    if (!err)
        count_sent(udp, &datagram->remote.address);
    return err;
}

/* Each segment must fit a packet. Once the first has gone, one that fails counts as lost on the way. */
static int send_segments(struct udp_socket *udp, const struct transport *transport)
{
    const struct tcpip_datagram *whole = &udp->held;
    size_t step = udp->held_segment_size;
    size_t headers = ip_header_size(&whole->remote.address) + sizeof(struct udp_header);
    if (headers + MIN(step, whole->size) > inet_mtu_toward(&whole->remote.address))
        return -EMSGSIZE;
    if (whole->size > step * UDP_MAX_SEGMENTS)
        return -EINVAL;
    struct tcpip_datagram segment = *whole;
    size_t sent = 0;
    do {
        segment.data = (const char *)whole->data + sent;
        segment.size = MIN(step, whole->size - sent);
        int err = send_one(udp, transport, &segment);
        if (err)
            return sent ? 0 : err;
        sent += step;
    } while (sent < whole->size);
    return 0;
}

static int send_held(struct udp_socket *udp)
{
    struct tcpip_datagram *datagram = &udp->held;
    const struct transport *transport;
    /* Nothing is ever dropped from the ring, so its bytes are in one piece. */
    datagram->data = udp->held_payload.data ? udp->held_payload.data : "";
    datagram->size = udp->held_payload.size;
    int err = udp_find_transport(&udp->inet, datagram, &transport);
    if (!err && udp->inet.socket.protocol != IPPROTO_UDP && !is_echo_request(datagram))
        err = -EINVAL;
    if (!err)
        err = udp->held_segment_size ? send_segments(udp, transport) : send_one(udp, transport, datagram);
    drop_held(udp);
    return err;
}

static int hold_payload(struct udp_socket *udp, struct io *io)
{
    size_t size = io->left;
    const struct ip_endpoint *remote = &udp->held.remote;
    bool v4 = ip_address_is_v4(&remote->address);
    if (size > (v4 ? UDP_LARGEST_V4 : UDP_LARGEST_V6) - udp->held_payload.size) {
        /* Linux's UDP over IPv4 refuses a size past 16 bits before IP can report it. */
        if (!v4 || size <= UINT16_MAX)
            udp_socket_report_too_large(udp, remote, inet_mtu_toward(&remote->address));
        return -EMSGSIZE;
    }
    if (udp->inet.socket.error)
        return socket_take_error(&udp->inet.socket);
    if (udp->inet.socket.shutdown & SHUT_SEND)
        return -EPIPE;
    ssize_t moved = io_get_ring(io, &udp->held_payload, size);
    return moved < 0 ? (int)moved : (size_t)moved < size ? -EFAULT : 0;
}

static ssize_t udp_send(struct caller *caller, struct socket *socket, struct socket_message *message)
{
    struct udp_socket *udp = udp_from(socket);
    size_t size = message->io->left;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    udp->inet.actor = caller_actor(caller);
    int err = link_autobind(&udp->inet) ? -ENOBUFS : 0;
    if (!err && !udp->holding)
        err = address_datagram(udp, message);
    if (!err)
        err = hold_payload(udp, message->io);
    if (err) {
        drop_held(udp);
        return err;
    }
    udp->holding = true;
    if (!udp->cork && !(message->flags & MSG_MORE))
        err = send_held(udp);
    return err ? err : (ssize_t)size;
}

static int set_cork(struct caller *caller, struct socket *socket, struct reader value)
{
    struct udp_socket *udp = udp_from(socket);
    int cork, err = option_take_number(value, &cork);
    if (err)
        return err;
    udp->cork = !!cork;
    if (!cork && udp->holding)
        send_held(udp);
    return 0;
}

static const struct socket_option udp_options[] = {
    {OPTION_FIELD(SOL_UDP, UDP_CORK, struct udp_socket, cork), .set = set_cork},
    {OPTION_NUMBER(SOL_UDP, UDP_SEGMENT, struct udp_socket, segment_size, 0, UINT16_MAX)},
    {0},
};

static uint32_t udp_poll(struct socket *socket)
{
    const struct udp_socket *udp = udp_from(socket);
    return socket_common_events(socket) | EVENTS_WRITABLE | EPOLLWRBAND |
           (udp->received.count ? EVENTS_READABLE : 0) | (udp->errors.count ? EPOLLERR : 0);
}

static int udp_shutdown(struct socket *socket, int directions)
{
    socket->shutdown |= directions;
    socket_wake(socket, EVENTS_ALL);
    return inet_from(socket)->connected ? 0 : -ENOTCONN;
}

static long udp_measure(struct socket *socket, unsigned request)
{
    const struct udp_socket *udp = udp_from(socket);
    if (request == SIOCINQ)
        return (long)datagram_queue_next_size(&udp->received);
    return request == SIOCOUTQ ? (long)udp->held_payload.size : -ENOTTY;
}

static void udp_release(struct socket *socket)
{
    struct udp_socket *udp = udp_from(socket);
    datagram_queue_clear(&udp->received);
    datagram_queue_clear(&udp->errors);
    drop_held(udp);
    multicast_forget(udp);
    inet_free(&udp->inet);
}

static const struct socket_ops udp_socket_ops = {
    .bind = inet_bind,
    .name = inet_name,
    .send = udp_send,
    .receive = udp_socket_receive,
    .poll = udp_poll,
    .release = udp_release,
    .options = (const struct socket_option *const[]){udp_options, INET_OPTION_TABLES, NULL},
    .connect = udp_connect,
    .shutdown = udp_shutdown,
    .measure = udp_measure,
};

int udp_socket_create(int family, int protocol, struct socket **out)
{
    struct udp_socket *udp = inet_allocate(sizeof(*udp), &udp_socket_ops, family, SOCK_DGRAM, protocol);
    if (!udp)
        return -ENOMEM;
    udp->inet.settings.v6_only |= protocol == IPPROTO_ICMPV6;
    datagram_queue_init(&udp->received);
    datagram_queue_init(&udp->errors);
    *out = &udp->inet.socket;
    return 0;
}
