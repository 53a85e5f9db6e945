/* Sending and receiving Ethernet frames. */
#include "sentry/net/tcpip/stack.h"

/* VIRTIO_NET_HDR_GSO_UDP_L4, which the headers of Linux before 6.2 lack. */
#define OFFLOAD_UDP_SEGMENTS 5

const uint8_t ethernet_broadcast[MAC_ADDRESS_BYTES] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

void tcpip_input(struct tcpip *stack, const struct virtio_net_hdr *offload, const void *frame, size_t size)
{
    stack->counters.frames_in++;
    struct reader reader = READER_INIT(frame, size);
    struct ethernet_header header;
    if (size > TCPIP_FRAME_LIMIT || !reader_copy(&reader, &header, sizeof(header)))
        return DROP(stack, malformed);
    bool unicast = !(header.destination[0] & 1);
    if (unicast && memcmp(header.destination, stack->config.mac, MAC_ADDRESS_BYTES) != 0)
        return DROP(stack, not_for_us);

    uint16_t type = be16toh(header.type);
    if (type == ETHERNET_ARP)
        return arp_input(stack, reader);
    if (type != ETHERNET_IPV4 && type != ETHERNET_IPV6)
        return DROP(stack, unsupported);
    struct ip_packet packet = {
        .whole = reader,
        .unicast = unicast,
        /* A partial checksum means that the packet has never left this machine's memory. */
        .checksum_trusted = offload->flags & (VIRTIO_NET_HDR_F_NEEDS_CSUM | VIRTIO_NET_HDR_F_DATA_VALID),
        .udp_segment_size = offload->gso_type == OFFLOAD_UDP_SEGMENTS ? offload->gso_size : 0,
    };
    ip_input(stack, type, &packet);
}

void ethernet_start(struct ethernet_frame *frame, uint16_t type, const void *header, size_t size)
{
    struct ethernet_header ethernet = {.type = htobe16(type)};
    memcpy(mempcpy(frame->head, &ethernet, sizeof(ethernet)), header, size);
    frame->spans[0] = (struct iovec){frame->head, sizeof(ethernet) + size};
}

void ethernet_transmit(struct tcpip *stack, const uint8_t *mac, const struct virtio_net_hdr *offload,
                       const struct iovec *spans, size_t count)
{
    memcpy(mempcpy(spans[0].iov_base, mac, MAC_ADDRESS_BYTES), stack->config.mac, MAC_ADDRESS_BYTES);
    while (!spans[count - 1].iov_len)
        count--;
    if (stack->config.operations->transmit(stack->config.context, offload, spans, count))
        stack->counters.frames_out++;
    else
        DROP(stack, wire);
}
