/* Opening the host sockets that the sentry asks for. Whether it may have them is decided elsewhere. */
#pragma once

#include "sentry/net/broker_protocol.h"

/* Whether the request is for a TCP, UDP or ping socket, with addresses of its family. */
bool network_request_is_for_ip(const struct network_request *request);

/* Both return a non-blocking socket, which the caller owns, or -errno. */
int network_open_ip(const struct network_request *request);
/* `file` is a handle of a socket file, and `fd_folder` one of the broker's own folder of descriptors. */
int network_open_unix(int type, int file, int fd_folder);

/* Whether the container's resolv.conf names this server. */
bool network_is_resolver(const struct ip_address *address, int fd_folder);
