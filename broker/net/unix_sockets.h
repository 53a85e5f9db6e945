/*
 * Unix sockets in the mounts, which the sentry cannot bind or connect to itself. The descriptors that it
 * sends are hostile, and protocol/guest_socket.h says how a guest's socket is recognised. All return -errno
 * on failure; the sockets that they return do not block, and belong to the caller.
 */
#pragma once

#include "broker/net/requests.h"

/* Connects to the socket whose file `file` is a handle of, if the settings allow that one. */
int unix_sockets_connect(const struct network_settings *settings, int type, int file);
/* Binds a socket to a new file in `directory`. */
int unix_sockets_bind(const struct network_request *request, int directory);
/* Takes only a socket that unix_sockets_bind() has made. Returns 0. */
int unix_sockets_listen(int socket, int backlog);
