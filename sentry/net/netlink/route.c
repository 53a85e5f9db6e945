/* NETLINK_ROUTE's answers about links, addresses, routes and rules. */
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "base/net/endpoint.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/netlink/netlink.h"

/* From <linux/if.h>, which cannot be included with <net/if.h>. */
#define FLAG_LOWER_UP 0x10000
enum {
    STATE_UNKNOWN = 0,
    STATE_DOWN = 2,
    STATE_UP = 6
};

static void put_address(struct buffer *out, uint16_t type, const struct ip_address *address)
{
    struct iovec span = ip_address_span(address);
    netlink_put(out, type, span.iov_base, span.iov_len);
}

static void put_statistics(struct buffer *out, const struct net_interface *interface)
{
    struct interface_traffic traffic = interface_traffic(interface);
    struct rtnl_link_stats64 wide = {
        .rx_packets = traffic.received.packets,
        .tx_packets = traffic.sent.packets,
        .rx_bytes = traffic.received.bytes,
        .tx_bytes = traffic.sent.bytes,
    };
    struct rtnl_link_stats narrow = {
        .rx_packets = (uint32_t)wide.rx_packets,
        .tx_packets = (uint32_t)wide.tx_packets,
        .rx_bytes = (uint32_t)wide.rx_bytes,
        .tx_bytes = (uint32_t)wide.tx_bytes,
    };
    netlink_put(out, IFLA_STATS64, &wide, sizeof(wide));
    netlink_put(out, IFLA_STATS, &narrow, sizeof(narrow));
}

static void describe_link(const struct netlink_request *request, const struct net_interface *interface)
{
    struct buffer *out = request->replies;
    bool loopback = interface->flags & IFF_LOOPBACK, running = interface->flags & IFF_RUNNING;
    struct ifinfomsg info = {
        .ifi_type = interface->type,
        .ifi_index = (int)interface->index,
        .ifi_flags = interface->flags | (running ? FLAG_LOWER_UP : 0),
    };
    uint8_t state = loopback ? STATE_UNKNOWN : running ? STATE_UP : STATE_DOWN, broadcast[MAC_ADDRESS_BYTES];
    memset(broadcast, loopback ? 0 : 0xff, sizeof(broadcast));

    size_t start = netlink_reply(request, RTM_NEWLINK, &info, sizeof(info));
    netlink_put_text(out, IFLA_IFNAME, interface->name);
    netlink_put_u32(out, IFLA_TXQLEN, 0);
    netlink_put(out, IFLA_OPERSTATE, &state, sizeof(state));
    netlink_put(out, IFLA_LINKMODE, &(uint8_t){0}, sizeof(uint8_t));
    netlink_put(out, IFLA_CARRIER, &(uint8_t){running}, sizeof(uint8_t));
    netlink_put_u32(out, IFLA_MTU, interface->mtu);
    netlink_put_u32(out, IFLA_GROUP, 0);
    netlink_put_text(out, IFLA_QDISC, "noqueue");
    netlink_put(out, IFLA_ADDRESS, interface->mac, sizeof(interface->mac));
    netlink_put(out, IFLA_BROADCAST, broadcast, sizeof(broadcast));
    put_statistics(out, interface);
    netlink_end(out, start);
}

static int get_link(struct netlink_request *request)
{
    struct ifinfomsg info;
    char name[IF_NAMESIZE];
    if (!reader_copy(&request->body, &info, sizeof(info)))
        return -EINVAL;
    netlink_find_text(request->body, IFLA_IFNAME, name, sizeof(name));
    if (info.ifi_index <= 0 && !*name)
        return -EINVAL;
    const struct net_interface *interface =
        info.ifi_index > 0 ? interface_by_index((uint32_t)info.ifi_index) : interface_by_name(name);
    if (!interface)
        return -ENODEV;
    describe_link(request, interface);
    return 0;
}

static int dump_links(const struct netlink_request *request)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->interface_count; i++)
        describe_link(request, &layout->interfaces[i]);
    return 0;
}

static void describe_address(const struct netlink_request *request, const struct net_address *address)
{
    struct buffer *out = request->replies;
    const struct ip_address *own = &address->prefix.address;
    const struct net_interface *interface = interface_by_index(address->interface);
    struct ifaddrmsg info = {(uint8_t)ip_address_family(own), address->prefix.length, IFA_F_PERMANENT,
                             address->scope, address->interface};
    struct ifa_cacheinfo lifetime = {.ifa_prefered = UINT32_MAX, .ifa_valid = UINT32_MAX};

    size_t start = netlink_reply(request, RTM_NEWADDR, &info, sizeof(info));
    put_address(out, IFA_ADDRESS, own);
    if (interface && ip_address_is_v4(own)) {
        put_address(out, IFA_LOCAL, own);
        if (interface->flags & IFF_BROADCAST && address->prefix.length < 31)
            netlink_put_u32(out, IFA_BROADCAST, prefix_broadcast(&address->prefix));
        netlink_put_text(out, IFA_LABEL, interface->name);
    }
    netlink_put(out, IFA_CACHEINFO, &lifetime, sizeof(lifetime));
    netlink_end(out, start);
}

static void dump_addresses(const struct netlink_request *request, int family)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->address_count; i++)
        if (family == ip_address_family(&layout->addresses[i].prefix.address))
            describe_address(request, &layout->addresses[i]);
}

static void describe_route(const struct netlink_request *request, const struct net_route *entry, uint8_t type)
{
    struct buffer *out = request->replies;
    const struct ip_route *route = &entry->route;
    uint8_t table = request->dump && type != RTN_UNICAST ? RT_TABLE_LOCAL : RT_TABLE_MAIN;
    struct rtmsg info = {
        .rtm_family = (uint8_t)ip_address_family(&route->destination.address),
        .rtm_dst_len = route->destination.length,
        .rtm_table = table,
        .rtm_protocol = entry->protocol,
        .rtm_scope = entry->scope,
        .rtm_type = type,
        .rtm_flags = request->dump ? 0 : RTM_F_CLONED,
    };
    size_t start = netlink_reply(request, RTM_NEWROUTE, &info, sizeof(info));
    netlink_put_u32(out, RTA_TABLE, table);
    if (route->destination.length)
        put_address(out, RTA_DST, &route->destination.address);
    if (route->metric)
        netlink_put_u32(out, RTA_PRIORITY, route->metric);
    if (!ip_address_is_any(&entry->source))
        put_address(out, RTA_PREFSRC, &entry->source);
    if (!ip_address_is_any(&route->gateway))
        put_address(out, RTA_GATEWAY, &route->gateway);
    netlink_put_u32(out, RTA_OIF, entry->interface);
    netlink_end(out, start);
}

/* The entries that Linux adds to the local table for an address. */
static void describe_local_routes(const struct netlink_request *request, const struct net_address *address)
{
    const struct ip_address *own = &address->prefix.address;
    struct net_route entry = {address->interface, .route.destination = {*own, 128},
                              .protocol = RTPROT_KERNEL};
    if (!ip_address_is_v4(own)) {
        describe_route(request, &entry, RTN_LOCAL);
        return;
    }
    entry.source = *own;
    entry.scope = RT_SCOPE_HOST;
    uint32_t network = ip_address_v4(own) & prefix_mask(&address->prefix);
    uint32_t broadcast = prefix_broadcast(&address->prefix);
    if (ip_address_is_loopback(own)) {
        entry.route.destination = (struct ip_prefix){ip_address_from_v4(&network), address->prefix.length};
        describe_route(request, &entry, RTN_LOCAL);
    }
    entry.route.destination = (struct ip_prefix){*own, 32};
    describe_route(request, &entry, RTN_LOCAL);
    entry.route.destination.address = ip_address_from_v4(&broadcast);
    entry.scope = RT_SCOPE_LINK;
    if (address->prefix.length < 31)
        describe_route(request, &entry, RTN_BROADCAST);
}

static void dump_routes(const struct netlink_request *request, int family)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->route_count; i++)
        if (family == ip_address_family(&layout->routes[i].route.destination.address))
            describe_route(request, &layout->routes[i], RTN_UNICAST);
    for (size_t i = 0; i < layout->address_count; i++)
        if (family == ip_address_family(&layout->addresses[i].prefix.address))
            describe_local_routes(request, &layout->addresses[i]);
}

static void describe_rule(const struct netlink_request *request, int family, uint32_t priority, uint8_t table)
{
    struct fib_rule_hdr rule = {.family = (uint8_t)family, .table = table, .action = FR_ACT_TO_TBL};
    size_t start = netlink_reply(request, RTM_NEWRULE, &rule, sizeof(rule));
    netlink_put_u32(request->replies, FRA_TABLE, table);
    netlink_put(request->replies, FRA_PROTOCOL, &(uint8_t){RTPROT_KERNEL}, sizeof(uint8_t));
    if (priority)
        netlink_put_u32(request->replies, FRA_PRIORITY, priority);
    netlink_end(request->replies, start);
}

/* The sentry routes as Linux's default rules do. */
static void dump_rules(const struct netlink_request *request, int family)
{
    describe_rule(request, family, 0, RT_TABLE_LOCAL);
    describe_rule(request, family, INT16_MAX - 1, RT_TABLE_MAIN);
    if (family == AF_INET)
        describe_rule(request, family, INT16_MAX, RT_TABLE_DEFAULT);
}

static int get_route(struct netlink_request *request)
{
    struct rtmsg info;
    reader_copy(&request->body, &info, sizeof(info));
    struct reader value = netlink_find(request->body, RTA_DST);
    const void *bytes = reader_take(&value, info.rtm_family == AF_INET ? 4 : sizeof(struct ip_address));
    if (!bytes)
        return -EINVAL;
    struct ip_endpoint destination = {ip_address_from(info.rtm_family, bytes), 0};
    const struct transport *transport = link_route(&destination, true);
    const struct net_route *found = interfaces_find_route(&destination.address);
    bool local = transport == &loopback_transport;
    if (!transport || (!local && !found))
        return -ENETUNREACH;

    struct net_route route = {.interface = local ? LOOPBACK_INDEX : found->interface};
    route.route.destination.address = destination.address;
    route.route.destination.length = (uint8_t)(8 * ip_address_span(&destination.address).iov_len);
    if (!local)
        route.route.gateway = found->route.gateway;
    int err = transport->select_source(request->actor, &destination.address, &route.source);
    if (!err)
        describe_route(request, &route, local ? RTN_LOCAL : RTN_UNICAST);
    return err;
}

/* Answers for the family that was asked for, or else for IPv4 and then IPv6. */
static int dump_families(struct netlink_request *request,
                         void (*dump)(const struct netlink_request *request, int family))
{
    if (!request->dump)
        return -EOPNOTSUPP;
    int family = reader_u8(&request->body);
    if (family != AF_INET6)
        dump(request, AF_INET);
    if (family != AF_INET)
        dump(request, AF_INET6);
    return 0;
}

int netlink_route_answer(struct netlink_request *request)
{
    uint16_t type = request->header.nlmsg_type;
    if (type > RTM_MAX)
        return -EOPNOTSUPP;
    /* Types come in fours: new, delete, get and set. */
    if (type % 4 != RTM_GETLINK % 4)
        return -EPERM;
    switch (type) {
    case RTM_GETLINK:
        return request->dump ? dump_links(request) : get_link(request);
    case RTM_GETADDR:
        return dump_families(request, dump_addresses);
    case RTM_GETROUTE:
        return request->dump ? dump_families(request, dump_routes) : get_route(request);
    case RTM_GETRULE:
        return dump_families(request, dump_rules);
    default: /* A dump of any other kind, such as of neighbours, is empty. */
        return request->dump ? 0 : -EOPNOTSUPP;
    }
}
