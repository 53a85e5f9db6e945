/*
 * Socket filters on inet sockets. A filter reads a packet's headers, which the sockets never see, so the
 * headers are rebuilt here from the endpoints. Identifiers, sequence numbers and checksums are zero.
 */
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/socket/filter.h"
#include "sentry/net/tcpip/formats.h"

/* `packet` has its parts. Of `arrival`, the payload is not used. */
static uint32_t run(const struct socket *socket, const struct tcpip_datagram *arrival,
                    struct filter_packet packet)
{
    const struct ip_address *source = &arrival->remote.address, *destination = &arrival->local.address;
    size_t size = packet.parts[0].iov_len + packet.parts[1].iov_len + packet.parts[2].iov_len;
    struct ipv4_header v4 = {
        .version_and_length = 4 << 4 | sizeof(v4) / 4,
        .tos = arrival->tos,
        .size = htons((uint16_t)(sizeof(v4) + size)),
        .ttl = arrival->ttl,
        .protocol = (uint8_t)socket->protocol,
    };
    memcpy(v4.source, source->bytes + IP_V4_OFFSET, sizeof(v4.source));
    memcpy(v4.destination, destination->bytes + IP_V4_OFFSET, sizeof(v4.destination));
    struct ipv6_header v6 = {
        .version_and_flow = htonl(6U << 28 | (uint32_t)arrival->tos << 20),
        .payload_size = htons((uint16_t)size),
        .protocol = (uint8_t)socket->protocol,
        .ttl = arrival->ttl,
        .source = *source,
        .destination = *destination,
    };
    bool is_v4 = ip_address_is_v4(destination);
    packet.network_header = is_v4 ? (struct iovec){&v4, sizeof(v4)} : (struct iovec){&v6, sizeof(v6)};
    packet.ethernet_type = is_v4 ? ETH_P_IP : ETH_P_IPV6;
    packet.mark = arrival->mark;
    packet.interface = interfaces_is_local(source) ? LOOPBACK_INDEX : interfaces_index_for(destination);
    const struct net_interface *interface = interface_by_index(packet.interface);
    packet.hardware_type = interface ? (uint16_t)interface->type : 0;
    if (packet.interface != LOOPBACK_INDEX && interfaces_is_group(destination))
        packet.type = ip_address_is_multicast(destination) ? PACKET_MULTICAST : PACKET_BROADCAST;
    return socket_filter_run(socket->filter, &packet);
}

bool udp_filter_admits(const struct udp_socket *udp, struct tcpip_datagram *datagram)
{
    const struct socket *socket = &udp->inet.socket;
    struct udp_header header = {
        .source = htons(datagram->remote.port),
        .destination = htons(datagram->local.port),
        .size = htons((uint16_t)(sizeof(header) + datagram->size)),
    };
    /* An echo message has its own header. */
    size_t header_size = socket->protocol == IPPROTO_UDP ? sizeof(header) : 0;
    size_t kept = run(
        socket, datagram,
        (struct filter_packet){.parts = {{&header, header_size}, {(void *)datagram->data, datagram->size}}});
    datagram->size = MIN(datagram->size, MAX(kept, header_size) - header_size);
    return kept;
}

static bool admits_segment(const struct tcp_socket *tcp, const struct ip_endpoint *local,
                           const struct ip_endpoint *remote, uint8_t flags, const struct iovec payload[2])
{
    struct tcp_header header = {
        .source = htons(remote->port),
        .destination = htons(local->port),
        .length = sizeof(header) / 4 << 4,
        .flags = flags,
    };
    struct tcpip_datagram arrival = {.local = *local, .remote = *remote, .ttl = INET_DEFAULT_TTL};
    return run(&tcp->inet.socket, &arrival,
               (struct filter_packet){.parts = {{&header, sizeof(header)}, payload[0], payload[1]}});
}

bool tcp_filter_admits_syn(const struct tcp_socket *listener, const struct ip_endpoint *local,
                           const struct ip_endpoint *remote)
{
    return !listener->inet.socket.filter ||
           admits_segment(listener, local, remote, SEGMENT_SYN, (struct iovec[2]){0});
}

/* Takes `size` bytes off the front of two spans. */
static void skip_spans(struct iovec spans[2], size_t size)
{
    for (int i = 0; i < 2 && size; i++) {
        size_t step = MIN(size, spans[i].iov_len);
        spans[i] = (struct iovec){(char *)spans[i].iov_base + step, spans[i].iov_len - step};
        size -= step;
    }
}

size_t tcp_filter_admit_data(struct tcp_socket *tcp, size_t unread)
{
    const struct inet_socket *inet = &tcp->inet;
    tcp->admitted = MIN(tcp->admitted, unread);
    while (tcp->admitted < unread) {
        struct iovec spans[2];
        size_t end = MIN(unread, tcp->admitted + TCP_LOOPBACK_SEGMENT);
        tcp->transport->peek(tcp, end, spans);
        skip_spans(spans, tcp->admitted);
        if (!admits_segment(tcp, &inet->local, &inet->remote, SEGMENT_PSH | SEGMENT_ACK, spans))
            break;
        tcp->admitted = end;
    }
    return tcp->admitted;
}
