/*
 * CONTROL_CHANNEL: the broker passes a client's socket to a service in the sentry (protocol/channel.h), and
 * reads nothing that travels on it.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* `socket` stays the caller's, and is -1 if none came. Returns 0 or -errno. */
int channels_pass_on(int kind, int socket, struct error *error);

/* CONTROL_AUDIT_SNAPSHOT, by which a client tells what its channel is used for. Returns 0 or -errno. */
int channels_audit_snapshot(bool is_rollback, int name_file, struct error *error);
