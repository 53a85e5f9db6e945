/*
 * The link is the sandbox's connection to the outside: none, the relay (relay.h) or the packet link
 * (packet.h). This module routes between it and the loopback. The broker chooses the link when a guest first
 * uses the network, because engines configure the namespace after `create`.
 */
#pragma once

#include "sentry/net/inet/tcp_socket.h"

/* Asks the broker for the link and the interfaces, unless its last answer is still valid. */
void link_discover(void);
unsigned link_first_unprivileged_port(void);
/* Whether traffic to `destination` goes through the sentry's own TCP/IP stack. */
bool link_is_packet_to(const struct ip_address *destination);

/*
 * The transport to `destination`, or NULL if it is unreachable. `answered` says whether a socket of the
 * sandbox is bound there.
 */
const struct transport *link_route(const struct ip_endpoint *destination, bool answered);

/* Makes a bound or listening socket reachable from outside the sandbox. Returns 0 or -errno. */
int link_expose(struct inet_socket *inet);
/* Undoes link_expose() for a socket that stops listening. */
void link_withdraw(struct tcp_socket *listener);
/* Gives a datagram socket a port, if it has none, before it connects or sends. Returns 0 or -errno. */
int link_autobind(struct inet_socket *inet);
