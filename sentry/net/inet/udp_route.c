/* The transport, interface and source address of an outgoing datagram. */
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"

/*
 * The interface by which a broadcast or multicast leaves, or 0 if the routes decide. As on Linux, an IPv4
 * source address chooses its own interface.
 */
static uint32_t group_interface(const struct inet_socket *inet, const struct tcpip_datagram *datagram)
{
    const struct ip_address *source = &datagram->local.address, *destination = &datagram->remote.address;
    int chosen = inet->socket.settings.device;
    if (!chosen && ip_address_is_multicast(destination))
        chosen = inet_ip_settings(inet, destination)->multicast_interface;
    if (ip_address_is_loopback(destination))
        return LOOPBACK_INDEX;
    if (datagram->interface || chosen)
        return datagram->interface ?: (uint32_t)chosen;
    return ip_address_is_v4(source) && interfaces_is_local(source) ? interfaces_index_for(source) : 0;
}

static const struct transport *route_group(const struct inet_socket *inet, struct tcpip_datagram *datagram)
{
    const struct ip_address *destination = &datagram->remote.address;
    struct ip_address chosen = ip_address_from_v4(&inet->settings.multicast_source);
    datagram->interface = group_interface(inet, datagram);
    if (ip_address_is_any(&datagram->local.address) && ip_address_is_v4(destination) &&
        ip_address_is_multicast(destination) && interfaces_is_local(&chosen))
        datagram->local.address = chosen;
    return datagram->interface == LOOPBACK_INDEX ? &loopback_transport : link_route(&datagram->remote, false);
}

static const struct transport *route_unicast(const struct inet_socket *inet, const struct ip_endpoint *remote)
{
    if (!inet_may_reach(inet, &remote->address))
        return NULL;
    /* A connected receiver matches its peer by source address, so use the one that the loopback will choose.
     */
    struct ip_endpoint source = inet->local;
    if (ip_address_is_any(&source.address))
        loopback_transport.select_source(inet->actor, &remote->address, &source.address);
    return link_route(remote,
                      inet->socket.protocol != IPPROTO_UDP || ports_find(IPPROTO_UDP, remote, &source));
}

int udp_find_transport(const struct inet_socket *inet, struct tcpip_datagram *datagram,
                       const struct transport **out)
{
    const struct ip_address *destination = &datagram->remote.address;
    bool broadcast = interfaces_is_broadcast(destination);
    if (broadcast || ip_address_is_multicast(destination)) {
        *out = route_group(inet, datagram);
    } else {
        datagram->interface = 0;
        *out = route_unicast(inet, &datagram->remote);
    }
    if (*out)
        return broadcast && !inet->socket.settings.broadcast ? -EACCES : 0;
    inet_counters.ip[!ip_address_is_v4(destination)].no_routes++;
    return -ENETUNREACH;
}

struct ip_address udp_own_source(const struct inet_socket *inet, const struct ip_address *destination)
{
    const struct ip_address *own = &inet->local.address;
    bool usable = ip_address_is_v4(own) == ip_address_is_v4(destination) && interfaces_is_local(own);
    return usable ? *own : ip_address_any(ip_address_family(destination));
}
