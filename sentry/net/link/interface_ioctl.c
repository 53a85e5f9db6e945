/* The SIOCGIF requests, by which ifconfig and if_nametoindex() ask about interfaces. */
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <netinet/in.h>

#include "sentry/net/link/interfaces.h"

static void put_address(struct ifreq *request, uint32_t address)
{
    struct sockaddr_in in = {.sin_family = AF_INET, .sin_addr.s_addr = address};
    memcpy(&request->ifr_addr, &in, sizeof(in));
}

static int list_addresses(struct caller *caller, guest_address argument)
{
    struct {
        int size;
        guest_address entries;
    } list;
    int err = guest_read(caller->memory, argument, &list, sizeof(list)), used = 0;
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; !err && i < layout->address_count; i++) {
        const struct net_address *address = &layout->addresses[i];
        const struct net_interface *interface = interface_by_index(address->interface);
        struct ifreq entry;
        if (!interface || !ip_address_is_v4(&address->prefix.address))
            continue;
        if (list.entries && used + (int)sizeof(entry) > list.size)
            break;
        memset(&entry, 0, sizeof(entry));
        memcpy(entry.ifr_name, interface->name, sizeof(entry.ifr_name));
        put_address(&entry, ip_address_v4(&address->prefix.address));
        if (list.entries)
            err = guest_write(caller->memory, list.entries + (size_t)used, &entry, sizeof(entry));
        used += (int)sizeof(entry);
    }
    return err ? err : guest_write(caller->memory, argument, &used, sizeof(used));
}

static int answer_about_address(const struct net_interface *interface, unsigned request, struct ifreq *data)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->address_count; i++) {
        const struct ip_prefix *prefix = &layout->addresses[i].prefix;
        if (layout->addresses[i].interface != interface->index || !ip_address_is_v4(&prefix->address))
            continue;
        if (request == SIOCGIFBRDADDR)
            put_address(data, interface->flags & IFF_BROADCAST ? prefix_broadcast(prefix) : 0);
        else
            put_address(data,
                        request == SIOCGIFNETMASK ? prefix_mask(prefix) : ip_address_v4(&prefix->address));
        return 0;
    }
    return -EADDRNOTAVAIL;
}

/* `command` points to a structure that starts with its ETHTOOL_ number. */
static int answer_ethtool(struct caller *caller, const struct net_interface *interface, guest_address command)
{
    uint32_t number;
    int err = guest_read(caller->memory, command, &number, sizeof(number));
    if (err)
        return err;
    if (number == ETHTOOL_GLINK) {
        struct ethtool_value link = {number, !!(interface->flags & IFF_RUNNING)};
        return guest_write(caller->memory, command, &link, sizeof(link));
    }
    /* There is no SO_TIMESTAMPING and no hardware clock. */
    struct ethtool_ts_info stamps = {.cmd = number, .phc_index = -1};
    return number == ETHTOOL_GET_TS_INFO ? guest_write(caller->memory, command, &stamps, sizeof(stamps))
                                         : -EOPNOTSUPP;
}

static int answer(const struct net_interface *interface, unsigned request, struct ifreq *data)
{
    switch (request) {
    case SIOCGIFNAME:
        memcpy(data->ifr_name, interface->name, sizeof(data->ifr_name));
        return 0;
    case SIOCGIFINDEX:
        data->ifr_ifindex = (int)interface->index;
        return 0;
    case SIOCGIFFLAGS:
        data->ifr_flags = (short)interface->flags;
        return 0;
    case SIOCGIFMTU:
        data->ifr_mtu = (int)interface->mtu;
        return 0;
    case SIOCGIFHWADDR:
        data->ifr_hwaddr = (struct sockaddr){.sa_family = interface->type};
        memcpy(data->ifr_hwaddr.sa_data, interface->mac, sizeof(interface->mac));
        return 0;
    case SIOCGIFMETRIC:
    case SIOCGIFTXQLEN:
    case SIOCGIFMAP:
        memset(&data->ifr_ifru, 0, sizeof(data->ifr_ifru));
        return 0;
    default:
        return answer_about_address(interface, request, data);
    }
}

static bool is_among(unsigned request, const unsigned *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (requests[i] == request)
            return true;
    return false;
}

long interface_ioctl(struct caller *caller, unsigned request, guest_address argument)
{
    static const unsigned questions[] = {
        SIOCGIFNAME,    SIOCGIFINDEX,   SIOCGIFFLAGS,   SIOCGIFMTU,  SIOCGIFHWADDR,
        SIOCGIFMETRIC,  SIOCGIFTXQLEN,  SIOCGIFMAP,     SIOCETHTOOL, SIOCGIFADDR,
        SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK,
    };
    static const unsigned changes[] = {
        SIOCSIFNAME,    SIOCSIFFLAGS,   SIOCSIFMTU,     SIOCSIFHWADDR, SIOCSIFTXQLEN, SIOCSIFADDR,
        SIOCSIFDSTADDR, SIOCSIFBRDADDR, SIOCSIFNETMASK, SIOCADDRT,     SIOCDELRT,
    };
    if (request == SIOCGIFCONF)
        return list_addresses(caller, argument);
    bool is_change = is_among(request, changes, ARRAY_SIZE(changes));
    if (!is_change && !is_among(request, questions, ARRAY_SIZE(questions)))
        return -ENOTTY;

    struct ifreq data;
    int err = guest_read(caller->memory, argument, &data, sizeof(data));
    if (err || is_change)
        return err ? err : -EPERM;
    data.ifr_name[sizeof(data.ifr_name) - 1] = '\0';
    const struct net_interface *interface = request == SIOCGIFNAME
                                                ? interface_by_index((uint32_t)data.ifr_ifindex)
                                                : interface_by_name(data.ifr_name);
    if (interface && request == SIOCETHTOOL)
        return answer_ethtool(caller, interface, (guest_address)data.ifr_data);
    err = interface ? answer(interface, request, &data) : -ENODEV;
    return err ? err : guest_write(caller->memory, argument, &data, sizeof(data));
}
