/* A value of --publish: a TCP port of the host that leads to a port of the guests. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/net/address.h"

#define PUBLISHED_PORTS_MAX 128

struct published_port {
    struct ip_endpoint host; /* port 0 for any that is free */
    uint16_t guest;
};

/* These return 0 or -EINVAL. The message quotes the text, and leaves it to the caller to say where it stood.
 */

/* [ADDRESS:]HOSTPORT:PORT */
int published_port_parse(const char *text, struct published_port *out, struct error *error);
int published_port_check(const char *text, struct error *error);
/* [ADDRESS:]HOSTPORT, or all of the above. Without a PORT, `guest` is 0. */
int published_port_parse_host(const char *text, struct published_port *out, struct error *error);

/* Appends ADDRESS:HOSTPORT:PORT. */
void published_port_print(struct buffer *out, const struct published_port *port);
