/*
 * Operations on a host IP socket, for whichever process holds it: the sentry, or on a guarded link the
 * broker.
 */
#pragma once

#include <errno.h>
#include <netinet/tcp.h>

#include "base/net/address.h"

struct host_option {
    int32_t level, name, value;
};

struct host_option_name {
    int level, name;
};

/*
 * The socket options that the sentry may set, by itself or through the broker. None can make close() block.
 */
extern const struct host_option_name host_options_allowed[];
extern const size_t host_options_allowed_count;

/* Both return 0 or -errno. */
int host_socket_set(int fd, struct host_option option);
int host_socket_local(int fd, struct ip_endpoint *out);
/* Returns a non-blocking socket or -errno. */
int host_socket_accept(int fd, struct ip_endpoint *remote);
/* Returns the pending errno, or 0. */
int host_socket_take_error(int fd);
/* Returns how many bytes the peer has not acknowledged. */
size_t host_socket_measure(int fd, struct tcp_info *info);
/* Makes the socket's last close send a reset. Only the broker's filter allows this. */
void host_socket_abort(int fd);

/* These two errors come only to a connection that was established. */
static inline bool host_socket_was_connected(int error)
{
    return !error || error == ECONNRESET || error == EPIPE;
}
