/*
 * Multicast memberships and their options, like Linux's net/ipv4/igmp.c without the protocol. A socket joins
 * a group on an interface. The interface takes the group's datagrams while any socket is a member there.
 */
#include "base/net/endpoint.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/relay.h"

/* The sockets that have a membership. */
static struct list members = LIST_INIT(members);

/* Interface 0 matches any. Returns `group_count` if there is none. */
static size_t find_membership(const struct udp_socket *udp, const struct udp_membership *wanted)
{
    size_t i = 0;
    while (i < udp->group_count && (!ip_address_equal(&udp->groups[i].group, &wanted->group) ||
                                    (wanted->interface && udp->groups[i].interface != wanted->interface)))
        i++;
    return i;
}

bool multicast_is_member(const struct udp_socket *udp, const struct udp_membership *membership)
{
    return find_membership(udp, membership) < udp->group_count;
}

bool multicast_is_joined(const struct udp_membership *membership)
{
    static const struct ip_address all_nodes = {{0xff, 2, [15] = 1}};
    if (ip_address_equal(&membership->group, &IP_ADDRESS_V4(224, 0, 0, 1)) ||
        ip_address_equal(&membership->group, &all_nodes))
        return true;
    list_for_each (udp, &members, struct udp_socket, member_link)
        if (multicast_is_member(udp, membership))
            return true;
    return false;
}

void multicast_forget(struct udp_socket *udp)
{
    if (udp->group_count)
        list_remove(&udp->member_link);
}

static int join(struct udp_socket *udp, struct udp_membership membership)
{
    if (!ip_address_is_multicast(&membership.group))
        return -EINVAL;
    if (!membership.interface)
        membership.interface = interfaces_index_for(&membership.group);
    if (!interface_by_index(membership.interface))
        return -ENODEV;
    if (multicast_is_member(udp, &membership))
        return -EADDRINUSE;
    if (udp->group_count == UDP_MAX_GROUPS)
        return -ENOBUFS;
    if (!udp->group_count)
        list_append(&members, &udp->member_link);
    udp->groups[udp->group_count++] = membership;
    relay_datagram_set_membership(udp->inet.mirror, &membership, true);
    return 0;
}

static int leave(struct udp_socket *udp, struct udp_membership membership)
{
    size_t position = find_membership(udp, &membership);
    if (position == udp->group_count)
        return -EADDRNOTAVAIL;
    relay_datagram_set_membership(udp->inet.mirror, &udp->groups[position], false);
    udp->groups[position] = udp->groups[--udp->group_count];
    if (!udp->group_count)
        list_remove(&udp->member_link);
    return 0;
}

/* From an ip_mreq or ip_mreqn. An address that no interface has gives an index that none has. */
static int decode_v4(struct reader value, struct udp_membership *out)
{
    struct ip_mreqn request = {0};
    if (!reader_copy(&value, &request,
                     value.size < sizeof(request) ? sizeof(struct ip_mreq) : sizeof(request)))
        return -EINVAL;
    struct ip_address local = ip_address_from_v4(&request.imr_address);
    *out = (struct udp_membership){ip_address_from_v4(&request.imr_multiaddr), (uint32_t)request.imr_ifindex};
    if (!out->interface && !ip_address_is_any(&local))
        out->interface = interfaces_is_local(&local) ? interfaces_index_for(&local) : UINT32_MAX;
    return 0;
}

static int decode_v6(struct reader value, struct udp_membership *out)
{
    struct ipv6_mreq request;
    if (!reader_copy(&value, &request, sizeof(request)))
        return -EINVAL;
    *out = (struct udp_membership){ip_address_from(AF_INET6, &request.ipv6mr_multiaddr),
                                   request.ipv6mr_interface};
    return 0;
}

static int decode_group_request(struct reader value, struct udp_membership *out)
{
    struct group_req request;
    struct socket_address group = {.bytes = ""};
    if (!reader_copy(&value, &request, sizeof(request)))
        return -EINVAL;
    memcpy(group.bytes, &request.gr_group, sizeof(group.v6));
    if (group.family != AF_INET && group.family != AF_INET6)
        return -EINVAL;
    *out = (struct udp_membership){endpoint_decode(group.family, &group).address, request.gr_interface};
    return 0;
}

/* Defines the `set` of an option that decodes a membership and then joins or leaves. */
#define MEMBERSHIP_OPTION(name, decode, change) \
    static int name(struct caller *caller, struct socket *socket, struct reader value) \
    { \
        struct udp_membership membership; \
        int err = socket->type == SOCK_DGRAM ? decode(value, &membership) : -EPROTO; \
        return err ? err : change(udp_from(socket), membership); \
    }
MEMBERSHIP_OPTION(join_v4, decode_v4, join)
MEMBERSHIP_OPTION(leave_v4, decode_v4, leave)
MEMBERSHIP_OPTION(join_v6, decode_v6, join)
MEMBERSHIP_OPTION(leave_v6, decode_v6, leave)
MEMBERSHIP_OPTION(join_group, decode_group_request, join)
MEMBERSHIP_OPTION(leave_group, decode_group_request, leave)

static int choose_interface(struct socket *socket, struct ip_settings *ip, int index)
{
    if (index && socket->settings.device && index != socket->settings.device)
        return -EINVAL;
    ip->multicast_interface = index;
    return 0;
}

static int get_v4_interface(struct socket *socket, struct buffer *out)
{
    buffer_append(out, &inet_from(socket)->settings.multicast_source, sizeof(struct in_addr));
    return 0;
}

static int set_v4_interface(struct caller *caller, struct socket *socket, struct reader value)
{
    struct inet_settings *settings = &inet_from(socket)->settings;
    struct ip_mreqn request = {0};
    if (socket->type == SOCK_STREAM || value.size < sizeof(struct in_addr))
        return -EINVAL;
    if (value.size < sizeof(struct ip_mreq))
        reader_copy(&value, &request.imr_address, sizeof(request.imr_address));
    else
        reader_copy(&value, &request,
                    value.size < sizeof(request) ? sizeof(struct ip_mreq) : sizeof(request));
    struct ip_address address = ip_address_from_v4(&request.imr_address);
    if (!request.imr_ifindex && request.imr_address.s_addr) {
        if (!interfaces_is_local(&address))
            return -EADDRNOTAVAIL;
        request.imr_ifindex = (int)interfaces_index_for(&address);
    }
    if (request.imr_ifindex && !interface_by_index((uint32_t)request.imr_ifindex))
        return -EADDRNOTAVAIL;
    int err = choose_interface(socket, &settings->ip[0], request.imr_ifindex);
    if (!err)
        settings->multicast_source = request.imr_address;
    return err;
}

static int set_v6_interface(struct caller *caller, struct socket *socket, struct reader value)
{
    int index;
    if (socket->type == SOCK_STREAM)
        return -ENOPROTOOPT;
    if (option_take_number(value, &index))
        return -EINVAL;
    if (index && !interface_by_index((uint32_t)index))
        return -ENODEV;
    return choose_interface(socket, &inet_from(socket)->settings.ip[1], index);
}

#define V4(name, field) OPTION_FLAG(SOL_IP, name, struct inet_socket, settings.ip[0].field)
#define V6(name, field) OPTION_FLAG(SOL_IPV6, name, struct inet_socket, settings.ip[1].field)
#define HOPS .minimum = -1, .maximum = UINT8_MAX, .when_unset = 1

const struct socket_option multicast_v4_options[] = {
    {V4(IP_MULTICAST_TTL, multicast_ttl), HOPS},
    {V4(IP_MULTICAST_LOOP, multicast_loop)},
    {V4(IP_MULTICAST_ALL, multicast_all), .maximum = 1},
    {SOL_IP, IP_MULTICAST_IF, .get = get_v4_interface, .set = set_v4_interface},
    {SOL_IP, IP_ADD_MEMBERSHIP, .set = join_v4},
    {SOL_IP, IP_DROP_MEMBERSHIP, .set = leave_v4},
    {SOL_IP, MCAST_JOIN_GROUP, .set = join_group},
    {SOL_IP, MCAST_LEAVE_GROUP, .set = leave_group},
    {0},
};

const struct socket_option multicast_v6_options[] = {
    {V6(IPV6_MULTICAST_HOPS, multicast_ttl), HOPS},
    {V6(IPV6_MULTICAST_LOOP, multicast_loop), .maximum = 1},
    {V6(IPV6_MULTICAST_ALL, multicast_all)},
    {V6(IPV6_MULTICAST_IF, multicast_interface), .set = set_v6_interface},
    {SOL_IPV6, IPV6_JOIN_GROUP, .set = join_v6},
    {SOL_IPV6, IPV6_LEAVE_GROUP, .set = leave_v6},
    {SOL_IPV6, MCAST_JOIN_GROUP, .set = join_group},
    {SOL_IPV6, MCAST_LEAVE_GROUP, .set = leave_group},
    {0},
};
