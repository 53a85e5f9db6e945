/*
 * Socket filters (SO_ATTACH_FILTER): classic BPF programs that drop or cut what arrives at a socket. A filter
 * never changes, and is shared by a listener and the sockets that it accepts. Linux: sk_filter() in
 * net/core/filter.c.
 */
#pragma once

#include <linux/filter.h>

#include "sentry/net/socket/socket.h"

struct socket_filter {
    size_t references, count;
    struct sock_filter code[];
};

/* What a filter sees, like a `struct sk_buff`. There is no link header. */
struct filter_packet {
    struct iovec network_header; /* at SKF_NET_OFF */
    struct iovec parts[3];       /* from offset 0: the transport's header, then the payload */
    uint16_t ethernet_type, hardware_type;
    uint8_t type; /* PACKET_HOST and the rest */
    uint32_t interface, mark;
};

/* The most bytes of the packet to keep. Zero drops it. */
uint32_t socket_filter_run(const struct socket_filter *filter, const struct filter_packet *packet);

/* Both accept NULL. */
struct socket_filter *socket_filter_retain(struct socket_filter *filter);
void socket_filter_release(struct socket_filter *filter);

/* The `get` and `set` of the options (options.h). */
int socket_filter_get(struct socket *socket, struct buffer *out);
int socket_filter_attach(struct caller *caller, struct socket *socket, struct reader value);
int socket_filter_detach(struct caller *caller, struct socket *socket, struct reader value);
int socket_filter_lock(struct caller *caller, struct socket *socket, struct reader value);
