/* Datagrams and errors on their way to a UDP or ping socket, and out of its queues. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <time.h>

#include <linux/errqueue.h>

#include "base/net/endpoint.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/tcpip/checksum.h"

/* What is stored with a queued datagram for its control messages. */
struct metadata {
    struct ip_address destination;
    uint8_t ttl, tos;
};

/* What is stored with a queued error, laid out as its IP_RECVERR control message. */
struct error_metadata {
    struct sock_extended_err error;
    struct sockaddr_in6 reporter;
};

/* Returns NULL, and counts a drop, if there is no room. */
static struct datagram *enqueue(struct udp_socket *udp, struct datagram_queue *queue, struct iovec metadata,
                                struct reader payload, const struct ip_endpoint *peer)
{
    struct socket *socket = &udp->inet.socket;
    bool full = udp->received.charged + udp->errors.charged >= (size_t)socket->settings.receive_buffer;
    struct datagram *datagram = full ? NULL : datagram_create(metadata.iov_len, payload.size);
    if (!datagram) {
        udp->drops++;
        udp_counters.dropped++;
        return NULL;
    }
    memcpy(datagram->bytes, metadata.iov_base, metadata.iov_len);
    if (payload.size)
        memcpy(datagram_payload(datagram), payload.data, payload.size);
    datagram->source = inet_encode(&udp->inet, peer);
    socket_deliver(socket, queue, datagram);
    return datagram;
}

static struct datagram *enqueue_received(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct metadata metadata = {datagram->local.address, datagram->ttl, datagram->tos};
    struct ip_endpoint source = datagram->remote;
    if (udp->inet.socket.protocol != IPPROTO_UDP)
        source.port = 0;
    else
        udp_counters.received++;
    return enqueue(udp, &udp->received, (struct iovec){&metadata, sizeof(metadata)},
                   READER_INIT(datagram->data, datagram->size), &source);
}

void udp_socket_deliver(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    enqueue_received(udp, datagram);
}

bool udp_socket_dispatch(int protocol, const struct tcpip_datagram *datagram)
{
    const struct ip_endpoint *local = &datagram->local, *remote = &datagram->remote;
    if (!interfaces_is_group(&local->address)) {
        struct inet_socket *receiver = ports_find(protocol, local, remote);
        if (receiver)
            udp_socket_deliver(udp_from(&receiver->socket), datagram);
        udp_counters.refused += !receiver;
        return receiver;
    }
    for (struct inet_socket *each = NULL; (each = ports_next(protocol, local, remote, each));)
        if (!ip_address_is_multicast(&local->address) ||
            udp_socket_is_member(udp_from(&each->socket), &local->address))
            udp_socket_deliver(udp_from(&each->socket), datagram);
    return true;
}

void udp_socket_report(struct udp_socket *udp, const struct tcpip_error *error, struct reader quote)
{
    struct inet_socket *inet = &udp->inet;
    bool v4 = ip_address_is_v4(&error->remote.address);
    if (inet->settings.ip[!v4].reports.errors) {
        struct error_metadata metadata = {.error = {.ee_errno = (uint32_t)error->error,
                                                    .ee_origin = v4 ? SO_EE_ORIGIN_ICMP : SO_EE_ORIGIN_ICMP6,
                                                    .ee_type = error->type,
                                                    .ee_code = error->code,
                                                    .ee_info = error->mtu}};
        metadata.reporter = inet_encode(inet, &(struct ip_endpoint){error->reporter, 0}).v6;
        enqueue(udp, &udp->errors, (struct iovec){&metadata, sizeof(metadata)}, quote, &error->remote);
    } else if (!error->hard || !inet->connected) {
        return;
    }
    socket_fail(&inet->socket, error->error);
}

static void refuse(struct udp_socket *udp, const struct tcpip_datagram *sent)
{
    bool v4 = ip_address_is_v4(&sent->remote.address);
    struct tcpip_error error = {
        .remote = sent->remote,
        .error = ECONNREFUSED,
        .hard = true,
        .reporter = sent->remote.address,
        .type = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
        .code = v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT,
    };
    udp_socket_report(udp, &error, READER_INIT(sent->data, sent->size));
}

/* Answers a ping within the sandbox: queues the request, then rewrites it into the reply. */
static void answer_echo(struct udp_socket *udp, const struct tcpip_datagram *request)
{
    struct datagram *reply = enqueue_received(udp, request);
    if (!reply)
        return;
    const struct ip_address *source = &request->remote.address, *destination = &request->local.address;
    bool v4 = ip_address_is_v4(source);
    struct icmphdr header;
    memcpy(&header, request->data, sizeof(header));
    header.type = v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
    header.un.echo.id = htons(request->local.port);
    header.checksum = 0;
    uint16_t sum = checksum_start(source, destination, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, reply->size);
    sum = checksum_add(sum, &header, sizeof(header));
    header.checksum =
        (uint16_t)~checksum_add(sum, datagram_payload(reply) + sizeof(header), reply->size - sizeof(header));
    memcpy(datagram_payload(reply), &header, sizeof(header));
}

void udp_socket_loop_back(struct udp_socket *udp, const struct tcpip_datagram *sent)
{
    const struct ip_address *destination = &sent->remote.address;
    if (udp->inet.socket.protocol != IPPROTO_UDP) {
        if (!interfaces_is_group(destination))
            answer_echo(udp, sent);
        return;
    }
    if (ip_address_is_multicast(destination) && !inet_ip_settings(&udp->inet, destination)->multicast_loop)
        return;
    struct tcpip_datagram arrived = *sent;
    arrived.local = sent->remote;
    arrived.remote = sent->local;
    if (!udp_socket_dispatch(IPPROTO_UDP, &arrived))
        refuse(udp, sent);
}

static void annotate_v4(const struct inet_reports *reports, const struct metadata *metadata,
                        struct socket_message *message)
{
    if (reports->packet_info) {
        struct in_pktinfo info = {.ipi_ifindex = (int)interfaces_index_for(&metadata->destination)};
        info.ipi_addr.s_addr = ip_address_v4(&metadata->destination);
        if (!interfaces_is_group(&metadata->destination))
            info.ipi_spec_dst = info.ipi_addr;
        socket_message_add(message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
    }
    if (reports->ttl)
        socket_message_add_number(message, SOL_IP, IP_TTL, metadata->ttl);
    if (reports->tos)
        socket_message_add(message, SOL_IP, IP_TOS, &metadata->tos, sizeof(metadata->tos));
}

static void annotate(const struct inet_socket *inet, const struct metadata *metadata,
                     struct socket_message *message)
{
    const struct inet_reports *reports = &inet->settings.ip[1].reports;
    if (reports->packet_info) {
        struct in6_pktinfo info = {.ipi6_ifindex = interfaces_index_for(&metadata->destination)};
        memcpy(&info.ipi6_addr, &metadata->destination, sizeof(info.ipi6_addr));
        socket_message_add(message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
    }
    if (ip_address_is_v4(&metadata->destination))
        return annotate_v4(&inet->settings.ip[0].reports, metadata, message);
    if (reports->ttl)
        socket_message_add_number(message, SOL_IPV6, IPV6_HOPLIMIT, metadata->ttl);
    if (reports->tos)
        socket_message_add_number(message, SOL_IPV6, IPV6_TCLASS, metadata->tos);
}

static const struct error_metadata *first_error(const struct udp_socket *udp)
{
    const struct datagram *first = datagram_queue_first(&udp->errors);
    return first ? (const void *)first->bytes : NULL;
}

static ssize_t receive_error(struct udp_socket *udp, struct socket_message *message)
{
    const struct error_metadata *metadata = first_error(udp);
    if (!metadata)
        return -EAGAIN;
    if (udp->inet.socket.family == AF_INET)
        socket_message_add(message, SOL_IP, IP_RECVERR, metadata,
                           sizeof(metadata->error) + sizeof(struct sockaddr_in));
    else
        socket_message_add(message, SOL_IPV6, IPV6_RECVERR, metadata, sizeof(*metadata));
    message->result_flags |= MSG_ERRQUEUE;
    message->flags &= ~(MSG_PEEK | MSG_TRUNC);
    ssize_t received = datagram_queue_receive(&udp->errors, message);
    metadata = first_error(udp);
    udp->inet.socket.error = metadata ? (int)metadata->error.ee_errno : 0;
    return received;
}

ssize_t udp_socket_receive(struct socket *socket, struct socket_message *message)
{
    struct udp_socket *udp = udp_from(socket);
    if (message->flags & MSG_ERRQUEUE)
        return receive_error(udp, message);
    const struct datagram *first = datagram_queue_first(&udp->received);
    if (!first || socket->error)
        return socket_nothing_to_receive(socket, message);
    socket_annotate(socket, first, message);
    annotate(&udp->inet, (const void *)first->bytes, message);
    return datagram_queue_receive(&udp->received, message);
}
