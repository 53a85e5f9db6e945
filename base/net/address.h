/* Addresses of both IP versions in one type: IPv4 is held as IPv4-mapped IPv6 (::ffff:a.b.c.d). */
#pragma once

#include <string.h>

#include "base/macros.h"

#define MAC_ADDRESS_BYTES 6
#define INET_DEFAULT_TTL 64
/* The largest payloads. */
#define UDP_LARGEST_V4 65507
#define UDP_LARGEST_V6 65527

struct ip_address {
    uint8_t bytes[16]; /* network order */
};

/* It has no padding, so it can be hashed and compared as bytes. */
struct ip_endpoint {
    struct ip_address address;
    uint16_t port; /* host order */
};

#define IP_V4_OFFSET 12
#define IP_ADDRESS_V4(a, b, c, d) ((struct ip_address){{[10] = 0xff, 0xff, a, b, c, d}})

/* `bytes` are four, in network order. */
static inline struct ip_address ip_address_from_v4(const void *bytes)
{
    struct ip_address address = IP_ADDRESS_V4(0, 0, 0, 0);
    memcpy(address.bytes + IP_V4_OFFSET, bytes, 4);
    return address;
}

static inline bool ip_address_equal(const struct ip_address *a, const struct ip_address *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool ip_address_is_v4(const struct ip_address *address)
{
    return memcmp(address, &IP_ADDRESS_V4(0, 0, 0, 0), IP_V4_OFFSET) == 0;
}

/* Whether the first `bits` of the 128 are equal. */
static inline bool ip_address_starts_alike(const struct ip_address *a, const struct ip_address *b,
                                           size_t bits)
{
    size_t whole = bits / 8;
    return !memcmp(a, b, whole) && (!(bits % 8) || !((a->bytes[whole] ^ b->bytes[whole]) >> (8 - bits % 8)));
}

/* :: or 0.0.0.0. */
static inline bool ip_address_is_any(const struct ip_address *address)
{
    return ip_address_equal(address, &(struct ip_address){{0}}) ||
           ip_address_equal(address, &IP_ADDRESS_V4(0, 0, 0, 0));
}

static inline bool ip_address_is_loopback(const struct ip_address *address)
{
    return ip_address_is_v4(address) ? address->bytes[IP_V4_OFFSET] == 127
                                     : ip_address_equal(address, &(struct ip_address){{[15] = 1}});
}

static inline bool ip_address_is_multicast(const struct ip_address *address)
{
    return ip_address_is_v4(address) ? address->bytes[IP_V4_OFFSET] >> 4 == 0xe : address->bytes[0] == 0xff;
}

/* fe80::/10. */
static inline bool ip_address_is_link_local(const struct ip_address *address)
{
    return address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}

static inline bool ip_endpoint_equal(const struct ip_endpoint *a, const struct ip_endpoint *b)
{
    return a->port == b->port && ip_address_equal(&a->address, &b->address);
}

struct ip_prefix {
    struct ip_address address;
    uint8_t length; /* in the bits of its own version: at most 32 for IPv4 */
};

/* The longest prefix wins, then the lowest metric. An address implies no route: list the subnet's too. */
struct ip_route {
    struct ip_prefix destination; /* IPv4's default is 0.0.0.0/0 in its mapped form */
    struct ip_address gateway;    /* "any" when the destination is on the link */
    uint32_t metric;
};

static inline uint32_t ip_address_v4(const struct ip_address *address)
{
    uint32_t number;
    memcpy(&number, address->bytes + IP_V4_OFFSET, sizeof(number));
    return number;
}
