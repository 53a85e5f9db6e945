/* UDP sockets, and ping sockets, which differ only in that their datagrams are ICMP echo messages. */
#pragma once

#include "sentry/net/inet/inet.h"
#include "sentry/net/inet/transport.h"

#define UDP_MAX_GROUPS 20

struct udp_membership {
    struct ip_address group;
    uint32_t interface;
};

struct udp_socket {
    struct inet_socket inet;
    struct datagram_queue received, errors;
    uint64_t drops;

    /* The datagram that MSG_MORE or UDP_CORK holds back, without its payload, and that. */
    int cork;
    bool holding;
    struct tcpip_datagram held;
    struct ring held_payload;

    struct udp_membership groups[UDP_MAX_GROUPS];
    size_t group_count;
};

struct udp_counters {
    uint64_t received, sent, refused, dropped;
};
extern struct udp_counters udp_counters;

static inline struct udp_socket *udp_from(struct socket *socket)
{
    return container_of(socket, struct udp_socket, inet.socket);
}

/* udp_socket.c */

int udp_socket_create(int family, int protocol, struct socket **out);
int udp_socket_join(struct udp_socket *udp, struct udp_membership membership);
int udp_socket_leave(struct udp_socket *udp, const struct ip_address *group);
bool udp_socket_is_member(const struct udp_socket *udp, const struct ip_address *group);

/*
 * udp_receive.c. In what is received, `local` is the destination. `protocol` is IPPROTO_UDP or IPPROTO_ICMP.
 */

/* Queues a datagram for whoever takes it. Returns whether anybody does, even one that is full. */
bool udp_socket_dispatch(int protocol, const struct tcpip_datagram *datagram);
void udp_socket_deliver(struct udp_socket *udp, const struct tcpip_datagram *datagram);
/* Has a datagram that `udp` sends, with its source chosen, arrive in the sandbox. */
void udp_socket_loop_back(struct udp_socket *udp, const struct tcpip_datagram *sent);
/* One of the socket's datagrams did not arrive. `quote` is as much of it as is known. */
void udp_socket_report(struct udp_socket *udp, const struct tcpip_error *error, struct reader quote);
ssize_t udp_socket_receive(struct socket *socket, struct socket_message *message);
