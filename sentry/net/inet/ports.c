/*
 * The port table, like Linux's bind hash. Each port lists its receivers (listeners and datagram sockets)
 * before its other users.
 */
#include "base/map.h"
#include "base/memory.h"
#include "protocol/tunables.h"
#include "sentry/net/inet/inet.h"
#include "sentry/net/link/interfaces.h"

struct port {
    struct map_node node;
    struct list users;
};

static struct map ports;

static uint64_t key_of(int protocol, uint16_t number)
{
    return hash_number((uint64_t)(protocol == IPPROTO_ICMPV6 ? IPPROTO_ICMP : protocol) << 16 | number);
}

static struct port *find_port(int protocol, uint16_t number)
{
    return map_first(&ports, key_of(protocol, number), struct port, node);
}

static bool is_receiver(const struct inet_socket *inet)
{
    return inet->socket.type == SOCK_DGRAM || inet->socket.listening;
}

void ports_reorder(struct inet_socket *inet)
{
    if (!inet->port)
        return;
    list_remove(&inet->port_link);
    (is_receiver(inet) ? list_prepend : list_append)(&inet->port->users, &inet->port_link);
}

int ports_join(struct inet_socket *inet)
{
    struct port *port = find_port(inet->socket.protocol, inet->local.port);
    if (!port) {
        port = memory_alloc(sizeof(*port));
        if (!port)
            return -ENOMEM;
        list_init(&port->users);
        map_insert(&ports, &port->node, key_of(inet->socket.protocol, inet->local.port));
    }
    inet->port = port;
    list_init(&inet->port_link);
    ports_reorder(inet);
    return 0;
}

void ports_leave(struct inet_socket *inet)
{
    struct port *port = inet->port;
    if (!port)
        return;
    inet->port = NULL;
    list_remove(&inet->port_link);
    if (list_empty(&port->users)) {
        map_remove(&ports, &port->node);
        memory_free(port);
    }
}

uint16_t ports_pick(int protocol)
{
    /* The hash is keyed, so peers cannot guess the port. */
    static uint64_t picks;
    const uint64_t count = tunables.local_ports[1] - tunables.local_ports[0] + 1;
    uint64_t start = hash_bytes(++picks, "port", 4) % count;
    for (uint64_t i = 0; i < count; i++) {
        uint16_t number = (uint16_t)(tunables.local_ports[0] + (start + i) % count);
        if (!find_port(protocol, number))
            return number;
    }
    return 0;
}

static bool covers(const struct inet_socket *inet, const struct ip_address *address)
{
    const struct ip_address *own = &inet->local.address;
    if (!ip_address_is_any(own))
        return ip_address_equal(own, address);
    return ip_address_is_v4(address) ? !inet->settings.v6_only : !ip_address_is_v4(own);
}

static bool may_share(const struct socket *newcomer, const struct socket *user)
{
    if (newcomer->settings.device && user->settings.device &&
        newcomer->settings.device != user->settings.device)
        return true;
    if (newcomer->settings.reuse_address && user->settings.reuse_address && !user->listening)
        return true;
    return newcomer->settings.reuse_port && user->settings.reuse_port &&
           (newcomer->owner == user->owner || !user->file);
}

bool ports_conflict(const struct inet_socket *inet)
{
    list_for_each (user, &inet->port->users, struct inet_socket, port_link)
        if (user != inet && (covers(user, &inet->local.address) || covers(inet, &user->local.address)) &&
            !may_share(&inet->socket, &user->socket))
            return true;
    return false;
}

bool ports_has_same_endpoints(const struct inet_socket *inet)
{
    list_for_each (user, &inet->port->users, struct inet_socket, port_link)
        if (user != inet && user->socket.file && ip_endpoint_equal(&user->local, &inet->local) &&
            ip_endpoint_equal(&user->remote, &inet->remote))
            return true;
    return false;
}

struct inet_socket *ports_next(int protocol, const struct ip_endpoint *local,
                               const struct ip_endpoint *remote, struct inet_socket *previous)
{
    struct port *port = previous ? previous->port : find_port(protocol, local->port);
    if (!port)
        return NULL;
    for (struct list *link = previous ? previous->port_link.next : port->users.next; link != &port->users;
         link = link->next) {
        struct inet_socket *user = container_of(link, struct inet_socket, port_link);
        if (!is_receiver(user))
            break;
        if (covers(user, &local->address) && inet_takes_from(user, remote))
            return user;
    }
    return NULL;
}

static uint64_t rank(const struct inet_socket *inet, const struct ip_endpoint *remote)
{
    uint64_t exactness = 8U * inet->connected + 4U * !ip_address_is_any(&inet->local.address) +
                         2U * !!inet->socket.settings.device + (inet->socket.family == AF_INET);
    uint32_t lot =
        inet->socket.settings.reuse_port ? (uint32_t)hash_bytes((uintptr_t)inet, remote, sizeof(*remote)) : 0;
    return exactness << 32 | lot;
}

struct inet_socket *ports_find(int protocol, const struct ip_endpoint *local,
                               const struct ip_endpoint *remote)
{
    struct inet_socket *best = NULL;
    for (struct inet_socket *each = NULL; (each = ports_next(protocol, local, remote, each));) {
        uint32_t device = (uint32_t)each->socket.settings.device;
        if ((!device || device == interfaces_index_for(&local->address)) &&
            (!best || rank(each, remote) > rank(best, remote)))
            best = each;
    }
    return best;
}
