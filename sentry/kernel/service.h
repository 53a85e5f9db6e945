/*
 * The sentry's side of channels (protocol/channel.h). A service handles the channels of one kind from the
 * event loop, and never blocks. This file bounds them, greets the client, and owns each channel's socket and
 * memory. The table of services is in sentry/boot/services.c.
 */
#pragma once

#include "base/loop.h"

struct service_channel {
    /* The socket is non-blocking, and is watched for EPOLLIN until the service calls loop_add() itself. */
    struct loop_watch watch;
    const struct service *service;
    struct list link;
};

struct service {
    uint32_t version; /* of its protocol */
    unsigned max_channels;
    /* Of the service's state for one channel, whose first member is a struct service_channel. Starts zeroed.
     */
    size_t size;
    /* `events` is an epoll mask. */
    void (*ready)(struct service_channel *channel, uint32_t events);
    /* Drops what the state holds, even if `ready` has never run. */
    void (*release)(struct service_channel *channel);
};

/* Takes over `socket`, which may be -1. A NULL `service` is an unknown one. */
void service_accept(const struct service *service, int socket);
/* Calls `release`, closes the socket and frees the state. */
void service_close(struct service_channel *channel);
/* Closes every channel but `spared`, which may be NULL, so that no service holds a file any more. */
void service_close_others(const struct service_channel *spared);
