/* ICMP (RFC 792) and ICMPv6 (RFC 4443): echoes, and errors in both directions. */
#include <errno.h>

#include "sentry/net/tcpip/stack.h"

#define ERROR_INTERVAL MILLISECOND
#define ERROR_BURST 50
#define ANY_CODE (-1)

/* What an error means to a socket, as on Linux. The first row that matches counts. */
struct meaning {
    int type, code, error;
    bool hard;
};

static const struct meaning meanings_v4[] = {
    {3, 0, ENETUNREACH, false},
    {3, 1, EHOSTUNREACH, false},
    {3, 2, ENOPROTOOPT, true},
    {3, 3, ECONNREFUSED, true},
    {3, 4, EMSGSIZE, true},
    {3, 5, EOPNOTSUPP, false},
    {3, 6, ENETUNREACH, true},
    {3, 7, EHOSTDOWN, true},
    {3, 8, ENONET, true},
    {3, 9, ENETUNREACH, true},
    {3, 11, ENETUNREACH, false},
    {3, 12, EHOSTUNREACH, false},
    {3, ANY_CODE, EHOSTUNREACH, true},
    {11, ANY_CODE, EHOSTUNREACH, false},
    {12, ANY_CODE, EPROTO, true},
    {0},
};

static const struct meaning meanings_v6[] = {
    {1, 0, ENETUNREACH, false},         {1, 2, EHOSTUNREACH, false}, {1, 3, EHOSTUNREACH, false},
    {1, 4, ECONNREFUSED, true},         {1, ANY_CODE, EACCES, true}, {2, ANY_CODE, EMSGSIZE, true},
    {3, ANY_CODE, EHOSTUNREACH, false}, {4, ANY_CODE, EPROTO, true}, {0},
};

/* The message types and codes in which ICMP and ICMPv6 differ. */
static const struct dialect {
    uint8_t protocol, echo_request, echo_reply;
    struct icmp_header no_host, no_port;
    uint32_t mtu_mask;
    size_t longest_quote;
    const struct meaning *meanings;
} dialect_v4 =
    {
        .protocol = IPPROTO_ICMP,
        .echo_request = 8,
        .echo_reply = 0,
        .no_host = {.type = 3, .code = 1},
        .no_port = {.type = 3, .code = 3},
        .mtu_mask = UINT16_MAX,
        .longest_quote = 576 - sizeof(struct ipv4_header) - sizeof(struct icmp_header),
        .meanings = meanings_v4,
},
  dialect_v6 = {
      .protocol = IPPROTO_ICMPV6,
      .echo_request = 128,
      .echo_reply = 129,
      .no_host = {.type = 1, .code = 3},
      .no_port = {.type = 1, .code = 4},
      .mtu_mask = UINT32_MAX,
      .longest_quote = 1280 - sizeof(struct ipv6_header) - sizeof(struct icmp_header),
      .meanings = meanings_v6,
};

static const struct dialect *dialect_of(const struct ip_address *address)
{
    return ip_address_is_v4(address) ? &dialect_v4 : &dialect_v6;
}

/* Sends `body` in place of `datagram`'s payload. */
static int send_message(struct tcpip *stack, struct tcpip_datagram datagram, struct icmp_header header,
                        struct reader body)
{
    header.checksum = 0;
    datagram.data = body.data;
    datagram.size = body.size;
    return ip_send_datagram(stack, &datagram, dialect_of(&datagram.remote.address)->protocol,
                            (struct iovec){&header, sizeof(header)}, offsetof(struct icmp_header, checksum));
}

static void reply(struct tcpip *stack, const struct ip_packet *packet, struct icmp_header header,
                  struct reader body)
{
    struct tcpip_datagram datagram = {.local.address = packet->destination, .remote.address = packet->source};
    if (send_message(stack, datagram, header, body))
        DROP(stack, no_route);
}

int tcpip_send_echo(struct tcpip *stack, const struct tcpip_datagram *datagram)
{
    struct reader body = READER_INIT(datagram->data, datagram->size);
    struct icmp_header header;
    if (!reader_copy(&body, &header, sizeof(header)) || header.code ||
        header.type != dialect_of(&datagram->remote.address)->echo_request)
        return -EINVAL;
    header.identifier = htobe16(datagram->local.port);
    return send_message(stack, *datagram, header, body);
}

static void refuse(struct tcpip *stack, const struct ip_packet *packet, struct icmp_header header)
{
    if (!packet->unicast || !tcpip_rate_allows(stack, &stack->icmp_limit, ERROR_INTERVAL, ERROR_BURST))
        return;
    struct reader quote = packet->whole;
    quote.size = MIN(quote.size, dialect_of(&packet->source)->longest_quote);
    reply(stack, packet, header, quote);
}

void icmp_refuse_port(struct tcpip *stack, const struct ip_packet *packet)
{
    refuse(stack, packet, dialect_of(&packet->source)->no_port);
}

void icmp_refuse_protocol(struct tcpip *stack, const struct ip_packet *packet)
{
    if (!tcpip_owns_port(stack, packet->protocol, 0))
        return;
    if (ip_address_is_v4(&packet->source))
        return refuse(stack, packet, (struct icmp_header){.type = 3, .code = 2});
    /*
     * An ICMPv6 error points at the Next Header field, whose offset is known only without extension headers.
     */
    bool plain =
        !packet->fragmented && packet->whole.size - packet->payload.size == sizeof(struct ipv6_header);
    uint32_t field = offsetof(struct ipv6_header, protocol);
    if (plain && packet->protocol != IPPROTO_NONE)
        refuse(stack, packet, (struct icmp_header){.type = 4, .code = 1, .word = htobe32(field)});
}

static const struct meaning *meaning_of(const struct dialect *dialect, const struct icmp_header *header)
{
    for (const struct meaning *meaning = dialect->meanings; meaning->error; meaning++)
        if (meaning->type == header->type && (meaning->code == ANY_CODE || meaning->code == header->code))
            return meaning;
    return NULL;
}

/* Fills in the protocol and the ports. Returns false for what no socket sent. */
static bool identify_sender(const struct ip_packet *sent, struct tcpip_error *error, uint32_t *sequence)
{
    const struct dialect *dialect = dialect_of(&sent->source);
    struct reader payload = sent->payload;
    if (sent->protocol == dialect->protocol) {
        struct icmp_header echo;
        reader_copy(&payload, &echo, sizeof(echo));
        error->protocol = IPPROTO_ICMP;
        error->local.port = error->remote.port = be16toh(echo.identifier);
        return echo.type == dialect->echo_request;
    }
    error->protocol = sent->protocol;
    error->local.port = reader_be16(&payload);
    error->remote.port = reader_be16(&payload);
    *sequence = reader_be32(&payload);
    return !payload.failed && (sent->protocol == IPPROTO_TCP || sent->protocol == IPPROTO_UDP);
}

static void report(struct tcpip *stack, const struct ip_address *reporter, const struct icmp_header *header,
                   const struct ip_packet *sent)
{
    const struct dialect *dialect = dialect_of(reporter);
    const struct meaning *meaning = meaning_of(dialect, header);
    struct tcpip_error error = {.local.address = sent->source,
                                .remote.address = sent->destination,
                                .reporter = *reporter,
                                .type = header->type,
                                .code = header->code};
    uint32_t sequence = 0;
    if (sent->offset || !identify_sender(sent, &error, &sequence))
        return;
    error.error = meaning->error;
    error.hard = meaning->hard;
    if (error.error == EMSGSIZE)
        error.mtu = be32toh(header->word) & dialect->mtu_mask;
    if (error.protocol == IPPROTO_TCP)
        return tcp_input_error(stack, &error, sequence);
    if (error.error == EMSGSIZE)
        ip_lower_path_mtu(stack, &sent->destination, error.mtu);
    struct reader quote = sent->payload;
    reader_take(&quote, error.protocol == IPPROTO_UDP ? sizeof(struct udp_header) : 0);
    error.quote = quote.data;
    error.quote_size = quote.size;
    stack->config.operations->receive_error(stack->config.context, &error);
}

void icmp_report_no_neighbour(struct tcpip *stack, struct reader packet)
{
    struct ip_packet sent;
    if (ip_parse_quote(packet, &sent))
        report(stack, &sent.source, &dialect_of(&sent.source)->no_host, &sent);
}

static void input_error(struct tcpip *stack, const struct ip_packet *packet, const struct icmp_header *header,
                        struct reader quote)
{
    struct ip_packet sent;
    if (!ip_parse_quote(quote, &sent) || dialect_of(&sent.source) != dialect_of(&packet->source))
        return DROP(stack, malformed);
    if (!packet->unicast || !tcpip_is_local(stack, &sent.source))
        return DROP(stack, not_for_us);
    report(stack, &packet->source, header, &sent);
}

void icmp_input(struct tcpip *stack, const struct ip_packet *packet)
{
    const struct dialect *dialect = dialect_of(&packet->source);
    struct reader body = packet->payload;
    struct icmp_header header;
    if (!reader_copy(&body, &header, sizeof(header)))
        return DROP(stack, malformed);
    if (!ip_checksum_holds(packet))
        return DROP(stack, checksum);

    if (dialect == &dialect_v6 && (header.type == NDP_SOLICITATION || header.type == NDP_ADVERTISEMENT)) {
        ndp_input(stack, packet, &header, body);
    } else if (meaning_of(dialect, &header)) {
        input_error(stack, packet, &header, body);
    } else if (!packet->unicast ||
               (header.type == dialect->echo_request && !tcpip_owns_port(stack, packet->protocol, 0))) {
        DROP(stack, not_for_us);
    } else if (header.type == dialect->echo_request) {
        header.type = dialect->echo_reply;
        reply(stack, packet, header, body);
    } else if (header.type == dialect->echo_reply) {
        uint16_t identifier = be16toh(header.identifier);
        struct tcpip_datagram datagram = ip_datagram_of(packet, identifier, identifier);
        if (!stack->config.operations->receive_echo_reply(stack->config.context, &datagram))
            DROP(stack, no_port);
    } else {
        DROP(stack, unsupported);
    }
}
