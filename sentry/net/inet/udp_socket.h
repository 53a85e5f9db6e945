/*
 * UDP sockets (Linux's net/ipv4/udp.c) and ping sockets (ping.c), which differ only in that their datagrams
 * are ICMP echo messages. A socket owns its queues of received datagrams and of errors.
 */
#pragma once

#include "sentry/net/inet/inet.h"
#include "sentry/net/inet/transport.h"

#define UDP_MAX_GROUPS 20
#define UDP_MAX_SEGMENTS 128

struct udp_membership {
    struct ip_address group;
    uint32_t interface;
};

struct udp_socket {
    struct inet_socket inet;
    struct datagram_queue received, errors;
    uint64_t drops;

    /* UDP_CORK, and the datagram that it or MSG_MORE holds back, whose payload is in `held_payload`. */
    int cork;
    bool holding;
    struct tcpip_datagram held;
    struct ring held_payload;

    /* UDP_SEGMENT: the size of the datagrams into which a send is split, or zero. A send may give its own. */
    int segment_size;
    uint16_t held_segment_size;

    struct udp_membership groups[UDP_MAX_GROUPS];
    size_t group_count;
    struct list member_link; /* among the sockets that have a membership */
};

static inline struct udp_socket *udp_from(struct socket *socket)
{
    return container_of(socket, struct udp_socket, inet.socket);
}

/* udp_socket.c */

int udp_socket_create(int family, int protocol, struct socket **out);

/* udp_route.c */

/* Also completes the datagram's `interface`, and its source if IP_MULTICAST_IF names one. */
int udp_find_transport(const struct inet_socket *inet, struct tcpip_datagram *datagram,
                       const struct transport **out);
/* The socket's address if a datagram to `destination` can come from it, or else "any". */
struct ip_address udp_own_source(const struct inet_socket *inet, const struct ip_address *destination);

/* multicast.c */

bool multicast_is_member(const struct udp_socket *udp, const struct udp_membership *membership);
/* Whether the interface takes the group's datagrams. */
bool multicast_is_joined(const struct udp_membership *membership);
/* Call before the socket is freed. */
void multicast_forget(struct udp_socket *udp);

/* inet_filter.c */

/* Runs the socket's filter, which it must have, on a datagram that has arrived. The filter may cut it. */
bool udp_filter_admits(const struct udp_socket *udp, struct tcpip_datagram *datagram);

/*
 * udp_receive.c. In what is received, `local` is the destination. `protocol` is IPPROTO_UDP or IPPROTO_ICMP.
 */

/* Queues a datagram at the matching sockets. Returns whether any matched, even one whose queue is full. */
bool udp_socket_dispatch(int protocol, const struct tcpip_datagram *datagram);
void udp_socket_deliver(struct udp_socket *udp, const struct tcpip_datagram *datagram);
/* Delivers a datagram that `udp` sends to the sandbox's own sockets. Its source address is already chosen. */
void udp_socket_loop_back(struct udp_socket *udp, const struct tcpip_datagram *sent);
/* Reports that one of the socket's datagrams was not delivered. `quote` is as much of it as is known. */
void udp_socket_report(struct udp_socket *udp, const struct tcpip_error *error, struct reader quote);
/* Reports a datagram that is too large to send, if the socket has an error queue. */
void udp_socket_report_too_large(struct udp_socket *udp, const struct ip_endpoint *remote, uint32_t mtu);
ssize_t udp_socket_receive(struct socket *socket, struct socket_message *message);
