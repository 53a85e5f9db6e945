/* Datagrams and errors on their way to a UDP or ping socket, and out of its queues. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <time.h>

#include <linux/errqueue.h>

#include "base/memory.h"
#include "base/net/endpoint.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/tcpip/checksum.h"

/* What is stored with a queued datagram for its control messages. */
struct metadata {
    struct ip_endpoint destination;
    uint8_t ttl, tos;
    uint32_t interface, mark; /* the interface is 0 if it follows from the destination */
};

/* What is stored with a queued error, laid out as its IP_RECVERR control message. */
struct error_metadata {
    struct sock_extended_err error;
    struct sockaddr_in6 reporter;
};

/* Returns false, and counts a drop, if there is no room. */
static bool enqueue(struct udp_socket *udp, struct datagram_queue *queue, struct iovec metadata,
                    struct reader payload, const struct ip_endpoint *peer)
{
    struct socket *socket = &udp->inet.socket;
    bool full = udp->received.charged + udp->errors.charged >= (size_t)socket->settings.receive_buffer;
    struct datagram *datagram = full ? NULL : datagram_create(metadata.iov_len, payload.size);
    if (!datagram) {
        udp->drops++;
        return false;
    }
    memcpy(datagram->bytes, metadata.iov_base, metadata.iov_len);
    if (payload.size)
        memcpy(datagram_payload(datagram), payload.data, payload.size);
    datagram->source = inet_encode(&udp->inet, peer);
    socket_deliver(socket, queue, datagram);
    return true;
}

void udp_socket_deliver(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct tcpip_datagram kept = *datagram;
    struct metadata metadata = {kept.local, kept.ttl, kept.tos, kept.interface, kept.mark};
    bool is_udp = udp->inet.socket.protocol == IPPROTO_UDP;
    bool admitted = !udp->inet.socket.filter || udp_filter_admits(udp, &kept);
    if (!is_udp)
        kept.remote.port = 0;
    bool queued = admitted && enqueue(udp, &udp->received, (struct iovec){&metadata, sizeof(metadata)},
                                      READER_INIT(kept.data, kept.size), &kept.remote);

    size_t version = !ip_address_is_v4(&kept.local.address);
    udp->drops += !admitted;
    inet_counters.ip[version].received++;
    inet_counters.icmp[version].replies_in += !is_udp;
    inet_counters.udp[version].received += is_udp && queued;
    inet_counters.udp[version].errors += is_udp && !queued;
    inet_counters.udp[version].buffer_errors += is_udp && admitted && !queued;
}

/* Unless IP_MULTICAST_ALL is off, a socket also gets the groups that only other sockets have joined. */
static void dispatch_to_group(int protocol, const struct tcpip_datagram *datagram)
{
    const struct ip_endpoint *local = &datagram->local;
    struct udp_membership membership = {local->address,
                                        datagram->interface ?: interfaces_index_for(&local->address)};
    bool multicast = ip_address_is_multicast(&local->address);
    if (multicast && !multicast_is_joined(&membership))
        return;
    for (struct inet_socket *each = NULL; (each = ports_next(protocol, local, &datagram->remote, each));) {
        struct udp_socket *udp = udp_from(&each->socket);
        uint32_t device = (uint32_t)each->socket.settings.device;
        bool wanted = !multicast || inet_ip_settings(each, &local->address)->multicast_all ||
                      multicast_is_member(udp, &membership);
        if (wanted && (!device || device == membership.interface))
            udp_socket_deliver(udp, datagram);
    }
}

bool udp_socket_dispatch(int protocol, const struct tcpip_datagram *datagram)
{
    const struct ip_endpoint *local = &datagram->local;
    if (interfaces_is_group(&local->address)) {
        dispatch_to_group(protocol, datagram);
        return true;
    }
    struct inet_socket *receiver = ports_find(protocol, local, &datagram->remote);
    if (receiver) {
        udp_socket_deliver(udp_from(&receiver->socket), datagram);
        return true;
    }
    size_t version = !ip_address_is_v4(&local->address);
    inet_counters.ip[version].received++;
    inet_counters.udp[version].no_ports += protocol == IPPROTO_UDP;
    return false;
}

void udp_socket_report_too_large(struct udp_socket *udp, const struct ip_endpoint *remote, uint32_t mtu)
{
    struct error_metadata metadata = {
        .error = {.ee_errno = EMSGSIZE, .ee_origin = SO_EE_ORIGIN_LOCAL, .ee_info = mtu}};
    if (inet_ip_settings(&udp->inet, &remote->address)->reports.errors &&
        enqueue(udp, &udp->errors, (struct iovec){&metadata, sizeof(metadata)}, READER_INIT("", 0), remote))
        socket_wake(&udp->inet.socket, EPOLLERR);
}

void udp_socket_report(struct udp_socket *udp, const struct tcpip_error *error, struct reader quote)
{
    struct inet_socket *inet = &udp->inet;
    bool v4 = ip_address_is_v4(&error->remote.address);
    inet_counters.icmp[!v4].unreachables_in += error->type == (v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH);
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
    inet_counters.icmp[!v4].unreachables_out++;
    udp_socket_report(udp, &error, READER_INIT(sent->data, sent->size));
}

/* Answers a ping within the sandbox. Without memory the reply is lost. */
static void answer_echo(struct udp_socket *udp, const struct tcpip_datagram *request)
{
    struct icmphdr *header = memory_copy(request->data, request->size);
    if (!header)
        return;
    const struct ip_address *source = &request->remote.address, *destination = &request->local.address;
    bool v4 = ip_address_is_v4(source);
    header->type = v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
    header->un.echo.id = htons(request->local.port);
    header->checksum = 0;
    uint16_t sum = checksum_start(source, destination, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, request->size);
    header->checksum = (uint16_t)~checksum_add(sum, header, request->size);

    struct tcpip_datagram reply = *request;
    reply.data = header;
    reply.ttl = INET_DEFAULT_TTL;
    reply.mark = 0;
    inet_counters.icmp[!v4].echos_in++;
    inet_counters.icmp[!v4].replies_out++;
    udp_socket_deliver(udp, &reply);
    memory_free(header);
}

void udp_socket_loop_back(struct udp_socket *udp, const struct tcpip_datagram *sent)
{
    const struct ip_address *destination = &sent->remote.address;
    if (udp->inet.socket.protocol != IPPROTO_UDP) {
        if (!interfaces_is_group(destination))
            answer_echo(udp, sent);
        return;
    }
    /* What is sent on the loopback interface arrives there, whatever IP_MULTICAST_LOOP says. */
    if (ip_address_is_multicast(destination) && sent->interface != LOOPBACK_INDEX &&
        !inet_ip_settings(&udp->inet, destination)->multicast_loop)
        return;
    struct tcpip_datagram arrived = *sent;
    arrived.local = sent->remote;
    arrived.remote = sent->local;
    if (!udp_socket_dispatch(IPPROTO_UDP, &arrived))
        refuse(udp, sent);
}

static uint32_t interface_of(const struct metadata *metadata)
{
    return metadata->interface ?: interfaces_index_for(&metadata->destination.address);
}

/* The address from which to answer: the destination, or for a group the interface's own. */
static uint32_t answering_address(const struct metadata *metadata)
{
    if (!interfaces_is_group(&metadata->destination.address))
        return ip_address_v4(&metadata->destination.address);
    uint32_t interface = interface_of(metadata);
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->address_count; i++)
        if (layout->addresses[i].interface == interface &&
            ip_address_is_v4(&layout->addresses[i].prefix.address))
            return ip_address_v4(&layout->addresses[i].prefix.address);
    return INADDR_ANY;
}

static void annotate_v4(const struct inet_reports *reports, const struct metadata *metadata,
                        struct socket_message *message)
{
    if (reports->packet_info) {
        struct in_pktinfo info = {
            .ipi_ifindex = (int)interface_of(metadata),
            .ipi_spec_dst.s_addr = answering_address(metadata),
            .ipi_addr.s_addr = ip_address_v4(&metadata->destination.address),
        };
        socket_message_add(message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
    }
    if (reports->ttl)
        socket_message_add_number(message, SOL_IP, IP_TTL, metadata->ttl);
    if (reports->tos)
        socket_message_add(message, SOL_IP, IP_TOS, &metadata->tos, sizeof(metadata->tos));
    if (reports->destination) {
        struct socket_address address = endpoint_encode(AF_INET, &metadata->destination, 0);
        socket_message_add(message, SOL_IP, IP_ORIGDSTADDR, address.bytes, address.size);
    }
}

static void annotate(const struct inet_socket *inet, const struct metadata *metadata,
                     struct socket_message *message)
{
    const struct inet_reports *reports = &inet->settings.ip[1].reports;
    if (inet->socket.settings.report_mark)
        socket_message_add_number(message, SOL_SOCKET, SO_MARK, (int)metadata->mark);
    if (reports->packet_info) {
        struct in6_pktinfo info = {.ipi6_ifindex = interface_of(metadata)};
        memcpy(&info.ipi6_addr, &metadata->destination.address, sizeof(info.ipi6_addr));
        socket_message_add(message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
    }
    if (ip_address_is_v4(&metadata->destination.address))
        return annotate_v4(&inet->settings.ip[0].reports, metadata, message);
    if (reports->ttl)
        socket_message_add_number(message, SOL_IPV6, IPV6_HOPLIMIT, metadata->ttl);
    if (reports->tos)
        socket_message_add_number(message, SOL_IPV6, IPV6_TCLASS, metadata->tos);
    if (reports->destination) {
        struct socket_address address = inet_encode(inet, &metadata->destination);
        socket_message_add(message, SOL_IPV6, IPV6_ORIGDSTADDR, address.bytes, address.size);
    }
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
    bool was_local = metadata->error.ee_origin == SO_EE_ORIGIN_LOCAL;
    socket_annotate(&udp->inet.socket, datagram_queue_first(&udp->errors), message);
    if (udp->inet.socket.family == AF_INET)
        socket_message_add(message, SOL_IP, IP_RECVERR, metadata,
                           sizeof(metadata->error) + sizeof(struct sockaddr_in));
    else
        socket_message_add(message, SOL_IPV6, IPV6_RECVERR, metadata, sizeof(*metadata));
    message->result_flags |= MSG_ERRQUEUE;
    message->flags &= ~(MSG_PEEK | MSG_TRUNC);
    ssize_t received = datagram_queue_receive(&udp->errors, message);
    metadata = first_error(udp);
    if (metadata && metadata->error.ee_origin != SO_EE_ORIGIN_LOCAL)
        udp->inet.socket.error = (int)metadata->error.ee_errno;
    else if (!was_local)
        udp->inet.socket.error = 0;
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
    if (!socket_wants_timestamps(socket)) {
        socket->last_arrival = first->arrived_at;
        socket->has_last_arrival = true;
    }
    socket_annotate(socket, first, message);
    annotate(&udp->inet, (const void *)first->bytes, message);
    return datagram_queue_receive(&udp->received, message);
}
