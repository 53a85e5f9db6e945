/* The addresses that stay closed unless a rule names them. */
#include "policy/egress.h"

#define V4(a, b, c, d, length) {{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (length)
#define V6(length, ...) {{__VA_ARGS__}}, length

#define METADATA "a cloud metadata address"
#define LOOPBACK "a loopback address"
#define PRIVATE "a private address"
#define LINK_LOCAL "a link-local address"
#define MULTICAST "a multicast address"
#define RESERVED "a reserved address"

/* The first that fits counts, so a range comes before any that holds it. */
static const struct {
    struct ip_address prefix;
    unsigned bits;
    const char *what;
} ranges[] = {
    {V4(169, 254, 169, 254, 32), METADATA},
    {V4(169, 254, 170, 2, 32), METADATA},   /* ECS */
    {V4(169, 254, 170, 23, 32), METADATA},  /* EKS */
    {V4(169, 254, 0, 23, 32), METADATA},    /* Tencent */
    {V4(100, 100, 100, 200, 32), METADATA}, /* Alibaba */
    {V4(168, 63, 129, 16, 32), METADATA},   /* Azure */
    {V4(192, 0, 0, 192, 32), METADATA},     /* Oracle */
    {V4(0, 0, 0, 0, 8), RESERVED},
    {V4(10, 0, 0, 0, 8), PRIVATE},
    {V4(100, 64, 0, 0, 10), PRIVATE},
    {V4(127, 0, 0, 0, 8), LOOPBACK},
    {V4(169, 254, 0, 0, 16), LINK_LOCAL},
    {V4(172, 16, 0, 0, 12), PRIVATE},
    {V4(192, 0, 0, 0, 24), RESERVED},
    {V4(192, 88, 99, 0, 24), RESERVED},
    {V4(192, 168, 0, 0, 16), PRIVATE},
    {V4(198, 18, 0, 0, 15), PRIVATE},
    {V4(224, 0, 0, 0, 4), MULTICAST},
    {V4(240, 0, 0, 0, 4), RESERVED},
    {V4(0, 0, 0, 0, 0), NULL},

    {V6(128, 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54), METADATA}, /* EC2 */
    {V6(128, 0xfd, 0x00, 0x0e, 0xc2, [15] = 0x23), METADATA},       /* EKS */
    {V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), METADATA}, /* GCE */
    {V6(128, [15] = 1), LOOPBACK},
    {V6(96, 0x00, 0x64, 0xff, 0x9b), NULL},     /* NAT64, which is judged by what it carries */
    {V6(8, 0x00), RESERVED},                    /* also IPv4-compatible and -translated, and local NAT64 */
    {V6(32, 0x20, 0x01, 0x00, 0x00), RESERVED}, /* Teredo */
    {V6(7, 0xfc), PRIVATE},
    {V6(10, 0xfe, 0x80), LINK_LOCAL},
    {V6(10, 0xfe, 0xc0), PRIVATE},
    {V6(8, 0xff), MULTICAST},
};

static struct egress_range find_range(const struct ip_address *address)
{
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        if (ip_address_starts_alike(&ranges[i].prefix, address, ranges[i].bits))
            return (struct egress_range){ranges[i].what, ranges[i].bits};
    return (struct egress_range){0};
}

/* Where a translator or a tunnel finds an IPv4 address: after `mark`, which stands at byte `at`. */
static const struct {
    size_t at, size;
    uint8_t mark[12];
} carriers[] = {
    {0, 12, {0x00, 0x64, 0xff, 0x9b}}, /* NAT64 */
    {0, 2, {0x20, 0x02}},              /* 6to4 */
    {8, 4, {0x00, 0x00, 0x5e, 0xfe}},  /* ISATAP */
    {8, 4, {0x02, 0x00, 0x5e, 0xfe}},
};

struct egress_range egress_closed_range(const struct ip_address *address)
{
    struct egress_range narrowest = find_range(address);
    for (size_t i = 0; i < ARRAY_SIZE(carriers); i++) {
        if (memcmp(address->bytes + carriers[i].at, carriers[i].mark, carriers[i].size) != 0)
            continue;
        size_t offset = carriers[i].at + carriers[i].size;
        struct ip_address carried = ip_address_from_v4(address->bytes + offset);
        struct egress_range range = find_range(&carried);
        range.bits -= 8 * (unsigned)(IP_V4_OFFSET - offset);
        if (range.what && (!narrowest.what || range.bits > narrowest.bits))
            narrowest = range;
    }
    return narrowest;
}

bool egress_is_metadata(const struct ip_address *address)
{
    return !strcmp(egress_closed_range(address).what ?: "", METADATA);
}

bool egress_is_placeholder(const struct ip_address *address)
{
    return ip_address_is_v4(address) && address->bytes[IP_V4_OFFSET] == EGRESS_PLACEHOLDER_NETWORK;
}
