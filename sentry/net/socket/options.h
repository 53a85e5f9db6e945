/* Socket options. Each level is a table; most rows only name an `int` in the protocol's structure. */
#pragma once

#include <limits.h>

#include "sentry/net/socket/socket.h"

/* No option's value is longer, but for the groups of a peer. */
#define OPTION_MAX_BYTES 256

/* A table ends with a row whose name is 0. */
struct socket_option {
    int level, name;
    size_t offset; /* of the `int`, from the start of the socket; 0 if only `get` and `set` know the value */
    bool writable;
    int minimum, maximum; /* both zero for a flag */
    int initial;          /* what -1 stands for, where the range has it */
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

/* For `get` and `set`. */
int option_put_number(struct buffer *out, int number);
int option_take_number(struct reader value, int *out);
