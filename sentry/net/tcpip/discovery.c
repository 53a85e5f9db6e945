/* The messages that ask for and give a link address: ARP (RFC 826) and NDP (RFC 4861). */
#include "sentry/net/tcpip/stack.h"

/* A packet with this hop limit cannot have passed a router. */
#define NDP_TTL 255
#define NDP_SOURCE_MAC 1
#define NDP_TARGET_MAC 2
#define NDP_SOLICITED 0x40000000
#define NDP_OVERRIDE 0x20000000

static void arp_send(struct tcpip *stack, uint16_t operation, const struct ip_address *sender,
                     const struct ip_address *target, const uint8_t *mac)
{
    struct arp_message message = {
        .hardware = htobe16(ARP_ETHERNET),
        .protocol = htobe16(ETHERNET_IPV4),
        .hardware_size = MAC_ADDRESS_BYTES,
        .protocol_size = sizeof(message.sender),
        .operation = htobe16(operation),
    };
    memcpy(message.sender_mac, stack->config.mac, MAC_ADDRESS_BYTES);
    memcpy(message.sender, sender->bytes + IP_V4_OFFSET, sizeof(message.sender));
    memcpy(message.target, target->bytes + IP_V4_OFFSET, sizeof(message.target));
    if (operation == ARP_REPLY)
        memcpy(message.target_mac, mac, MAC_ADDRESS_BYTES);
    struct ethernet_frame frame = {0};
    ethernet_start(&frame, ETHERNET_ARP, &message, sizeof(message));
    ethernet_transmit(stack, mac, &frame.offload, frame.spans, 1);
}

void arp_input(struct tcpip *stack, struct reader payload)
{
    struct arp_message message;
    if (!reader_copy(&payload, &message, sizeof(message)) || be16toh(message.hardware) != ARP_ETHERNET ||
        be16toh(message.protocol) != ETHERNET_IPV4 || message.hardware_size != MAC_ADDRESS_BYTES ||
        message.protocol_size != sizeof(message.sender) || message.sender_mac[0] & 1)
        return DROP(stack, malformed);
    struct ip_address sender = ip_address_from_v4(message.sender);
    struct ip_address target = ip_address_from_v4(message.target);
    bool for_us = tcpip_is_local(stack, &target);
    bool asks_us = for_us && be16toh(message.operation) == ARP_REQUEST;
    neighbour_learn(stack, &sender, message.sender_mac, asks_us);
    if (asks_us)
        arp_send(stack, ARP_REPLY, &target, &sender, message.sender_mac);
    if (!for_us)
        DROP(stack, not_for_us);
}

static void ndp_send(struct tcpip *stack, struct icmp_header header, const struct ip_address *source,
                     const struct ip_address *destination, const struct ip_address *target)
{
    struct {
        struct icmp_header header;
        struct ip_address target;
        uint8_t option, option_words, mac[MAC_ADDRESS_BYTES];
    } body = {header, *target, header.type == NDP_SOLICITATION ? NDP_SOURCE_MAC : NDP_TARGET_MAC, 1, {0}};
    memcpy(body.mac, stack->config.mac, MAC_ADDRESS_BYTES);
    ip_send(stack, &(struct ip_message){.source = *source,
                                        .destination = *destination,
                                        .protocol = IPPROTO_ICMPV6,
                                        .ttl = NDP_TTL,
                                        .on_link = true,
                                        .spans = {{&body, sizeof(body)}},
                                        .checksum_offset = offsetof(struct icmp_header, checksum)});
}

void discovery_solicit(struct tcpip *stack, const struct ip_address *target)
{
    struct ip_address source;
    if (ip_best_source(stack, target, target, &source))
        return;
    if (ip_address_is_v4(target))
        return arp_send(stack, ARP_REQUEST, &source, target, ethernet_broadcast);
    struct ip_address group = {
        {0xff, 0x02, [11] = 0x01, 0xff, target->bytes[13], target->bytes[14], target->bytes[15]}};
    ndp_send(stack, (struct icmp_header){.type = NDP_SOLICITATION}, &source, &group, target);
}

/* Sets `*mac` if the option is there. Returns whether all the options are well formed. */
static bool find_mac_option(struct reader options, uint8_t wanted, const uint8_t **mac)
{
    while (options.size) {
        uint8_t type = reader_u8(&options);
        size_t size = (size_t)reader_u8(&options) * 8;
        if (!size)
            return false;
        const uint8_t *value = reader_take(&options, size - 2);
        if (type == wanted && size - 2 == MAC_ADDRESS_BYTES)
            *mac = value;
    }
    return !options.failed;
}

static void answer_solicitation(struct tcpip *stack, const struct ip_address *asker,
                                const struct ip_address *target, const uint8_t *mac)
{
    static const struct ip_address all_nodes = {{0xff, 0x02, [15] = 1}};
    if (!tcpip_is_local(stack, target))
        return DROP(stack, not_for_us);
    if (mac)
        neighbour_learn(stack, asker, mac, true);
    /* A host with no address yet is checking whether ours is free. */
    bool anonymous = ip_address_is_any(asker);
    struct icmp_header header = {.type = NDP_ADVERTISEMENT,
                                 .word = htobe32(NDP_OVERRIDE | (anonymous ? 0 : NDP_SOLICITED))};
    ndp_send(stack, header, target, anonymous ? &all_nodes : asker, target);
}

void ndp_input(struct tcpip *stack, const struct ip_packet *packet, const struct icmp_header *header,
               struct reader body)
{
    bool solicitation = header->type == NDP_SOLICITATION;
    struct ip_address target;
    const uint8_t *mac = NULL;
    if (packet->ttl != NDP_TTL || packet->fragmented || header->code ||
        !reader_copy(&body, &target, sizeof(target)) || ip_address_is_v4(&target) ||
        !find_mac_option(body, solicitation ? NDP_SOURCE_MAC : NDP_TARGET_MAC, &mac))
        return DROP(stack, malformed);
    if (solicitation)
        answer_solicitation(stack, &packet->source, &target, mac);
    else if (mac)
        neighbour_learn(stack, &target, mac, false);
}
