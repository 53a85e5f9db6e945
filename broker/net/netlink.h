/* Netlink requests to the host's kernel. It queues its reply during the send, so none of these block. */
#pragma once

#include <sys/uio.h>

#include "base/net/netlink.h"

typedef void netlink_visitor(struct reader body, void *context);

/* Returns a socket or -errno. */
int host_netlink_open(int protocol);
/*
 * Sends `messages`, and visits each reply up to the first acknowledgement or end of a dump. Returns its
 * result.
 */
int host_netlink_exchange(int socket, const struct buffer *messages, netlink_visitor *visit, void *context);
/* The same for one dump, on a socket of its own. */
int host_netlink_dump(int protocol, uint16_t type, struct iovec question, netlink_visitor *visit,
                      void *context);
