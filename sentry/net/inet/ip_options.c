/* The options of SOL_IP and SOL_IPV6, but for those of multicast. */
#include <netinet/ip.h>

#include "sentry/net/inet/udp_socket.h"

static int get_mtu(struct socket *socket, struct buffer *out)
{
    const struct inet_socket *inet = inet_from(socket);
    return inet->connected ? option_put_number(out, (int)inet_mtu_toward(&inet->remote.address)) : -ENOTCONN;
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

/* The two ECN bits of a TCP socket are the protocol's own. */
static int store_tos(struct socket *socket, size_t version, int tos)
{
    inet_from(socket)->settings.ip[version].tos =
        tos & (socket->type == SOCK_STREAM ? IPTOS_DSCP_MASK : UINT8_MAX);
    return 0;
}

static int set_tos(struct caller *caller, struct socket *socket, struct reader value)
{
    return store_tos(socket, 0, reader_u8(&value));
}

static int set_traffic_class(struct caller *caller, struct socket *socket, struct reader value)
{
    int class;
    if (option_take_number(value, &class) || class < -1 || class > UINT8_MAX)
        return -EINVAL;
    return store_tos(socket, 1, MAX(class, 0));
}

/* Turning the reports off empties the error queue. */
static int store_error_reports(struct socket *socket, size_t version, bool on)
{
    inet_from(socket)->settings.ip[version].reports.errors = on;
    if (!on && socket->type == SOCK_DGRAM)
        datagram_queue_clear(&udp_from(socket)->errors);
    return 0;
}

static int set_v4_error_reports(struct caller *caller, struct socket *socket, struct reader value)
{
    int on;
    return store_error_reports(socket, 0, option_take_number(value, &on) ? reader_u8(&value) : on);
}

static int set_v6_error_reports(struct caller *caller, struct socket *socket, struct reader value)
{
    int on, err = option_take_number(value, &on);
    return err ? err : store_error_reports(socket, 1, on);
}

#define V4(name, field) OPTION_FLAG(SOL_IP, name, struct inet_socket, settings.field)
#define V6(name, field) OPTION_FLAG(SOL_IPV6, name, struct inet_socket, settings.field)

const struct socket_option ip_options[] = {
    {V4(IP_TTL, ip[0].ttl), .set = set_ttl},
    {V4(IP_TOS, ip[0].tos), .set = set_tos},
    {V4(IP_MTU_DISCOVER, ip[0].path_discovery), .maximum = IP_PMTUDISC_OMIT},
    {V4(IP_PKTINFO, ip[0].reports.packet_info)},
    {V4(IP_RECVTTL, ip[0].reports.ttl)},
    {V4(IP_RECVTOS, ip[0].reports.tos)},
    {V4(IP_RECVERR, ip[0].reports.errors), .set = set_v4_error_reports},
    {V4(IP_RECVORIGDSTADDR, ip[0].reports.destination)},
    {V4(IP_RETOPTS, report_ip_options)},
    {V4(IP_FREEBIND, free_bind)},
    {V4(IP_BIND_ADDRESS_NO_PORT, bind_without_port)},
    {SOL_IP, IP_MTU, .get = get_mtu},
    {SOL_IP, IP_OPTIONS, .get = get_ip_options, .set = set_ip_options},
    {0},
};

const struct socket_option ipv6_options[] = {
    {V6(IPV6_V6ONLY, v6_only), .set = set_v6_only},
    {V6(IPV6_UNICAST_HOPS, ip[1].ttl), .minimum = -1, .maximum = UINT8_MAX, .when_unset = INET_DEFAULT_TTL},
    {V6(IPV6_TCLASS, ip[1].tos), .set = set_traffic_class},
    {V6(IPV6_MTU_DISCOVER, ip[1].path_discovery), .maximum = IPV6_PMTUDISC_OMIT},
    {V6(IPV6_RECVPKTINFO, ip[1].reports.packet_info)},
    {V6(IPV6_RECVHOPLIMIT, ip[1].reports.ttl)},
    {V6(IPV6_RECVTCLASS, ip[1].reports.tos)},
    {V6(IPV6_RECVERR, ip[1].reports.errors), .set = set_v6_error_reports},
    {V6(IPV6_RECVORIGDSTADDR, ip[1].reports.destination)},
    {V6(IPV6_DONTFRAG, dont_fragment)},
    {V6(IPV6_FREEBIND, free_bind)},
    {SOL_IPV6, IPV6_MTU, .get = get_mtu},
    {0},
};
