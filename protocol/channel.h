/*
 * Channels: Unix sockets between a client of a running sandbox and one of its sentry's services. The client
 * makes a socket pair and sends one end with CONTROL_CHANNEL, and the broker passes it on unread. The sentry
 * sends a `struct channel_greeting`, and then the service's own protocol follows, in which the client speaks
 * first and may attach descriptors. The client distrusts all that it receives.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* A sandbox may outlast an upgrade of csbx, so kinds are only appended. */
enum channel_kind {
    CHANNEL_FILES,
    CHANNEL_CHANGES,
    CHANNEL_SNAPSHOT,
    CHANNEL_ROLLBACK,
    CHANNEL_KINDS,
};

struct channel_greeting {
    int32_t error;    /* 0, or why the channel is closed: EBUSY at the bound, ENOSYS for an unknown kind */
    uint32_t version; /* of the service's protocol */
};

struct channel_request {
    enum channel_kind kind;
    uint32_t version; /* the one that the client speaks */
    int type;         /* SOCK_STREAM or SOCK_SEQPACKET */
};

/*
 * Opens a channel by way of `connection`, a control connection, and takes the greeting. Returns the client's
 * end, which blocks, or -errno: -EBUSY if too many of its kind are open, -EPROTO if the sentry speaks another
 * version, -ESRCH if the sandbox has ended, -ETIMEDOUT if it does not answer. While `connection` stays open,
 * the sandbox does not count as idle.
 */
int channel_connect(int connection, struct channel_request request, struct error *error);
