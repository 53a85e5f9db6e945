/*
 * The sentry's end of broker_protocol.h. These are the netstack's only waits: the broker answers from its
 * loop without waiting for anything itself, so a request costs about as much as a few host calls. All return
 * -errno on failure, which is -ENETDOWN if no reply comes in time.
 */
#pragma once

#include "base/loop.h"
#include "protocol/network_requests.h"

/* Keeps the descriptor. Until this is called, every request fails. */
void broker_client_init(int channel);
/* From now on `job` is deferred whenever the broker says that the namespace has changed. */
int broker_client_watch_changes(struct loop_job *job);

int broker_describe(struct network_description *out);
/* `attached` is a descriptor or -1. This one returns a non-blocking descriptor, which the caller owns. */
int broker_open(struct network_request request, int attached, struct network_reply *reply);
int broker_ask(struct network_request request, int attached, struct network_status *out);
int broker_tell(struct network_request request, int attached);
