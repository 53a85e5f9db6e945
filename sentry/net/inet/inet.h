/*
 * The part that TCP, UDP and ping sockets of both IP versions share: their endpoints and the port table.
 * Linux's counterpart is `struct inet_sock`.
 *
 * Every address is stored as IPv6. An AF_INET socket has IPv4-mapped addresses, so it behaves as an AF_INET6
 * socket that is limited to those.
 */
#pragma once

#include "sentry/net/inet/counters.h"
#include "sentry/net/socket/options.h"
#include "sentry/net/tcpip/tcpip.h"

/* The control messages that a datagram socket wants with each datagram, for one IP version. */
struct inet_reports {
    int packet_info, ttl, tos, errors, destination;
};

struct ip_settings {
    int ttl, tos, path_discovery;
    int multicast_ttl, multicast_loop, multicast_interface, multicast_all;
    struct inet_reports reports;
};

struct inet_settings {
    int v6_only, free_bind, bind_without_port;
    struct ip_settings ip[2]; /* IPv4's and IPv6's */
    int dont_fragment, report_ip_options;
    struct in_addr multicast_source; /* the address that IP_MULTICAST_IF was given, or zero */
};

struct inet_socket {
    struct socket socket;
    struct ip_endpoint local, remote;
    bool connected;                   /* `remote` is valid */
    bool address_chosen, port_chosen; /* set by bind(), so a disconnect keeps them */
    uint32_t scope;                   /* the interface of a link-local address, or 0 */
    struct inet_settings settings;

    struct audit_actor actor; /* the last guest to bind, listen, connect or send; for the audit log */
    struct port *port;        /* NULL while it has none */
    struct list port_link;
    struct mirror *mirror; /* the relay's host socket for the same endpoint, or NULL */
};

extern const struct socket_option ip_options[], ipv6_options[], multicast_v4_options[],
    multicast_v6_options[];
#define INET_OPTION_TABLES ip_options, ipv6_options, multicast_v4_options, multicast_v6_options

static inline struct inet_socket *inet_from(struct socket *socket)
{
    return container_of(socket, struct inet_socket, socket);
}

static inline const struct ip_settings *inet_ip_settings(const struct inet_socket *inet,
                                                         const struct ip_address *peer)
{
    return &inet->settings.ip[!ip_address_is_v4(peer)];
}

/*
 * Whether the socket accepts a datagram from this sender. An echo reply has no source port, and a ping socket
 * accepts it from any address.
 */
static inline bool inet_takes_from(const struct inet_socket *inet, const struct ip_endpoint *peer)
{
    return !inet->connected || inet->socket.protocol != IPPROTO_UDP ||
           (ip_address_equal(&inet->remote.address, &peer->address) &&
            (!inet->remote.port || inet->remote.port == peer->port));
}

/* inet.c */

int inet_create(int family, int type, int protocol, struct socket **out);
/* As socket_allocate(), for a structure that starts with an inet_socket. */
void *inet_allocate(size_t size, const struct socket_ops *ops, int family, int type, int protocol);
void inet_free(struct inet_socket *inet);

int inet_bind(struct caller *caller, struct socket *socket, const struct socket_address *address);
/* Gives the socket a port if it has none. Returns 0, -EADDRINUSE or -ENOMEM. */
int inet_ensure_port(struct inet_socket *inet);
/* As inet_ensure_port(), and also makes the socket reachable from outside the sandbox. */
int inet_publish(struct inet_socket *inet);
/* Forgets the peer, and whatever bind() did not choose. */
void inet_disconnect(struct inet_socket *inet);
int inet_name(struct socket *socket, bool of_peer, struct socket_address *out);

/* Decodes the address of a connect or send, and checks it against the socket's own address. */
int inet_decode_destination(struct inet_socket *inet, const struct socket_address *address,
                            struct ip_endpoint *out);
/*
 * Whether SO_BINDTODEVICE and SO_DONTROUTE let the socket reach a unicast address. The sandbox's own
 * addresses are reached by the interface that has them.
 */
bool inet_may_reach(const struct inet_socket *inet, const struct ip_address *destination);
uint32_t inet_mtu_toward(const struct ip_address *destination);
struct socket_address inet_encode(const struct inet_socket *inet, const struct ip_endpoint *endpoint);

/* ports.c */

/* Adds the socket to the table at `local.port`, without checking for conflicts. Returns 0 or -ENOMEM. */
int ports_join(struct inet_socket *inet);
/* Removes the socket from the table. Does nothing if it has no port. */
void ports_leave(struct inet_socket *inet);
/* Call when the socket starts or stops listening: a port lists its receivers first. */
void ports_reorder(struct inet_socket *inet);
/* A port that nobody uses, or 0. */
uint16_t ports_pick(int protocol);
/* Whether another socket prevents this one from binding or listening. */
bool ports_conflict(const struct inet_socket *inet);
/* Whether an open socket besides this one has the same two endpoints. */
bool ports_has_same_endpoints(const struct inet_socket *inet);

/*
 * Iterates over the listeners or datagram sockets that match traffic from `remote` to `local`, whatever
 * interface they are bound to. Start with NULL.
 */
struct inet_socket *ports_next(int protocol, const struct ip_endpoint *local,
                               const struct ip_endpoint *remote, struct inet_socket *previous);
/* The most specific match, or NULL. Peers are spread over sockets that share the port by SO_REUSEPORT. */
struct inet_socket *ports_find(int protocol, const struct ip_endpoint *local,
                               const struct ip_endpoint *remote);
