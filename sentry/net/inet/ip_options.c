/* The options of SOL_IP and SOL_IPV6. */
#include "base/net/endpoint.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"

static int get_mtu(struct socket *socket, struct buffer *out)
{
    const struct inet_socket *inet = inet_from(socket);
    const struct net_interface *interface = interface_by_index(interfaces_index_for(&inet->remote.address));
    if (!inet->connected || !interface)
        return -ENOTCONN;
    uint32_t maximum = ip_address_is_v4(&inet->remote.address) ? UINT16_MAX : INT_MAX;
    return option_put_number(out, (int)MIN(interface->mtu, maximum));
}

/* IP_OPTIONS is always empty. Daemons read it in order to refuse source-routed connections. */
static int get_ip_options(struct socket *socket, struct buffer *out)
{
    return 0;
}

static int set_ip_options(struct caller *caller, struct socket *socket, struct reader value)
{
    return value.size ? -EINVAL : 0;
}

static int set_ttl(struct caller *caller, struct socket *socket, struct reader value)
{
    int ttl;
    if (value.size < sizeof(ttl))
        ttl = reader_u8(&value);
    else
        reader_copy(&value, &ttl, sizeof(ttl));
    if (!ttl || ttl < -1 || ttl > UINT8_MAX)
        return -EINVAL;
    inet_from(socket)->settings.ip[0].ttl = ttl < 0 ? INET_DEFAULT_TTL : ttl;
    return 0;
}

static int set_v6_only(struct caller *caller, struct socket *socket, struct reader value)
{
    struct inet_socket *inet = inet_from(socket);
    int only;
    if (option_take_number(value, &only) || inet->port)
        return -EINVAL;
    inet->settings.v6_only = !!only;
    return 0;
}

static int set_multicast_interface(struct caller *caller, struct socket *socket, struct reader value)
{
    struct ip_mreqn request = {0};
    bool whole = value.size >= sizeof(struct ip_mreq);
    if (!reader_copy(&value, whole ? (void *)&request : &request.imr_address,
                     whole ? MIN(value.size, sizeof(request)) : sizeof(request.imr_address)))
        return -EINVAL;
    struct ip_address address = ip_address_from_v4(&request.imr_address);
    if (!request.imr_ifindex && request.imr_address.s_addr) {
        if (!interfaces_is_local(&address))
            return -EADDRNOTAVAIL;
        request.imr_ifindex = (int)interfaces_index_for(&address);
    }
    inet_from(socket)->settings.ip[0].multicast_interface = request.imr_ifindex;
    return 0;
}

/* The membership requests of both IP versions start with the group's address. */
/*
 * Returns the interface of a membership request. `rest` is what follows the group in an ip_mreq, ip_mreqn or
 * ipv6_mreq, and names the interface by index or else by address.
 */
static uint32_t take_member_interface(int family, struct reader rest)
{
    struct in_addr address = {0};
    uint32_t index;
    if (family == AF_INET)
        reader_copy(&rest, &address, sizeof(address));
    reader_copy(&rest, &index, sizeof(index));
    struct ip_address local = ip_address_from_v4(&address);
    return index ?: interfaces_index_for(&local);
}

static int change_membership(struct socket *socket, int family, struct reader value, bool join)
{
    if (socket->type != SOCK_DGRAM)
        return -EPROTO;
    if (value.size < (family == AF_INET ? sizeof(struct ip_mreq) : sizeof(struct ipv6_mreq)))
        return -EINVAL;
    struct ip_address group = ip_address_from(family, value.data);
    reader_take(&value, family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr));
    if (!ip_address_is_multicast(&group))
        return -EINVAL;
    if (!join)
        return udp_socket_leave(udp_from(socket), &group);
    return udp_socket_join(udp_from(socket),
                           (struct udp_membership){group, take_member_interface(family, value)});
}

static int join_v4(struct caller *caller, struct socket *socket, struct reader value)
{
    return change_membership(socket, AF_INET, value, true);
}

static int leave_v4(struct caller *caller, struct socket *socket, struct reader value)
{
    return change_membership(socket, AF_INET, value, false);
}

static int join_v6(struct caller *caller, struct socket *socket, struct reader value)
{
    return change_membership(socket, AF_INET6, value, true);
}

static int leave_v6(struct caller *caller, struct socket *socket, struct reader value)
{
    return change_membership(socket, AF_INET6, value, false);
}

#define V4(name, field) OPTION_FLAG(SOL_IP, name, struct inet_socket, settings.field)
#define V6(name, field) OPTION_FLAG(SOL_IPV6, name, struct inet_socket, settings.field)
#define BYTE_OR(otherwise) .minimum = -1, .maximum = UINT8_MAX, .when_unset = (otherwise)

const struct socket_option ip_options[] = {
    {V4(IP_TTL, ip[0].ttl), .set = set_ttl},
    {V4(IP_TOS, ip[0].tos), BYTE_OR(UINT8_MAX)},
    {V4(IP_MTU_DISCOVER, ip[0].path_discovery), .maximum = IP_PMTUDISC_OMIT},
    {V4(IP_MULTICAST_TTL, ip[0].multicast_ttl), BYTE_OR(1)},
    {V4(IP_MULTICAST_LOOP, ip[0].multicast_loop)},
    {V4(IP_PKTINFO, ip[0].reports.packet_info)},
    {V4(IP_RECVTTL, ip[0].reports.ttl)},
    {V4(IP_RECVTOS, ip[0].reports.tos)},
    {V4(IP_RECVERR, ip[0].reports.errors)},
    {V4(IP_RETOPTS, report_ip_options)},
    {V4(IP_FREEBIND, free_bind)},
    {V4(IP_BIND_ADDRESS_NO_PORT, bind_without_port)},
    {SOL_IP, IP_MTU, .get = get_mtu},
    {SOL_IP, IP_OPTIONS, .get = get_ip_options, .set = set_ip_options},
    {SOL_IP, IP_MULTICAST_IF, .set = set_multicast_interface},
    {SOL_IP, IP_ADD_MEMBERSHIP, .set = join_v4},
    {SOL_IP, IP_DROP_MEMBERSHIP, .set = leave_v4},
    {0},
};

const struct socket_option ipv6_options[] = {
    {V6(IPV6_V6ONLY, v6_only), .set = set_v6_only},
    {V6(IPV6_UNICAST_HOPS, ip[1].ttl), BYTE_OR(INET_DEFAULT_TTL)},
    {V6(IPV6_TCLASS, ip[1].tos), BYTE_OR(0)},
    {V6(IPV6_MTU_DISCOVER, ip[1].path_discovery), .maximum = IPV6_PMTUDISC_OMIT},
    {V6(IPV6_MULTICAST_HOPS, ip[1].multicast_ttl), BYTE_OR(1)},
    {V6(IPV6_MULTICAST_LOOP, ip[1].multicast_loop)},
    {V6(IPV6_MULTICAST_IF, ip[1].multicast_interface), .maximum = INT_MAX},
    {V6(IPV6_RECVPKTINFO, ip[1].reports.packet_info)},
    {V6(IPV6_RECVHOPLIMIT, ip[1].reports.ttl)},
    {V6(IPV6_RECVTCLASS, ip[1].reports.tos)},
    {V6(IPV6_RECVERR, ip[1].reports.errors)},
    {V6(IPV6_DONTFRAG, dont_fragment)},
    {V6(IPV6_FREEBIND, free_bind)},
    {SOL_IPV6, IPV6_MTU, .get = get_mtu},
    {SOL_IPV6, IPV6_JOIN_GROUP, .set = join_v6},
    {SOL_IPV6, IPV6_LEAVE_GROUP, .set = leave_v6},
    {0},
};
