/*
 * A connection joins a session (http/session.h) to its two transports. Both sockets are Unix socket pairs:
 * one leads to the sentry, and the other to the broker, which holds the real connection to the server.
 */
#pragma once

#include "protocol/proxy_messages.h"

/* Takes over `server`, the socket of a PROXY_CONNECTION order. A failure closes it. */
void connection_open(const struct proxy_order *order, int server);
