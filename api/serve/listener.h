/* The server's socket, and libmicrohttpd on it. Functions return 0 or -errno. */
#pragma once

#include "base/error.h"
#include "base/net/address.h"

/* Reads ADDRESS:PORT, with an IPv6 address in brackets, or a PORT of 127.0.0.1. */
int listener_parse(const char *text, struct ip_endpoint *out, struct error *error);

/* Returns the listening socket. A port of 0 is replaced by a free one. */
int listener_bind(struct ip_endpoint *endpoint, struct error *error);

/* Serves `socket` from other threads until the program ends. The two files, in PEM, are NULL without TLS. */
int listener_serve(int socket, const char *certificate, const char *key, struct error *error);
