/* Puts a message into IPv4 or IPv6 packets: its checksum, its offloads and, if need be, fragments. */
#include <errno.h>

#include "sentry/net/tcpip/checksum.h"
#include "sentry/net/tcpip/stack.h"

#define DEFAULT_TTL 64
#define DEFAULT_MULTICAST_TTL 1

/* The part of a message that goes into one packet. */
struct piece {
    size_t offset, size;
    bool more, dont_fragment;
    uint32_t identifier;
};

static uint8_t ttl_of(const struct ip_message *message)
{
    if (message->ttl)
        return message->ttl;
    return ip_address_is_multicast(&message->destination) ? DEFAULT_MULTICAST_TTL : DEFAULT_TTL;
}

static void start_v4(struct ethernet_frame *frame, const struct ip_message *message,
                     const struct piece *piece)
{
    struct ipv4_header header = {
        .version_and_length = 4 << 4 | sizeof(header) / 4,
        .tos = message->tos,
        .size = htobe16(sizeof(header) + piece->size),
        .identifier = htobe16((uint16_t)piece->identifier),
        .fragment = htobe16(piece->offset / 8 | (piece->more ? IPV4_MORE_FRAGMENTS : 0) |
                            (piece->dont_fragment ? IPV4_DONT_FRAGMENT : 0)),
        .ttl = ttl_of(message),
        .protocol = message->protocol,
    };
    memcpy(header.source, message->source.bytes + IP_V4_OFFSET, sizeof(header.source));
    memcpy(header.destination, message->destination.bytes + IP_V4_OFFSET, sizeof(header.destination));
    header.checksum = (uint16_t)~checksum_add(0, &header, sizeof(header));
    ethernet_start(frame, ETHERNET_IPV4, &header, sizeof(header));
}

static void start_v6(struct ethernet_frame *frame, const struct ip_message *message,
                     const struct piece *piece)
{
    size_t extension = piece->offset || piece->more ? sizeof(struct ipv6_fragment_header) : 0;
    struct {
        struct ipv6_header header;
        struct ipv6_fragment_header fragment;
    } both = {
        .header = {.version_and_flow = htobe32(6U << 28 | (uint32_t)message->tos << 20),
                   .payload_size = htobe16(extension + piece->size),
                   .protocol = extension ? IPPROTO_FRAGMENT : message->protocol,
                   .ttl = ttl_of(message),
                   .source = message->source,
                   .destination = message->destination},
        .fragment = {.protocol = message->protocol,
                     .fragment = htobe16(piece->offset | (piece->more ? IPV6_MORE_FRAGMENTS : 0)),
                     .identifier = htobe32(piece->identifier)},
    };
    ethernet_start(frame, ETHERNET_IPV6, &both, sizeof(both.header) + extension);
}

static void build_frame(struct ethernet_frame *frame, const struct ip_message *message,
                        const struct piece *piece)
{
    *frame = (struct ethernet_frame){0};
    (ip_address_is_v4(&message->destination) ? start_v4 : start_v6)(frame, message, piece);
    size_t skip = piece->offset, left = piece->size, count = 1;
    for (size_t i = 0; i < ARRAY_SIZE(message->spans); i++) {
        const struct iovec *span = &message->spans[i];
        size_t skipped = MIN(skip, span->iov_len), taken = MIN(left, span->iov_len - skipped);
        if (taken)
            frame->spans[count++] = (struct iovec){(char *)span->iov_base + skipped, taken};
        skip -= skipped;
        left -= taken;
    }
}

/* With offload, the checksum covers only the pseudo-header, and the device finishes it. */
static void set_checksum(const struct ip_message *message, size_t size, bool partial)
{
    uint16_t sum = checksum_start(&message->source, &message->destination, message->protocol, size);
    if (!partial)
        sum = (uint16_t)~checksum_add_spans(sum, message->spans, ARRAY_SIZE(message->spans));
    if (!sum && message->protocol == IPPROTO_UDP)
        sum = 0xffff; /* zero would say that there is none */
    memcpy((char *)message->spans[0].iov_base + message->checksum_offset, &sum, sizeof(sum));
}

static void request_offload(struct ethernet_frame *frame, const struct ip_message *message)
{
    frame->offload = (struct virtio_net_hdr){
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .hdr_len = (uint16_t)spans_total(frame->spans, 2),
        .gso_size = message->segment_size,
        .csum_start = (uint16_t)frame->spans[0].iov_len,
        .csum_offset = (uint16_t)message->checksum_offset,
    };
    if (message->segment_size)
        frame->offload.gso_type =
            ip_address_is_v4(&message->destination) ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;
}

static uint32_t next_identifier(struct tcpip *stack, const struct ip_message *message)
{
    struct ip_endpoint local = {message->source, 0}, remote = {message->destination, 0};
    return tcpip_secret_hash(stack, SECRET_FRAGMENT, &local, &remote, 0) + stack->datagrams_sent++;
}

static void send_fragments(struct tcpip *stack, const struct ip_message *message,
                           const struct ip_address *next_hop, size_t size, size_t room)
{
    if (!ip_address_is_v4(&message->destination))
        room -= sizeof(struct ipv6_fragment_header);
    set_checksum(message, size, false);
    struct piece piece = {.identifier = next_identifier(stack, message)};
    for (; piece.offset < size; piece.offset += piece.size) {
        piece.size = MIN(ROUND_DOWN(room, 8), size - piece.offset);
        piece.more = piece.offset + piece.size < size;
        struct ethernet_frame frame;
        build_frame(&frame, message, &piece);
        neighbour_send(stack, next_hop, &frame);
    }
}

static void send_whole(struct tcpip *stack, const struct ip_message *message,
                       const struct ip_address *next_hop, size_t size, uint32_t mtu)
{
    /* The real path MTU may be below ip_min_mtu(), and then routers have to fragment. */
    struct piece piece = {.size = size,
                          .dont_fragment = message->dont_fragment || mtu > ip_min_mtu(&message->destination)};
    if (!piece.dont_fragment)
        piece.identifier = next_identifier(stack, message);
    bool offload = stack->config.offload && message->protocol == IPPROTO_TCP;
    set_checksum(message, size, offload);
    struct ethernet_frame frame;
    build_frame(&frame, message, &piece);
    if (offload)
        request_offload(&frame, message);
    neighbour_send(stack, next_hop, &frame);
}

int ip_send(struct tcpip *stack, const struct ip_message *message)
{
    const struct ip_address *destination = &message->destination;
    struct ip_address next_hop = *destination;
    if (!message->on_link && ip_next_hop(stack, destination, &next_hop)) {
        DROP(stack, no_route);
        return -ENETUNREACH;
    }
    size_t size = spans_total(message->spans, ARRAY_SIZE(message->spans));
    if (size > IP_MAX_PACKET_BYTES - (ip_address_is_v4(destination) ? sizeof(struct ipv4_header) : 0))
        return -EMSGSIZE;
    uint32_t mtu = tcpip_path_mtu(stack, destination);
    size_t room = mtu - ip_header_size(destination);
    if (size <= room || message->segment_size)
        send_whole(stack, message, &next_hop, size, mtu);
    else if (message->dont_fragment)
        return -EMSGSIZE;
    else
        send_fragments(stack, message, &next_hop, size, room);
    return 0;
}

int ip_send_datagram(struct tcpip *stack, const struct tcpip_datagram *datagram, uint8_t protocol,
                     struct iovec header, size_t checksum_offset)
{
    if (datagram->size > IP_MAX_PACKET_BYTES)
        return -EMSGSIZE;
    struct ip_message message = {
        .source = datagram->local.address,
        .destination = datagram->remote.address,
        .protocol = protocol,
        .ttl = datagram->ttl,
        .tos = datagram->tos,
        .dont_fragment = datagram->dont_fragment,
        .spans = {header, {(void *)datagram->data, datagram->size}},
        .checksum_offset = checksum_offset,
    };
    int err = ip_complete_source(stack, &message.destination, &message.source);
    return err ? err : ip_send(stack, &message);
}
