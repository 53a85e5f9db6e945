/*
 * The sentry's end of broker_protocol.h. These are the netstack's only waits: the broker answers from its
 * loop without waiting for anything itself, so a request costs about as much as a few host calls. All return
 * -errno on failure, which is -ENETDOWN if no reply comes in time.
 */
#pragma once

#include "sentry/net/broker_protocol.h"

/* Keeps the descriptor. Until this is called, every request fails. */
void broker_client_init(int channel);

int broker_describe(struct network_description *out);
/* Returns a non-blocking descriptor, which the caller owns. `attached` is -1 but for NETWORK_CONNECT_UNIX. */
int broker_open(struct network_request request, int attached);
