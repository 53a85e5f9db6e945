/* Headers as they are on the wire. Fields of several bytes are in network order. */
#pragma once

#include <endian.h>
#include <netinet/in.h>

#include "sentry/net/tcpip/tcpip.h"

#define ETHERNET_IPV4 0x0800
#define ETHERNET_ARP 0x0806
#define ETHERNET_IPV6 0x86dd

struct ethernet_header {
    uint8_t destination[MAC_ADDRESS_BYTES], source[MAC_ADDRESS_BYTES];
    uint16_t type;
};

#define ARP_ETHERNET 1
#define ARP_REQUEST 1
#define ARP_REPLY 2

struct arp_message {
    uint16_t hardware, protocol;
    uint8_t hardware_size, protocol_size;
    uint16_t operation;
    uint8_t sender_mac[MAC_ADDRESS_BYTES], sender[4], target_mac[MAC_ADDRESS_BYTES], target[4];
};

#define IP_MAX_PACKET_BYTES 65535
#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_OFFSET_MASK 0x1fff

struct ipv4_header {
    uint8_t version_and_length, tos;
    uint16_t size, identifier, fragment;
    uint8_t ttl, protocol;
    uint16_t checksum;
    uint8_t source[4], destination[4];
};

struct ipv6_header {
    uint32_t version_and_flow;
    uint16_t payload_size;
    uint8_t protocol, ttl;
    struct ip_address source, destination;
};

#define IPV6_MORE_FRAGMENTS 1
#define IPV6_OFFSET_MASK 0xfff8

struct ipv6_fragment_header {
    uint8_t protocol, reserved;
    uint16_t fragment;
    uint32_t identifier;
};

struct icmp_header {
    uint8_t type, code;
    uint16_t checksum;
    union {
        uint32_t word;
        uint16_t identifier; /* of an echo */
    };
};

#define NDP_SOLICITATION 135
#define NDP_ADVERTISEMENT 136

struct udp_header {
    uint16_t source, destination, size, checksum;
};

#define SEGMENT_FIN 0x01
#define SEGMENT_SYN 0x02
#define SEGMENT_RST 0x04
#define SEGMENT_PSH 0x08
#define SEGMENT_ACK 0x10

struct tcp_header {
    uint16_t source, destination;
    uint32_t sequence, acknowledgement;
    uint8_t length, flags; /* the length in words is in the upper four bits */
    uint16_t window, checksum, urgent;
};

static inline size_t ip_header_size(const struct ip_address *address)
{
    return ip_address_is_v4(address) ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header);
}
