/* Which addresses are ours, where a destination is reached, from which address, and with what MTU. */
#include <errno.h>

#include "sentry/net/tcpip/stack.h"

#define PATH_LIFETIME (600 * SECOND)

bool tcpip_prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
    bool v4 = ip_address_is_v4(address);
    if (v4 != ip_address_is_v4(&prefix->address))
        return false;
    size_t bits = prefix->length + (v4 ? IP_V4_OFFSET * 8U : 0);
    return ip_address_starts_alike(&prefix->address, address, bits);
}

bool tcpip_is_local(const struct tcpip *stack, const struct ip_address *address)
{
    for (size_t i = 0; i < stack->config.address_count; i++)
        if (ip_address_equal(&stack->config.addresses[i].address, address))
            return true;
    return false;
}

bool tcpip_is_broadcast(const struct tcpip *stack, const struct ip_address *address)
{
    if (!ip_address_is_v4(address))
        return false;
    uint32_t number = reader_be32(&READER_INIT(address->bytes + IP_V4_OFFSET, 4));
    for (size_t i = 0; i < stack->config.address_count; i++) {
        const struct ip_prefix *own = &stack->config.addresses[i];
        if (own->length < 31 && (uint32_t)(~number << own->length) == 0 &&
            tcpip_prefix_contains(own, address))
            return true;
    }
    return number == UINT32_MAX;
}

bool ip_is_group(const struct tcpip *stack, const struct ip_address *address)
{
    return ip_address_is_multicast(address) || tcpip_is_broadcast(stack, address);
}

bool ip_is_peer(const struct tcpip *stack, const struct ip_address *address)
{
    return !ip_address_is_any(address) && !ip_address_is_loopback(address) && !ip_is_group(stack, address) &&
           !tcpip_is_local(stack, address);
}

bool tcpip_route_is_better(const struct ip_route *route, const struct ip_route *than)
{
    if (route->destination.length != than->destination.length)
        return route->destination.length > than->destination.length;
    return route->metric < than->metric;
}

int ip_next_hop(const struct tcpip *stack, const struct ip_address *destination, struct ip_address *out)
{
    *out = *destination;
    if (ip_address_is_link_local(destination) || ip_is_group(stack, destination))
        return 0;
    const struct ip_route *best = NULL;
    for (size_t i = 0; i < stack->config.route_count; i++) {
        const struct ip_route *route = &stack->config.routes[i];
        if (tcpip_prefix_contains(&route->destination, destination) &&
            (!best || tcpip_route_is_better(route, best)))
            best = route;
    }
    if (!best)
        return -ENETUNREACH;
    if (!ip_address_is_any(&best->gateway))
        *out = best->gateway;
    return 0;
}

/*
 * Rates `own` as a source address; zero if it is unusable. The right scope counts most, then a shared subnet.
 */
static int source_score(const struct ip_prefix *own, const struct ip_address *destination,
                        const struct ip_address *next_hop)
{
    bool link_scope = ip_address_is_link_local(destination) ||
                      (destination->bytes[0] == 0xff && (destination->bytes[1] & 0xf) <= 2);
    bool link_local = ip_address_is_link_local(&own->address);
    if (ip_address_is_v4(&own->address) != ip_address_is_v4(destination) || (link_local && !link_scope))
        return 0;
    return 1 + 2 * (link_local == link_scope) + tcpip_prefix_contains(own, next_hop);
}

int ip_best_source(const struct tcpip *stack, const struct ip_address *destination,
                   const struct ip_address *next_hop, struct ip_address *out)
{
    int best = 0;
    for (size_t i = 0; i < stack->config.address_count; i++) {
        int score = source_score(&stack->config.addresses[i], destination, next_hop);
        if (score > best) {
            best = score;
            *out = stack->config.addresses[i].address;
        }
    }
    return best ? 0 : -EADDRNOTAVAIL;
}

int tcpip_select_source(const struct tcpip *stack, const struct ip_address *destination,
                        struct ip_address *out)
{
    struct ip_address next_hop;
    int err = ip_next_hop(stack, destination, &next_hop);
    return err ? err : ip_best_source(stack, destination, &next_hop, out);
}

int ip_complete_source(const struct tcpip *stack, const struct ip_address *destination,
                       struct ip_address *source)
{
    if (ip_address_is_any(source) || ip_is_group(stack, source))
        return tcpip_select_source(stack, destination, source);
    if (!tcpip_is_local(stack, source) || ip_address_is_v4(source) != ip_address_is_v4(destination))
        return -EINVAL;
    struct ip_address next_hop;
    return ip_next_hop(stack, destination, &next_hop);
}

/* The destination's index in the path MTU cache, or PATH_LIMIT if it has no entry. */
static size_t path_index(const struct tcpip *stack, const struct ip_address *destination)
{
    for (size_t i = 0; i < MIN(stack->paths_learnt, PATH_LIMIT); i++)
        if (ip_address_equal(&stack->paths[i].destination, destination))
            return i;
    return PATH_LIMIT;
}

uint32_t tcpip_path_mtu(const struct tcpip *stack, const struct ip_address *destination)
{
    size_t index = path_index(stack, destination);
    if (index < PATH_LIMIT && tcpip_now(stack) < stack->paths[index].expires_at)
        return stack->paths[index].mtu;
    return stack->config.mtu;
}

uint32_t ip_min_mtu(const struct ip_address *destination)
{
    return ip_address_is_v4(destination) ? 552 : 1280;
}

void ip_lower_path_mtu(struct tcpip *stack, const struct ip_address *destination, uint32_t mtu)
{
    mtu = MAX(mtu, ip_min_mtu(destination));
    if (mtu >= tcpip_path_mtu(stack, destination))
        return;
    size_t index = path_index(stack, destination);
    if (index == PATH_LIMIT)
        index = stack->paths_learnt++ % PATH_LIMIT;
    stack->paths[index] = (struct ip_path){*destination, mtu, tcpip_now(stack) + PATH_LIFETIME};
}
