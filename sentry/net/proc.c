/* /proc/net and /sys/class/net. */
#include <inttypes.h>
#include <linux/rtnetlink.h>
#include <net/route.h>

#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/packet.h"
#include "sentry/net/net.h"
#include "sentry/net/proc_counters.h"
#include "sentry/net/proc_sockets.h"

static const char *name_of(uint32_t index)
{
    const struct net_interface *interface = interface_by_index(index);
    return interface ? interface->name : "*";
}

static void show_devices(struct buffer *out)
{
    buffer_printf(out, "Inter-|   Receive                                                |  Transmit\n"
                       " face |bytes    packets errs drop fifo frame compressed multicast|"
                       "bytes    packets errs drop fifo colls carrier compressed\n");
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->interface_count; i++) {
        struct interface_traffic traffic = interface_traffic(&layout->interfaces[i]);
        buffer_printf(out,
                      "%6s: %7" PRIu64 " %7" PRIu64 "    0    0    0     0          0         0 %8" PRIu64
                      " %7" PRIu64 "    0    0    0     0       0          0\n",
                      layout->interfaces[i].name, traffic.received.bytes, traffic.received.packets,
                      traffic.sent.bytes, traffic.sent.packets);
    }
}

static unsigned route_flags(const struct ip_route *route)
{
    return RTF_UP | (ip_address_is_any(&route->gateway) ? 0 : RTF_GATEWAY);
}

static void show_routes(struct buffer *out)
{
    buffer_printf(out,
                  "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n");
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->route_count; i++) {
        const struct ip_route *route = &layout->routes[i].route;
        if (ip_address_is_v4(&route->destination.address))
            buffer_printf(out, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t0\t0\t0\n",
                          name_of(layout->routes[i].interface), ip_address_v4(&route->destination.address),
                          ip_address_v4(&route->gateway),
                          route_flags(route) | (route->destination.length == 32 ? RTF_HOST : 0),
                          route->metric, prefix_mask(&route->destination));
    }
}

static void put_v6(struct buffer *out, const struct ip_address *address)
{
    for (size_t i = 0; i < sizeof(address->bytes); i++)
        buffer_printf(out, "%02x", address->bytes[i]);
}

static void show_v6_routes(struct buffer *out)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->route_count; i++) {
        const struct ip_route *route = &layout->routes[i].route;
        if (ip_address_is_v4(&route->destination.address))
            continue;
        put_v6(out, &route->destination.address);
        buffer_printf(out, " %02x %032d 00 ", route->destination.length, 0);
        put_v6(out, &route->gateway);
        buffer_printf(out, " %08x 00000001 00000000 %08x %8s\n", route->metric, route_flags(route),
                      name_of(layout->routes[i].interface));
    }
}

static void show_v6_addresses(struct buffer *out)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->address_count; i++) {
        const struct net_address *address = &layout->addresses[i];
        if (ip_address_is_v4(&address->prefix.address))
            continue;
        put_v6(out, &address->prefix.address);
        int scope = address->scope == RT_SCOPE_HOST ? 0x10 : address->scope == RT_SCOPE_LINK ? 0x20 : 0;
        buffer_printf(out, " %02x %02x %02x %02x %8s\n", address->interface, address->prefix.length, scope,
                      IFA_F_PERMANENT, name_of(address->interface));
    }
}

static void show_packet_sockets(struct buffer *out)
{
    buffer_printf(out, "sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n");
}

/* What the packet link has sent, received and dropped. It is empty under the other links. */
static void show_link_counters(struct buffer *out)
{
    const struct tcpip_counters *counters = packet_counters();
    if (!counters)
        return;
#define X(name) buffer_printf(out, #name " %" PRIu64 "\n", counters->name);
    TCPIP_COUNTERS(X)
#undef X
}

const struct net_proc_file net_proc_files[] = {
    {"csbx_packet", .show = show_link_counters},
    {"dev", .show = show_devices},
    {"icmp", NULL, AF_INET, IPPROTO_ICMP},
    {"icmp6", NULL, AF_INET6, IPPROTO_ICMPV6},
    {"if_inet6", .show = show_v6_addresses},
    {"ipv6_route", .show = show_v6_routes},
    {"netlink", .show = proc_show_netlink},
    {"netstat", .show = proc_show_netstat},
    {"packet", .show = show_packet_sockets},
    {"raw", NULL, AF_INET, IPPROTO_RAW},
    {"raw6", NULL, AF_INET6, IPPROTO_RAW},
    {"route", .show = show_routes},
    {"snmp", .show = proc_show_snmp},
    {"snmp6", .show = proc_show_snmp6},
    {"sockstat", .show = proc_show_sockstat},
    {"sockstat6", .show = proc_show_sockstat6},
    {"tcp", NULL, AF_INET, IPPROTO_TCP},
    {"tcp6", NULL, AF_INET6, IPPROTO_TCP},
    {"udp", NULL, AF_INET, IPPROTO_UDP},
    {"udp6", NULL, AF_INET6, IPPROTO_UDP},
    {"unix", .show = proc_show_unix},
    {0},
};

void net_proc_file_show(const struct net_proc_file *file, struct buffer *out)
{
    if (file->show)
        file->show(out);
    else
        proc_show_inet(out, file->family, file->protocol);
}

#define MAC_BYTES(mac) (mac)[0], (mac)[1], (mac)[2], (mac)[3], (mac)[4], (mac)[5]

#define INTERFACE_FILES(X) \
    X(address, "", "%02x:%02x:%02x:%02x:%02x:%02x", MAC_BYTES(interface->mac)) \
    X(addr_len, "", "%zu", sizeof(interface->mac)) \
    X(carrier, "", "%d", !!(interface->flags & IFF_RUNNING)) \
    X(flags, "", "%#x", (uint16_t)(interface->flags & ~IFF_RUNNING)) \
    X(ifindex, "", "%u", interface->index) \
    X(mtu, "", "%u", interface->mtu) \
    X(operstate, "", "%s", \
      interface->flags &IFF_LOOPBACK  ? "unknown" \
      : interface->flags &IFF_RUNNING ? "up" \
                                      : "down") \
    X(type, "", "%u", interface->type) \
    X(rx_bytes, "statistics/", "%" PRIu64, interface_traffic(interface).received.bytes) \
    X(rx_packets, "statistics/", "%" PRIu64, interface_traffic(interface).received.packets) \
    X(tx_bytes, "statistics/", "%" PRIu64, interface_traffic(interface).sent.bytes) \
    X(tx_packets, "statistics/", "%" PRIu64, interface_traffic(interface).sent.packets)

#define X(name, directory, format, ...) \
    static void show_##name(const struct net_interface *interface, struct buffer *out) \
    { \
        buffer_printf(out, format "\n", __VA_ARGS__); \
    }
INTERFACE_FILES(X)
#undef X

#define X(name, directory, ...) {directory #name, show_##name},
static const struct {
    const char *name;
    void (*show)(const struct net_interface *interface, struct buffer *out);
} interface_files[] = {INTERFACE_FILES(X)};
#undef X

const char *net_interface_name(size_t position)
{
    const struct net_layout *layout = interfaces_layout();
    return position < layout->interface_count ? layout->interfaces[position].name : NULL;
}

const char *net_interface_file_name(size_t file)
{
    return file < ARRAY_SIZE(interface_files) ? interface_files[file].name : NULL;
}

void net_interface_file_show(size_t position, size_t file, struct buffer *out)
{
    interface_files[file].show(&interfaces_layout()->interfaces[position], out);
}
