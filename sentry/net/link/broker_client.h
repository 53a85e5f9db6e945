/*
 * The sentry's client for the broker's network requests. These are the only places where the netstack blocks:
 * the broker answers from its event loop without blocking itself, so a request costs about as much as a few
 * host calls. All functions return -errno on failure, and -ENETDOWN on a timeout.
 */
#pragma once

#include "base/loop.h"
#include "protocol/network_requests.h"

/* Takes over `channel`. Until this is called, every request fails. */
void broker_client_init(int channel);
/* Schedules `job` whenever the broker reports that the network namespace has changed. */
int broker_client_watch_changes(struct loop_job *job);

int broker_describe(struct network_description *out);
/*
 * Asks for a host socket. `attached` is a descriptor to send along, or -1. Returns a non-blocking descriptor,
 * which the caller owns.
 */
int broker_open(struct network_request request, int attached, struct network_reply *reply);
int broker_ask(struct network_request request, int attached, struct network_status *out);
int broker_tell(struct network_request request, int attached);
