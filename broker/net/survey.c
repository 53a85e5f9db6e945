#include "broker/net/survey.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

#include "base/fd.h"
#include "base/net/endpoint.h"
#include "broker/net/netlink.h"

/* "Any" if there is no such attribute. */
static struct ip_address find_address(struct reader attributes, uint16_t type, int family)
{
    struct ip_address any = ip_address_any(family);
    struct reader value = netlink_find(attributes, type);
    return value.size == ip_address_span(&any).iov_len ? ip_address_from(family, value.data) : any;
}

static bool is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

static void note_interface(struct reader body, void *context)
{
    struct network_survey *survey = context;
    struct net_layout *layout = &survey->layout;
    struct ifinfomsg info;
    char kind[16];
    reader_copy(&body, &info, sizeof(info));
    netlink_find_text(netlink_find(body, IFLA_LINKINFO), IFLA_INFO_KIND, kind, sizeof(kind));
    if ((info.ifi_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP) {
        survey->outward_count++;
        if (!strcmp(kind, "veth"))
            survey->veth = (uint32_t)info.ifi_index;
    }
    if (layout->interface_count == ARRAY_SIZE(layout->interfaces))
        return;
    struct net_interface *interface = &layout->interfaces[layout->interface_count++];
    interface->index = (uint32_t)info.ifi_index;
    interface->flags = info.ifi_flags;
    interface->type = info.ifi_type;
    interface->mtu = netlink_find_u32(body, IFLA_MTU);
    struct reader mac = netlink_find(body, IFLA_ADDRESS);
    reader_copy(&mac, interface->mac, sizeof(interface->mac));
    netlink_find_text(body, IFLA_IFNAME, interface->name, sizeof(interface->name));
}

static void note_address(struct reader body, void *context)
{
    struct net_layout *layout = context;
    struct ifaddrmsg info;
    reader_copy(&body, &info, sizeof(info));
    if (!is_ip(info.ifa_family) || info.ifa_flags & IFA_F_DADFAILED ||
        layout->address_count == ARRAY_SIZE(layout->addresses))
        return;
    /* Where there is an IFA_LOCAL, IFA_ADDRESS may be the far end's. */
    uint16_t own = netlink_find(body, IFA_LOCAL).failed ? IFA_ADDRESS : IFA_LOCAL;
    struct net_address *address = &layout->addresses[layout->address_count++];
    address->interface = info.ifa_index;
    address->prefix = (struct ip_prefix){find_address(body, own, info.ifa_family), info.ifa_prefixlen};
    address->scope = info.ifa_scope;
}

/* A route with several next hops is known by its first. Returns that hop's attributes. */
static struct reader first_hop(struct reader attributes, uint32_t *interface)
{
    struct reader hops = netlink_find(attributes, RTA_MULTIPATH);
    struct rtnexthop hop;
    if (!reader_copy(&hops, &hop, sizeof(hop))) {
        *interface = netlink_find_u32(attributes, RTA_OIF);
        return attributes;
    }
    *interface = (uint32_t)hop.rtnh_ifindex;
    return reader_split(&hops, hop.rtnh_len - sizeof(hop));
}

static void note_route(struct reader body, void *context)
{
    struct network_survey *survey = context;
    struct net_layout *layout = &survey->layout;
    struct rtmsg info;
    reader_copy(&body, &info, sizeof(info));
    int family = info.rtm_family;
    if (!is_ip(family) || info.rtm_table != RT_TABLE_MAIN)
        return;
    bool fits = info.rtm_type == RTN_UNICAST && layout->route_count < ARRAY_SIZE(layout->routes);
    survey->has_other_routes |=
        !fits || !netlink_find(body, RTA_ENCAP).failed || !netlink_find(body, RTA_VIA).failed;
    if (!fits)
        return;
    struct net_route *entry = &layout->routes[layout->route_count++];
    entry->route.destination = (struct ip_prefix){find_address(body, RTA_DST, family), info.rtm_dst_len};
    entry->route.gateway = find_address(first_hop(body, &entry->interface), RTA_GATEWAY, family);
    entry->route.metric = netlink_find_u32(body, RTA_PRIORITY);
    entry->source = find_address(body, RTA_PREFSRC, family);
    entry->protocol = info.rtm_protocol;
    entry->scope = info.rtm_scope;
}

int network_survey(struct network_survey *out)
{
    struct ifinfomsg everything = {0};
    struct iovec question = {&everything, sizeof(everything)};
    memset(out, 0, sizeof(*out));
    int err = host_netlink_dump(NETLINK_ROUTE, RTM_GETLINK, question, note_interface, out);
    if (!err)
        err = host_netlink_dump(NETLINK_ROUTE, RTM_GETADDR, question, note_address, &out->layout);
    return err ? err : host_netlink_dump(NETLINK_ROUTE, RTM_GETROUTE, question, note_route, out);
}

static void note_route_type(struct reader body, void *context)
{
    struct rtmsg info;
    reader_copy(&body, &info, sizeof(info));
    *(bool *)context = info.rtm_type != RTN_UNICAST;
}

bool network_is_own_address(const struct ip_address *address)
{
    AUTO_BUFFER struct buffer request = BUFFER_INIT(KIB);
    struct nlmsghdr header = {.nlmsg_type = RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK};
    struct iovec span = ip_address_span(address);
    struct rtmsg question = {.rtm_family = (uint8_t)ip_address_family(address),
                             .rtm_dst_len = (uint8_t)(8 * span.iov_len)};
    size_t start = netlink_begin(&request, header, &question, sizeof(question));
    netlink_put(&request, RTA_DST, span.iov_base, span.iov_len);
    netlink_end(&request, start);
    bool own = true;
    AUTO_CLOSE int socket = host_netlink_open(NETLINK_ROUTE);
    int err = socket < 0 ? socket : host_netlink_exchange(socket, &request, note_route_type, &own);
    return own && err != -ENETUNREACH && err != -EHOSTUNREACH;
}

static void note_socket(struct reader body, void *context)
{
    struct inet_diag_msg socket;
    reader_copy(&body, &socket, sizeof(socket));
    struct ip_address local = ip_address_from(socket.idiag_family, socket.id.idiag_src);
    /* A socket without an inode is closed, and only lingers in the kernel. */
    if (socket.idiag_inode && !ip_address_is_loopback(&local))
        *(bool *)context = true;
}

bool network_has_other_users(void)
{
    static const struct inet_diag_req_v2 questions[] = {
        {AF_INET, IPPROTO_TCP, .idiag_states = UINT32_MAX},
        {AF_INET, IPPROTO_UDP, .idiag_states = UINT32_MAX},
        {AF_INET6, IPPROTO_TCP, .idiag_states = UINT32_MAX},
        {AF_INET6, IPPROTO_UDP, .idiag_states = UINT32_MAX},
    };
    bool found = false;
    /* On a kernel without sock_diag, no other user is found. */
    for (size_t i = 0; i < ARRAY_SIZE(questions) && !found; i++)
        host_netlink_dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY,
                          (struct iovec){(void *)&questions[i], sizeof(*questions)}, note_socket, &found);
    return found;
}
