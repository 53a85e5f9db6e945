/*
 * getsockopt() and setsockopt(). Each level is a table, and most rows only name an `int` in the protocol's
 * structure. A row only stores the value; the transports (inet/transport.h) give it its effect. SOL_SOCKET is
 * in options.c, SOL_IP and SOL_IPV6 in inet/ip_options.c and inet/multicast.c, SOL_TCP in inet/tcp_options.c
 * and SOL_UDP in inet/udp_socket.c.
 */
#pragma once

#include <limits.h>

#include "sentry/net/socket/socket.h"

/* The longest value of any option except SO_PEERGROUPS. */
#define OPTION_MAX_BYTES 256

#define SOCKET_MIN_RECEIVE_BUFFER 2304

/* A table ends with a row whose name is 0. */
struct socket_option {
    int level, name;
    size_t offset; /* of the `int`, from the start of the socket; 0 if only `get` and `set` know the value */
    bool writable;
    int minimum, maximum; /* both zero for a flag */
    int when_unset;       /* what -1 stands for, where the range has it */
    int (*get)(struct socket *socket, struct buffer *out);
    int (*set)(struct caller *caller, struct socket *socket, struct reader value);
};

#define OPTION_FIELD(its_level, its_name, type, field) \
    .level = (its_level), .name = (its_name), .offset = offsetof(type, field)
#define OPTION_FLAG(level, name, type, field) OPTION_FIELD(level, name, type, field), .writable = true
#define OPTION_NUMBER(level, name, type, field, from, to) \
    OPTION_FLAG(level, name, type, field), .minimum = (from), .maximum = (to)

/* Appends the whole value, which the call cuts to its caller's room. */
int socket_get_option(struct socket *socket, int level, int name, struct buffer *out);
int socket_set_option(struct caller *caller, struct socket *socket, int level, int name, struct reader value);

/* Helpers for a row's `get` and `set`. */
int option_put_number(struct buffer *out, int number);
int option_take_number(struct reader value, int *out);
