/* Opens the host sockets that the sentry asks for. requests.c decides whether it may have them. */
#pragma once

#include "protocol/network_requests.h"

/* Whether the request is for a TCP, UDP or ping socket, with addresses of its family. */
bool network_request_is_for_ip(const struct network_request *request);

/* All return a non-blocking socket, which the caller owns, or -errno. */
int network_open_ip(const struct network_request *request);
/* A socket that is connecting, for the broker's own use. */
int network_connect_tcp(const struct ip_endpoint *remote);
/* The same, but it ignores packets from the veth, which the sentry's own TCP/IP stack receives. */
int network_open_beside_veth(const struct network_request *request, uint32_t veth_index);
/*
 * Returns a socket that keeps the host's stack from using a TCP port, and from answering for it on the veth.
 */
int network_reserve_port(uint16_t port, uint32_t veth_index);

/* Carries out NETWORK_JOIN_GROUP or NETWORK_LEAVE_GROUP. Returns 0 or -errno. */
int network_set_membership(int fd, const struct network_request *request);
