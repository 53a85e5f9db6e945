/*
 * Netlink sockets (Linux's net/netlink). A request is answered during the send, with one message per
 * datagram. NETLINK_ROUTE describes the interfaces and changes nothing. NETLINK_SOCK_DIAG knows no protocol,
 * as in a kernel without those modules, so `ss` falls back to /proc/net.
 */
#pragma once

#include "base/net/netlink.h"
#include "sentry/net/socket/socket.h"

int netlink_create(int family, int type, int protocol, struct socket **out);
/* Queues bytes that need be no netlink message, as from the kernel. A full queue drops them. */
void netlink_deliver_raw(struct socket *socket, const void *data, size_t size);

struct netlink_request {
    struct nlmsghdr header;
    struct reader body;
    bool dump;
    struct buffer *replies;
    uint32_t port;            /* of the requesting socket */
    struct audit_actor actor; /* the requesting process */
};

/* Starts a reply, which netlink_end() finishes. */
size_t netlink_reply(const struct netlink_request *request, uint16_t type, const void *body, size_t size);

/* Appends the replies to a request of NETLINK_ROUTE. Returns 0 or -errno. */
int netlink_route_answer(struct netlink_request *request);
