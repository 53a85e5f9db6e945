/*
 * The packet link: the library in tcpip/ on the namespace's veth. The veth is taken from the host's stack
 * when a socket first needs it, and its addresses and routes are fixed from then on.
 */
#pragma once

#include "sentry/net/tcp_socket.h"

extern const struct transport packet_transport;

void packet_choose_wire(uint32_t interface);
/* Takes the veth if the socket could be reached over it. Returns 0 or -errno. */
int packet_expose(struct inet_socket *inet);
/* NULL until the veth is taken. */
const struct tcpip_counters *packet_counters(void);

bool packet_is_drained(void);

/* For the transport. */

/* Takes the veth if that has not happened yet. Returns 0 or -errno. */
int packet_start(struct tcpip **out);
/* Call after whatever may have armed one of the library's timers. */
void packet_settle(void);
/* The library's `find_listener`. */
struct tcpip_listener *packet_find_listener(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);
