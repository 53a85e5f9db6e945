/* UDP (RFC 768). It has no state: the caller knows who is bound where. */
#include "sentry/net/tcpip/stack.h"

int tcpip_send_udp(struct tcpip *stack, const struct tcpip_datagram *datagram)
{
    struct udp_header header = {.source = htobe16(datagram->local.port),
                                .destination = htobe16(datagram->remote.port),
                                .size = htobe16((uint16_t)(sizeof(header) + datagram->size))};
    return ip_send_datagram(stack, datagram, IPPROTO_UDP, (struct iovec){&header, sizeof(header)},
                            offsetof(struct udp_header, checksum));
}

void udp_input(struct tcpip *stack, const struct ip_packet *packet)
{
    struct reader reader = packet->payload;
    struct udp_header header;
    reader_copy(&reader, &header, sizeof(header));
    size_t size = be16toh(header.size);
    if (size < sizeof(header) || size > packet->payload.size)
        return DROP(stack, malformed);
    struct ip_packet trimmed = *packet;
    trimmed.payload.size = size;
    /* Only IPv4 may do without a checksum. */
    if (header.checksum ? !ip_checksum_holds(&trimmed) : !ip_address_is_v4(&packet->source))
        return DROP(stack, checksum);

    reader = reader_split(&reader, size - sizeof(header));
    size_t each = packet->udp_segment_size ? packet->udp_segment_size : reader.size;
    struct tcpip_datagram datagram =
        ip_datagram_of(packet, be16toh(header.destination), be16toh(header.source));
    do {
        datagram.size = MIN(each, reader.size);
        datagram.data = reader_take(&reader, datagram.size);
        if (!stack->config.operations->receive_udp(stack->config.context, &datagram)) {
            if (!tcpip_owns_port(stack, IPPROTO_UDP, datagram.local.port))
                return DROP(stack, not_for_us);
            DROP(stack, no_port);
            return icmp_refuse_port(stack, packet);
        }
    } while (reader.size);
}
