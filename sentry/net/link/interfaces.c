/* The table of interfaces, addresses and routes, and lookups in it. */
#include "sentry/net/link/interfaces.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>

#include "sentry/net/link/link.h"

#define LOOPBACK_ADDRESSES 2

struct traffic loopback_traffic;
struct interface_traffic link_traffic;

static struct net_layout layout;

static void start_with_loopback(void)
{
    layout.interface_count = 1;
    layout.interfaces[0] = (struct net_interface){
        .index = LOOPBACK_INDEX,
        .flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING,
        .mtu = LOOPBACK_MTU,
        .type = ARPHRD_LOOPBACK,
        .name = "lo",
    };
    layout.address_count = LOOPBACK_ADDRESSES;
    layout.addresses[0] =
        (struct net_address){LOOPBACK_INDEX, {IP_ADDRESS_V4(127, 0, 0, 1), 8}, RT_SCOPE_HOST};
    layout.addresses[1] = (struct net_address){LOOPBACK_INDEX, {{{[15] = 1}}, 128}, RT_SCOPE_HOST};
}

void interfaces_set(const struct net_layout *outside)
{
    start_with_loopback();
    for (size_t i = 0; i < outside->interface_count; i++)
        if (outside->interfaces[i].index != LOOPBACK_INDEX &&
            layout.interface_count < ARRAY_SIZE(layout.interfaces))
            layout.interfaces[layout.interface_count++] = outside->interfaces[i];
    for (size_t i = 0; i < outside->address_count; i++)
        if (!ip_address_is_loopback(&outside->addresses[i].prefix.address) &&
            layout.address_count < ARRAY_SIZE(layout.addresses))
            layout.addresses[layout.address_count++] = outside->addresses[i];
    layout.route_count = outside->route_count;
    memcpy(layout.routes, outside->routes, sizeof(layout.routes));
}

const struct net_layout *interfaces_layout(void)
{
    if (!layout.interface_count)
        start_with_loopback();
    link_discover();
    return &layout;
}

const struct net_interface *interface_by_index(uint32_t index)
{
    for (size_t i = 0, count = interfaces_layout()->interface_count; i < count; i++)
        if (layout.interfaces[i].index == index)
            return &layout.interfaces[i];
    return NULL;
}

const struct net_interface *interface_by_name(const char *name)
{
    for (size_t i = 0, count = interfaces_layout()->interface_count; i < count; i++)
        if (!strcmp(layout.interfaces[i].name, name))
            return &layout.interfaces[i];
    return NULL;
}

static const struct net_address *find_address(const struct ip_address *address)
{
    for (size_t i = 0, count = interfaces_layout()->address_count; i < count; i++)
        if (ip_address_equal(&layout.addresses[i].prefix.address, address))
            return &layout.addresses[i];
    return NULL;
}

const struct net_route *interfaces_find_route(const struct ip_address *destination)
{
    const struct net_route *best = NULL;
    for (size_t i = 0, count = interfaces_layout()->route_count; i < count; i++) {
        const struct net_route *route = &layout.routes[i];
        if (tcpip_prefix_contains(&route->route.destination, destination) &&
            (!best || tcpip_route_is_better(&route->route, &best->route)))
            best = route;
    }
    return best;
}

/* The first interface other than the loopback. The link's traffic is counted on it. */
static const struct net_interface *interface_outward(void)
{
    for (size_t i = 0, count = interfaces_layout()->address_count; i < count; i++)
        if (layout.addresses[i].interface != LOOPBACK_INDEX)
            return interface_by_index(layout.addresses[i].interface);
    return NULL;
}

bool interfaces_is_local(const struct ip_address *address)
{
    return ip_address_is_loopback(address) || find_address(address);
}

uint32_t prefix_mask(const struct ip_prefix *prefix)
{
    return prefix->length ? htonl(UINT32_MAX << (32 - prefix->length)) : 0;
}

uint32_t prefix_broadcast(const struct ip_prefix *prefix)
{
    return ip_address_v4(&prefix->address) | ~prefix_mask(prefix);
}

bool interfaces_is_broadcast(const struct ip_address *address)
{
    if (!ip_address_is_v4(address))
        return false;
    for (size_t i = 0, count = interfaces_layout()->address_count; i < count; i++) {
        const struct ip_prefix *prefix = &layout.addresses[i].prefix;
        if (ip_address_is_v4(&prefix->address) && prefix->length < 31 &&
            prefix_broadcast(prefix) == ip_address_v4(address))
            return true;
    }
    return ip_address_v4(address) == INADDR_BROADCAST;
}

bool interfaces_is_group(const struct ip_address *address)
{
    return ip_address_is_multicast(address) || interfaces_is_broadcast(address);
}

uint32_t interfaces_index_for(const struct ip_address *address)
{
    if (ip_address_is_loopback(address))
        return LOOPBACK_INDEX;
    const struct net_address *own = find_address(address);
    if (own)
        return own->interface;
    const struct net_interface *outward = interface_outward();
    return outward ? outward->index : LOOPBACK_INDEX;
}

struct interface_traffic interface_traffic(const struct net_interface *interface)
{
    if (interface->index == LOOPBACK_INDEX)
        return (struct interface_traffic){loopback_traffic, loopback_traffic};
    return interface == interface_outward() ? link_traffic : (struct interface_traffic){0};
}
