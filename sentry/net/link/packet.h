/*
 * The packet link: the library in tcpip/ on the namespace's veth, which it starts to use when a socket first
 * needs it. The library carries only the guest's flows over that veth. The host's stack goes on serving the
 * namespace's other users, and the guest reaches those, and any other interface, through the relay.
 */
#pragma once

#include "sentry/net/inet/tcp_socket.h"

extern const struct transport packet_transport;

/* Call whenever the broker has described the namespace. With 0 the link ends: its connections are reset. */
void packet_set_veth(uint32_t interface);
/* As link_expose() and link_withdraw(). */
int packet_expose(struct inet_socket *inet);
void packet_withdraw(struct tcp_socket *listener);
/* NULL until the veth is taken. */
const struct tcpip_counters *packet_counters(void);

/* As their namesakes in tcpip.h. */
bool packet_is_drained(void);
size_t packet_undelivered(void);
void packet_reset_all(void);

/* For the transport. */

/* Takes the veth if that has not happened yet. Returns 0 or -errno. */
int packet_start(struct tcpip **out);
/* Call after whatever may have armed one of the library's timers. */
void packet_arm_timer(void);
/* The library's `find_listener`. */
struct tcpip_listener *packet_find_listener(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);

/* packet_ports.c */

/*
 * Takes a TCP port on the veth, and holds it. `chosen` means that the guest has named it or listens on it.
 * Returns 0 or -errno, which is -EADDRINUSE if the namespace has it in use.
 */
int packet_port_claim(uint16_t number, bool chosen);
bool packet_port_is_claimed(uint16_t number);
/* Both need a claimed port. After its last release it is the host's again. */
void packet_port_hold(uint16_t number);
void packet_port_release(uint16_t number);
