/*
 * A host socket as the sentry has it: the socket itself, or on a guarded link a pair to the broker, which
 * keeps the socket and does these things for it.
 */
#pragma once

#include "base/loop.h"
#include "protocol/network_requests.h"

#define RELAY_MAX_SOCKETS 32768

struct relay_socket {
    struct loop_watch watch;
    uint32_t handle; /* the broker's, or 0 if the descriptor is the socket itself */
    struct ip_endpoint local;
};

/* Both return 0 or -errno. `attached` is -1 but for NETWORK_CONNECT_UNIX. */
int relay_socket_open(struct network_request request, int attached, struct relay_socket *out);
int relay_socket_accept(const struct relay_socket *listener, struct relay_socket *out,
                        struct ip_endpoint *remote);
/* With `abort`, a connection is reset. */
void relay_socket_close(struct relay_socket *socket, bool abort);

/* The guest's own socket has taken the option already, so a host that refuses it is not reported. */
void relay_socket_set(const struct relay_socket *socket, struct host_option option);
/* As their namesakes in host_socket.h. */
int relay_socket_take_error(const struct relay_socket *socket);
size_t relay_socket_measure(const struct relay_socket *socket, struct tcp_info *info);

/* Takes up to `most` of the broker's signals, which are few, off the pair. Returns whether there was one. */
bool relay_socket_take_signals(const struct relay_socket *socket, size_t maximum);
