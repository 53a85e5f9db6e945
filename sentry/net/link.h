/* The way out of the sandbox, and the choice between it and the loopback. */
#pragma once

#include "sentry/net/tcp_socket.h"

/* Brings the interfaces up to date, if that is due. */
void link_discover(void);
unsigned link_first_unprivileged_port(void);

/* The transport to `destination`, or NULL. `answered` says whether a socket of the sandbox is there. */
const struct transport *link_route(const struct ip_endpoint *destination, bool answered);

/* The socket has been bound or has started to listen: outsiders are to reach it. Returns 0 or -errno. */
int link_expose(struct inet_socket *inet);
/* Undoes that. Harmless on any socket. */
void link_withdraw(struct inet_socket *inet);
/* A listener's queue has room again. */
void link_resume(struct tcp_socket *listener);
