/*
 * CONTROL_CHANNEL: the broker passes a client's socket to a service in the sentry (protocol/channel.h), and
 * reads nothing that travels on it.
 */
#pragma once

#include "base/error.h"

/* `socket` stays the caller's, and is -1 if none came. Returns 0 or -errno. */
int channels_pass_on(int kind, int socket, struct error *error);
