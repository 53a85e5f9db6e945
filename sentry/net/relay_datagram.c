/* Datagrams through a socket's mirror. */
#include <time.h>

#include <linux/errqueue.h>

#include "base/fd.h"
#include "sentry/net/broker_client.h"
#include "sentry/net/endpoint.h"
#include "sentry/net/interfaces.h"
#include "sentry/net/link.h"
#include "sentry/net/relay.h"
#include "sentry/net/udp_socket.h"

#define DATAGRAMS_PER_TURN 32
#define CONTROL_BYTES 512
/* Any port will do to ask the host for a route. */
#define DISCARD_PORT 9

/* A datagram or an error, as the host gives it. */
struct arrival {
    struct tcpip_datagram datagram;
    struct tcpip_error error; /* its `error` is zero unless an ICMP message brought one */
};

static void note_error(struct reader data, struct tcpip_error *out)
{
    struct sock_extended_err error;
    struct socket_address reporter = {.bytes = ""};
    reader_copy(&data, &error, sizeof(error));
    reader_copy(&data, reporter.bytes, MIN(data.size, sizeof(reporter.bytes)));
    if (error.ee_origin != SO_EE_ORIGIN_ICMP && error.ee_origin != SO_EE_ORIGIN_ICMP6)
        return;
    *out = (struct tcpip_error){
        .error = (int)error.ee_errno,
        .hard = error.ee_errno != EHOSTUNREACH && error.ee_errno != ENETUNREACH,
        .reporter = endpoint_decode(reporter.family, &reporter).address,
        .type = error.ee_type,
        .code = error.ee_code,
        .mtu = error.ee_info,
    };
}

static void note_control(struct control_item *item, struct arrival *arrival)
{
    bool v4 = item->level == SOL_IP;
    struct tcpip_datagram *datagram = &arrival->datagram;
    if (item->type == (v4 ? IP_RECVERR : IPV6_RECVERR))
        note_error(item->data, &arrival->error);
    /* Numbers are a byte or an int, whose first byte is the low one. */
    else if (item->type == (v4 ? IP_TTL : IPV6_HOPLIMIT))
        datagram->ttl = reader_u8(&item->data);
    else if (item->type == (v4 ? IP_TOS : IPV6_TCLASS))
        datagram->tos = reader_u8(&item->data);
    else if (v4 && item->type == IP_PKTINFO && item->data.size == sizeof(struct in_pktinfo))
        datagram->local.address = ip_address_from_v4(item->data.data + offsetof(struct in_pktinfo, ipi_addr));
    else if (!v4 && item->type == IPV6_PKTINFO && item->data.size == sizeof(struct in6_pktinfo))
        datagram->local.address = ip_address_from(AF_INET6, item->data.data);
}

/* The payload is good until the next call. */
static bool receive(const struct mirror *mirror, int flags, struct arrival *out)
{
    static char payload[UDP_LARGEST_V6];
    char control[CONTROL_BYTES];
    struct socket_address peer = {.bytes = ""};
    struct msghdr message = {
        .msg_name = peer.bytes,
        .msg_namelen = sizeof(peer.bytes),
        .msg_iov = &(struct iovec){payload, sizeof(payload)},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    ssize_t size = recvmsg(mirror->watch.fd, &message, flags);
    if (size < 0)
        return false;
    *out = (struct arrival){.datagram = {.local = mirror->inet->local,
                                         .remote = endpoint_decode(peer.family, &peer),
                                         .data = payload,
                                         .size = (size_t)size}};
    struct reader items = READER_INIT(control, message.msg_controllen);
    for (struct control_item item; control_next(&items, &item) > 0;)
        note_control(&item, out);
    out->error.remote = out->datagram.remote;
    return true;
}

static void receive_all(const struct mirror *mirror, int flags)
{
    struct inet_socket *inet = mirror->inet;
    struct udp_socket *udp = udp_from(&inet->socket);
    struct arrival arrival;
    for (int count = 0; count < DATAGRAMS_PER_TURN && receive(mirror, flags, &arrival); count++) {
        const struct tcpip_datagram *datagram = &arrival.datagram;
        if (!inet_takes_from(inet, &datagram->remote))
            continue;
        if (arrival.error.error)
            udp_socket_report(udp, &arrival.error, READER_INIT(datagram->data, datagram->size));
        if (flags & MSG_ERRQUEUE)
            continue;
        traffic_count(&link_traffic.received, datagram->size);
        udp_socket_deliver(udp, datagram);
    }
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    const struct mirror *mirror = container_of(watch, struct mirror, watch);
    if (events & EPOLLERR)
        receive_all(mirror, MSG_ERRQUEUE);
    receive_all(mirror, 0);
}

int relay_datagram_watch(struct mirror *mirror)
{
    static const struct {
        int level, name;
    } reports[] = {
        {SOL_SOCKET, SO_BROADCAST},    {SOL_IP, IP_PKTINFO},        {SOL_IP, IP_RECVTTL},
        {SOL_IP, IP_RECVTOS},          {SOL_IP, IP_RECVERR},        {SOL_IPV6, IPV6_RECVPKTINFO},
        {SOL_IPV6, IPV6_RECVHOPLIMIT}, {SOL_IPV6, IPV6_RECVTCLASS}, {SOL_IPV6, IPV6_RECVERR},
    };
    for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
        if (reports[i].level != SOL_IPV6 || mirror->inet->socket.family == AF_INET6)
            relay_set_option(mirror->watch.fd, reports[i].level, reports[i].name, 1);
    mirror->watch.ready = host_ready;
    return loop_add(&mirror->watch, EPOLLIN);
}

/* The sentry chose the socket's port alone, so the namespace may have given it to another. */
static int ensure_mirror(struct inet_socket *inet)
{
    if (inet->mirror)
        return 0;
    struct network_request request = relay_request(inet);
    int err = mirror_open(inet, request);
    request.local.port = 0;
    return err == -EADDRINUSE ? mirror_open(inet, request) : err;
}

static int ensure_resolver(struct inet_socket *inet, const struct ip_endpoint *resolver)
{
    if (inet->mirror && ip_endpoint_equal(&inet->mirror->resolver, resolver))
        return 0;
    struct network_request request = relay_request(inet);
    request.kind = NETWORK_CONNECT;
    request.local = (struct ip_endpoint){ip_address_any(request.family), 0};
    request.remote = *resolver;
    int err = mirror_open(inet, request);
    if (!err)
        inet->mirror->resolver = *resolver;
    return err;
}

static void add_controls(const struct tcpip_datagram *datagram, struct socket_message *message)
{
    const struct ip_address *source = &datagram->local.address;
    bool v4 = ip_address_is_v4(&datagram->remote.address);
    int level = v4 ? SOL_IP : SOL_IPV6;
    if (datagram->ttl && datagram->ttl != INET_DEFAULT_TTL)
        socket_message_add_number(message, level, v4 ? IP_TTL : IPV6_HOPLIMIT, datagram->ttl);
    if (datagram->tos)
        socket_message_add_number(message, level, v4 ? IP_TOS : IPV6_TCLASS, datagram->tos);
    if (ip_address_is_any(source))
        return;
    struct in_pktinfo info = {.ipi_spec_dst.s_addr = ip_address_v4(source)};
    struct in6_pktinfo info6 = {0};
    memcpy(&info6.ipi6_addr, source, sizeof(info6.ipi6_addr));
    if (v4)
        socket_message_add(message, level, IP_PKTINFO, &info, sizeof(info));
    else
        socket_message_add(message, level, IPV6_PKTINFO, &info6, sizeof(info6));
}

static void set_fragmenting(struct mirror *mirror, bool dont_fragment)
{
    if (mirror->dont_fragment == dont_fragment)
        return;
    mirror->dont_fragment = dont_fragment;
    relay_set_option(mirror->watch.fd, SOL_IP, IP_MTU_DISCOVER,
                     dont_fragment ? IP_PMTUDISC_DO : IP_PMTUDISC_WANT);
    relay_set_option(mirror->watch.fd, SOL_IPV6, IPV6_DONTFRAG, dont_fragment);
}

static int send_through(struct mirror *mirror, const struct tcpip_datagram *datagram)
{
    AUTO_MESSAGE struct socket_message extras = {.ancillary = BUFFER_INIT(CONTROL_BYTES)};
    struct socket_address destination = inet_encode(mirror->inet, &datagram->remote);
    add_controls(datagram, &extras);
    set_fragmenting(mirror, datagram->dont_fragment);
    struct msghdr message = {
        .msg_name = destination.bytes,
        .msg_namelen = destination.size,
        .msg_iov = &(struct iovec){(void *)datagram->data, datagram->size},
        .msg_iovlen = 1,
        .msg_control = extras.ancillary.data,
        .msg_controllen = extras.ancillary.size,
    };
    long sent = errno_result(sendmsg(mirror->watch.fd, &message, MSG_NOSIGNAL));
    if (sent < 0 && sent != -EAGAIN) {
        /* The failure may be an earlier datagram's, which is for the guest's socket to judge. */
        receive_all(mirror, MSG_ERRQUEUE);
        sent = errno_result(sendmsg(mirror->watch.fd, &message, MSG_NOSIGNAL));
    }
    if (sent >= 0)
        traffic_count(&link_traffic.sent, (size_t)sent);
    /* A full queue loses a datagram, as it would further on. */
    return sent >= 0 || sent == -EAGAIN ? 0 : (int)sent;
}

int relay_datagram_send(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct inet_socket *inet = &udp->inet;
    int err = link_is_shared() ? ensure_mirror(inet) : ensure_resolver(inet, &datagram->remote);
    if (!err)
        err = send_through(inet->mirror, datagram);
    /*
     * Where the namespace has no such address, or is closed to the guest, the sentry's loopback refuses it.
     */
    if (err && ip_address_is_loopback(&datagram->remote.address))
        return loopback_transport.send_datagram(udp, datagram);
    return err;
}

int relay_select_source(const struct ip_address *destination, struct ip_address *out)
{
    if (interfaces_is_local(destination))
        return loopback_transport.select_source(destination, out);
    int family = ip_address_family(destination);
    struct network_request request = {
        .kind = NETWORK_CONNECT,
        .family = family,
        .type = SOCK_DGRAM,
        .protocol = IPPROTO_UDP,
        .scope = interfaces_index_for(destination),
        .local.address = ip_address_any(family),
        .remote = {*destination, DISCARD_PORT},
    };
    struct ip_endpoint local;
    AUTO_CLOSE int fd = broker_open(request, -1);
    int err = fd < 0 ? fd : relay_local_endpoint(fd, &local);
    if (!err)
        *out = local.address;
    return err;
}
