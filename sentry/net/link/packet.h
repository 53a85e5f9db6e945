/*
 * The packet link: the sentry's own TCP/IP stack (tcpip/) on the namespace's veth, through a packet socket
 * that it gets from the broker when a guest first needs it. The stack carries only the guests' flows over
 * that veth. The host's stack goes on serving the namespace's other users, and guests reach those, and any
 * other interface, through the relay.
 */
#pragma once

#include "sentry/net/inet/tcp_socket.h"

extern const struct transport packet_transport;

/*
 * Call with the veth's index whenever the broker has described the namespace. 0 ends the link and resets its
 * connections.
 */
void packet_set_veth(uint32_t interface);
/* As link_expose() and link_withdraw(). */
int packet_expose(struct inet_socket *inet);
void packet_withdraw(struct tcp_socket *listener);
/* NULL until the link has started. */
const struct tcpip_counters *packet_counters(void);

/* As the tcpip_ functions of the same names. */
bool packet_is_drained(void);
size_t packet_undelivered(void);
void packet_reset_all(void);

/* For the transport. */

/* Starts the link unless it is running, and gives its stack. Returns 0 or -errno. */
int packet_start(struct tcpip **out);
/* Arms the event loop for the stack's earliest timer. Call after anything that may have armed one. */
void packet_arm_timer(void);
/* The stack's `find_listener` operation. */
struct tcpip_listener *packet_find_listener(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);

/* packet_ports.c */

/*
 * Claims a TCP port on the veth and takes a reference to it. `chosen` means that the guest has bound it by
 * number or listens on it. Returns 0 or -errno, which is -EADDRINUSE if the namespace has it in use.
 */
int packet_port_claim(uint16_t number, bool chosen);
bool packet_port_is_claimed(uint16_t number);
/* Take and drop a reference to a claimed port. The last release returns the port to the host. */
void packet_port_hold(uint16_t number);
void packet_port_release(uint16_t number);
