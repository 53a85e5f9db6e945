/*
 * The sentry's handle on a host socket. Normally the descriptor is the socket itself. On a guarded link,
 * where egress rules apply, the broker keeps the socket: the descriptor is then one end of a socket pair to
 * the broker, which performs these operations on the sentry's behalf.
 */
#pragma once

#include "base/loop.h"
#include "protocol/network_requests.h"

#define RELAY_MAX_SOCKETS 32768

struct relay_socket {
    struct loop_watch watch;
    uint32_t handle; /* the broker's id for the socket, or 0 if the descriptor is the socket itself */
    struct ip_endpoint local;
};

/* Both return 0 or -errno. `attached` is -1 but for a Unix socket. */
int relay_socket_open(struct network_request request, int attached, struct relay_socket *out);
int relay_socket_accept(const struct relay_socket *listener, struct relay_socket *out,
                        struct ip_endpoint *remote);
/* With `abort`, a connection is reset. */
void relay_socket_close(struct relay_socket *socket, bool abort);

/* The guest's own socket has taken the option already, so a host that refuses it is not reported. */
void relay_socket_set(const struct relay_socket *socket, struct host_option option);
/* As the functions of the same names in host_socket.h. */
int relay_socket_take_error(const struct relay_socket *socket);
size_t relay_socket_measure(const struct relay_socket *socket, struct tcp_info *info);

/* Reads a bounded number of the broker's notifications off the socket pair. Returns whether there was one. */
bool relay_socket_take_signals(const struct relay_socket *socket, size_t maximum);
