/* Takes IPv4 and IPv6 packets apart and hands them to their protocols. */
#include "sentry/net/tcpip/checksum.h"
#include "sentry/net/tcpip/stack.h"

#define EXTENSION_LIMIT 8
#define OPTION_PAD 0
/* An option with either bit in its type must be understood. */
#define OPTION_REQUIRED 0xc0

/* Leaves out the link's padding. A quote may be shorter than its header says. */
static bool take_payload(struct ip_packet *packet, struct reader rest, size_t size, bool quoted)
{
    packet->payload = reader_split(&rest, quoted ? MIN(size, rest.size) : size);
    packet->whole.size -= rest.size;
    return !packet->payload.failed;
}

static bool parse_v4(struct ip_packet *packet, bool quoted)
{
    struct reader reader = packet->whole;
    struct ipv4_header header;
    reader_copy(&reader, &header, sizeof(header));
    size_t header_size = (size_t)(header.version_and_length & 0xf) * 4, size = be16toh(header.size);
    if (header.version_and_length >> 4 != 4 || header_size < sizeof(header) || size < header_size)
        return false;
    reader_take(&reader, header_size - sizeof(header));

    uint16_t fragment = be16toh(header.fragment);
    packet->source = ip_address_from_v4(header.source);
    packet->destination = ip_address_from_v4(header.destination);
    packet->protocol = header.protocol;
    packet->ttl = header.ttl;
    packet->tos = header.tos;
    packet->identifier = header.identifier;
    packet->offset = (fragment & IPV4_OFFSET_MASK) * 8U;
    packet->more_fragments = fragment & IPV4_MORE_FRAGMENTS;
    packet->fragmented = packet->offset || packet->more_fragments;
    return take_payload(packet, reader, size - header_size, quoted);
}

static bool options_can_be_ignored(struct reader options)
{
    while (options.size) {
        uint8_t type = reader_u8(&options);
        if (type & OPTION_REQUIRED)
            return false;
        if (type != OPTION_PAD)
            reader_take(&options, reader_u8(&options));
    }
    return !options.failed;
}

/* Skips IPv6 extension headers, as far as a fragment header or the protocol's own. */
static bool skip_extensions(struct ip_packet *packet)
{
    for (int i = 0; i < EXTENSION_LIMIT; i++) {
        uint8_t kind = packet->protocol;
        if (kind != IPPROTO_HOPOPTS && kind != IPPROTO_DSTOPTS && kind != IPPROTO_ROUTING)
            return true;
        packet->protocol = reader_u8(&packet->payload);
        size_t size = (size_t)reader_u8(&packet->payload) * 8 + 6;
        struct reader body = reader_split(&packet->payload, size);
        if (body.failed || (kind == IPPROTO_HOPOPTS && i > 0))
            return false;
        /* The second byte of a routing header counts the hops left, and this host forwards nothing. */
        if (kind == IPPROTO_ROUTING ? reader_be16(&body) & 0xff : !options_can_be_ignored(body))
            return false;
    }
    return false;
}

static bool parse_fragment_header(struct ip_packet *packet)
{
    struct ipv6_fragment_header header;
    if (!reader_copy(&packet->payload, &header, sizeof(header)))
        return false;
    packet->fragmented = true;
    packet->protocol = header.protocol;
    packet->identifier = header.identifier;
    packet->offset = be16toh(header.fragment) & IPV6_OFFSET_MASK;
    packet->more_fragments = be16toh(header.fragment) & IPV6_MORE_FRAGMENTS;
    return true;
}

static bool parse_v6(struct ip_packet *packet, bool quoted)
{
    struct reader reader = packet->whole;
    struct ipv6_header header;
    reader_copy(&reader, &header, sizeof(header));
    uint32_t first_word = be32toh(header.version_and_flow);
    /* An IPv4-mapped address in an IPv6 packet would be taken for IPv4 by the layers above. */
    if (first_word >> 28 != 6 || ip_address_is_v4(&header.source) || ip_address_is_v4(&header.destination))
        return false;
    packet->source = header.source;
    packet->destination = header.destination;
    packet->protocol = header.protocol;
    packet->ttl = header.ttl;
    packet->tos = (uint8_t)(first_word >> 20);
    return take_payload(packet, reader, be16toh(header.payload_size), quoted) && skip_extensions(packet) &&
           (packet->protocol != IPPROTO_FRAGMENT || parse_fragment_header(packet));
}

bool ip_parse_quote(struct reader quote, struct ip_packet *out)
{
    *out = (struct ip_packet){.whole = quote};
    return reader_u8(&quote) >> 4 == 4 ? parse_v4(out, true) : parse_v6(out, true);
}

bool ip_checksum_holds(const struct ip_packet *packet)
{
    if (packet->checksum_trusted)
        return true;
    const struct reader *payload = &packet->payload;
    uint16_t sum = checksum_start(&packet->source, &packet->destination, packet->protocol, payload->size);
    return checksum_add(sum, payload->data, payload->size) == CHECKSUM_INTACT;
}

struct tcpip_datagram ip_datagram_of(const struct ip_packet *packet, uint16_t local_port,
                                     uint16_t remote_port)
{
    return (struct tcpip_datagram){.local = {packet->destination, local_port},
                                   .remote = {packet->source, remote_port},
                                   .ttl = packet->ttl,
                                   .tos = packet->tos,
                                   .data = packet->payload.data,
                                   .size = packet->payload.size};
}

void ip_deliver(struct tcpip *stack, struct ip_packet *packet)
{
    bool v4 = ip_address_is_v4(&packet->source);
    if (!v4 && packet->fragmented && !skip_extensions(packet))
        return DROP(stack, malformed);
    if (packet->protocol == IPPROTO_TCP)
        return tcp_input(stack, packet);
    if (packet->protocol == IPPROTO_UDP)
        return udp_input(stack, packet);
    if (packet->protocol == (v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6))
        return icmp_input(stack, packet);
    DROP(stack, unsupported);
    icmp_refuse_protocol(stack, packet);
}

/* Duplicate address detection is the one thing that comes from no address. */
static bool is_address_probe(const struct ip_packet *packet)
{
    struct reader payload = packet->payload;
    return ip_address_is_any(&packet->source) && packet->protocol == IPPROTO_ICMPV6 && !packet->unicast &&
           !packet->fragmented && reader_u8(&payload) == NDP_SOLICITATION;
}

void ip_input(struct tcpip *stack, uint16_t type, struct ip_packet *packet)
{
    bool v4 = type == ETHERNET_IPV4;
    if (!(v4 ? parse_v4(packet, false) : parse_v6(packet, false)))
        return DROP(stack, malformed);
    size_t header_size = packet->whole.size - packet->payload.size;
    if (v4 && checksum_add(0, packet->whole.data, header_size) != CHECKSUM_INTACT)
        return DROP(stack, checksum);
    if (!tcpip_is_local(stack, &packet->destination)) {
        if (!ip_is_group(stack, &packet->destination))
            return DROP(stack, not_for_us);
        packet->unicast = false;
    }
    if (!ip_is_peer(stack, &packet->source) && !is_address_probe(packet))
        return DROP(stack, bad_source);
    if (packet->offset || packet->more_fragments)
        reassembly_input(stack, packet);
    else
        ip_deliver(stack, packet);
}
