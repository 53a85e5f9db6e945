/*
 * Netlink sockets (Linux's net/netlink). A request is answered in full during the send, and nothing is ever
 * multicast. NETLINK_ROUTE describes the interfaces, NETLINK_SOCK_DIAG the sockets, and neither changes
 * anything. NETLINK_KOBJECT_UEVENT is silent, since a sandbox's devices never change.
 */
#pragma once

#include "base/net/netlink.h"
#include "sentry/net/socket/socket.h"

int netlink_create(int family, int type, int protocol, struct socket **out);
/* Queues bytes that need be no netlink message, as from the kernel. A full queue drops them. */
void netlink_deliver_raw(struct socket *socket, const void *data, size_t size);
/* Appends the socket's line of /proc/net/netlink. */
void netlink_show(struct socket *socket, struct buffer *out);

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

/* These append the replies to a request, and return 0 or -errno. */
int netlink_route_answer(struct netlink_request *request);
int netlink_diag_answer(struct netlink_request *request);
int inet_diag_answer(struct netlink_request *request);
int unix_diag_answer(struct netlink_request *request);

/* A socket's cookie in NETLINK_SOCK_DIAG is its inode number. A request may give INET_DIAG_NOCOOKIE. */
void diag_get_cookie(const struct socket *socket, uint32_t cookie[2]);
bool diag_cookie_matches(const struct socket *socket, const uint32_t cookie[2]);
/* Appends an attribute with the SK_MEMINFO_ figures. */
void diag_put_memory(struct buffer *out, uint16_t type, const struct socket *socket, size_t received,
                     size_t sent);
