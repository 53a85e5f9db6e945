/* The addresses of inet sockets: decoding and encoding them, binding, and choosing a port. */
#include "sentry/net/inet/inet.h"

#include "base/net/endpoint.h"
#include "protocol/tunables.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/link/relay.h"

/* RFC 2133's sockaddr_in6, without the scope, is still accepted. */
#define MIN_V6_ADDRESS_BYTES offsetof(struct sockaddr_in6, sin6_scope_id)
/* How often to pick another port when one that is free in the sandbox is in use in the host's namespace. */
#define PUBLISH_TRIES 64

struct inet_counters inet_counters;

int inet_create(int family, int type, int protocol, struct socket **out)
{
    int echo = family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    if (protocol < 0 || protocol >= IPPROTO_MAX)
        return -EINVAL;
    if (type == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP))
        return tcp_socket_create(family, out);
    if (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP || protocol == echo))
        return udp_socket_create(family, protocol ? protocol : IPPROTO_UDP, out);
    if (type == SOCK_RAW)
        return protocol ? -EPERM : -EPROTONOSUPPORT;
    return type == SOCK_STREAM || type == SOCK_DGRAM ? -EPROTONOSUPPORT : -ESOCKTNOSUPPORT;
}

void *inet_allocate(size_t size, const struct socket_ops *ops, int family, int type, int protocol)
{
    struct inet_socket *inet = socket_allocate(size, ops, family, type, protocol);
    if (!inet)
        return NULL;
    inet->local.address = inet->remote.address = ip_address_any(family);
    inet->settings.v6_only = family == AF_INET6 && tunables.v6_only;
    for (size_t i = 0; i < ARRAY_SIZE(inet->settings.ip); i++) {
        inet->settings.ip[i].ttl = INET_DEFAULT_TTL;
        inet->settings.ip[i].path_discovery = IP_PMTUDISC_WANT;
        inet->settings.ip[i].multicast_ttl = inet->settings.ip[i].multicast_loop = 1;
        inet->settings.ip[i].multicast_all = 1;
    }
    return inet;
}

void inet_free(struct inet_socket *inet)
{
    mirror_close(inet);
    ports_leave(inet);
    socket_free(&inet->socket);
}

static int decode(int family, const struct socket_address *address, struct ip_endpoint *out, uint32_t *scope)
{
    if (address->size < (family == AF_INET ? sizeof(address->v4) : MIN_V6_ADDRESS_BYTES))
        return -EINVAL;
    *out = endpoint_decode(family, address);
    bool old_wildcard = family == AF_INET && address->family == AF_UNSPEC && ip_address_is_any(&out->address);
    if (address->family != family && !old_wildcard)
        return -EAFNOSUPPORT;
    if (family == AF_INET6 && address->v6.sin6_scope_id)
        *scope = address->v6.sin6_scope_id;
    return ip_address_is_link_local(&out->address) && !*scope ? -EINVAL : 0;
}

int inet_decode_destination(struct inet_socket *inet, const struct socket_address *address,
                            struct ip_endpoint *out)
{
    const struct socket *socket = &inet->socket;
    const struct ip_address *own = &inet->local.address;
    if (!inet->scope)
        inet->scope = (uint32_t)socket->settings.device;
    int family = socket->protocol == IPPROTO_UDP && address->family == AF_INET ? AF_INET : socket->family;
    int err = decode(family, address, out, &inet->scope);
    if (err)
        return err;

    bool v4 = ip_address_is_v4(&out->address);
    if (v4 && !ip_address_is_v4(own) && (inet->settings.v6_only || inet->address_chosen))
        return -ENETUNREACH;
    if (!v4 && ip_address_is_v4(own))
        return -EAFNOSUPPORT;
    if (ip_address_is_any(&out->address) && v4)
        out->address = ip_address_is_v4(own) && interfaces_is_local(own) ? *own : IP_ADDRESS_V4(127, 0, 0, 1);
    else if (ip_address_is_any(&out->address))
        out->address = (struct ip_address){{[15] = 1}};
    bool leaves = !interfaces_is_local(&out->address) && !interfaces_is_group(&out->address);
    return leaves && ip_address_is_loopback(own) && v4 == ip_address_is_v4(own) ? -EINVAL : 0;
}

static bool is_on_link(const struct ip_address *destination)
{
    const struct net_layout *layout = interfaces_layout();
    for (size_t i = 0; i < layout->route_count; i++) {
        const struct ip_route *route = &layout->routes[i].route;
        if (ip_address_is_any(&route->gateway) && tcpip_prefix_contains(&route->destination, destination))
            return true;
    }
    return false;
}

bool inet_may_reach(const struct inet_socket *inet, const struct ip_address *destination)
{
    uint32_t device = (uint32_t)inet->socket.settings.device;
    /* Linux's IPv6 ignores SO_DONTROUTE. */
    bool direct_only = inet->socket.settings.dont_route && ip_address_is_v4(destination);
    if (!device && !direct_only)
        return true;
    if (interfaces_is_local(destination))
        return !device || device == interfaces_index_for(destination);
    return device ? device != LOOPBACK_INDEX : is_on_link(destination);
}

uint32_t inet_mtu_toward(const struct ip_address *destination)
{
    const struct net_interface *interface = interface_by_index(interfaces_index_for(destination));
    uint32_t mtu = interface ? interface->mtu : LOOPBACK_MTU;
    return ip_address_is_v4(destination) ? MIN(mtu, UINT16_MAX) : mtu;
}

struct socket_address inet_encode(const struct inet_socket *inet, const struct ip_endpoint *endpoint)
{
    uint32_t scope = inet->scope;
    if (!scope && ip_address_is_link_local(&endpoint->address))
        scope = interfaces_index_for(&endpoint->address);
    return endpoint_encode(inet->socket.family, endpoint, scope);
}

int inet_name(struct socket *socket, bool of_peer, struct socket_address *out)
{
    const struct inet_socket *inet = inet_from(socket);
    if (of_peer && (!inet->connected || !inet->remote.port))
        return -ENOTCONN;
    *out = inet_encode(inet, of_peer ? &inet->remote : &inet->local);
    return 0;
}

int inet_ensure_port(struct inet_socket *inet)
{
    if (inet->port)
        return 0;
    inet->local.port = ports_pick(inet->socket.protocol);
    return inet->local.port ? ports_join(inet) : -EADDRINUSE;
}

static void give_up_port(struct inet_socket *inet)
{
    ports_leave(inet);
    inet->local.port = 0;
}

int inet_publish(struct inet_socket *inet)
{
    if (inet->port)
        return ports_conflict(inet) ? -EADDRINUSE : link_expose(inet);
    int err = -EADDRINUSE;
    for (int tries = 0; tries < PUBLISH_TRIES && err == -EADDRINUSE; tries++) {
        err = inet_ensure_port(inet);
        if (!err)
            err = link_expose(inet);
        if (err)
            give_up_port(inet);
    }
    return err;
}

static int check_binding(const struct caller *caller, const struct inet_socket *inet,
                         const struct ip_endpoint *endpoint)
{
    const struct ip_address *address = &endpoint->address;
    bool group = interfaces_is_group(address);
    if (!ip_address_is_any(address) && !interfaces_is_local(address) && !group && !inet->settings.free_bind)
        return -EADDRNOTAVAIL;
    bool has_ports = inet->socket.protocol == IPPROTO_TCP || inet->socket.protocol == IPPROTO_UDP;
    if (has_ports && endpoint->port && endpoint->port < link_first_unprivileged_port() &&
        !creds_capable(&caller->creds, CAP_NET_BIND_SERVICE))
        return -EACCES;
    return inet->port || inet->connected || (inet->settings.v6_only && ip_address_is_v4(address)) ? -EINVAL
                                                                                                  : 0;
}

int inet_bind(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    struct inet_socket *inet = inet_from(socket);
    struct ip_endpoint endpoint;
    uint32_t scope = (uint32_t)socket->settings.device;
    int err = decode(socket->family, address, &endpoint, &scope);
    if (!err)
        err = check_binding(caller, inet, &endpoint);
    if (err)
        return err;

    inet->actor = caller_actor(caller);
    inet->local = endpoint;
    inet->scope = scope;
    if (endpoint.port)
        err = ports_join(inet);
    if (!err && (endpoint.port || !inet->settings.bind_without_port))
        err = inet_publish(inet);
    inet->address_chosen = !err && !ip_address_is_any(&endpoint.address);
    inet->port_chosen = !err && endpoint.port;
    if (err)
        inet_disconnect(inet);
    return err;
}

void inet_disconnect(struct inet_socket *inet)
{
    inet->connected = false;
    inet->remote = (struct ip_endpoint){ip_address_any(inet->socket.family), 0};
    if (!inet->address_chosen)
        inet->local.address = inet->remote.address;
    if (!inet->port_chosen) {
        mirror_close(inet);
        give_up_port(inet);
    }
}
