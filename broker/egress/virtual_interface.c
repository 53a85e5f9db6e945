#include "broker/egress/virtual_interface.h"

#include <linux/rtnetlink.h>
#include <net/if_arp.h>

#include "base/net/endpoint.h"

#define INDEX (LOOPBACK_INDEX + 1)
#define MTU 1500
#define GATEWAY 1
#define GUEST 2

/* No real destination may lie here. The IPv4 range is set aside for a link within one machine (RFC 7335). */
static struct ip_prefix prefix_of(int family, uint8_t host)
{
    if (family == AF_INET)
        return (struct ip_prefix){IP_ADDRESS_V4(192, 0, 0, host), 29};
    return (struct ip_prefix){{{0xfd, 0x63, 0x73, 0x62, 0x78, [15] = host}}, 64};
}

void virtual_interface_layout(struct net_layout *out)
{
    out->interfaces[out->interface_count++] = (struct net_interface){
        .index = INDEX,
        .flags = IFF_UP | IFF_BROADCAST | IFF_RUNNING | IFF_MULTICAST,
        .mtu = MTU,
        .type = ARPHRD_ETHER,
        .mac = {0x02, 0, 0, 0, 0, GUEST},
        .name = "eth0",
    };
    static const int families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        struct ip_address any = ip_address_any(families[i]);
        struct ip_route subnet = {prefix_of(families[i], 0), any, 0};
        struct ip_route rest = {{any, 0}, prefix_of(families[i], GATEWAY).address, 0};
        out->addresses[out->address_count++] =
            (struct net_address){INDEX, prefix_of(families[i], GUEST), RT_SCOPE_UNIVERSE};
        out->routes[out->route_count++] =
            (struct net_route){INDEX, rest, any, RTPROT_BOOT, RT_SCOPE_UNIVERSE};
        out->routes[out->route_count++] =
            (struct net_route){INDEX, subnet, any, RTPROT_KERNEL, RT_SCOPE_LINK};
    }
}

struct ip_address virtual_interface_address(const struct ip_address *real)
{
    if (ip_address_is_any(real) || ip_address_is_loopback(real))
        return *real;
    return prefix_of(ip_address_family(real), GUEST).address;
}

struct ip_address virtual_interface_gateway(int family)
{
    return prefix_of(family, GATEWAY).address;
}
