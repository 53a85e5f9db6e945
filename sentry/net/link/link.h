/*
 * The way out of the sandbox, and the choice between it and the loopback. The broker chooses the link when
 * the guest first uses the network, because engines configure the namespace after `create`.
 */
#pragma once

#include "sentry/net/inet/tcp_socket.h"

/* Brings the link and the interfaces up to date, if that is due. */
void link_discover(void);
unsigned link_first_unprivileged_port(void);
/* Whether csbx's own TCP/IP carries what is sent there. */
bool link_is_packet_to(const struct ip_address *destination);

/* The transport to `destination`, or NULL. `answered` says whether a socket of the sandbox is there. */
const struct transport *link_route(const struct ip_endpoint *destination, bool answered);

/* The socket has been bound or has started to listen: outsiders are to reach it. Returns 0 or -errno. */
int link_expose(struct inet_socket *inet);
/* Undoes that for a socket that stops listening. */
void link_withdraw(struct tcp_socket *listener);
/* Gives a datagram socket a port, if it has none, before it connects or sends. Returns 0 or -errno. */
int link_autobind(struct inet_socket *inet);
