/*
 * --changes: takes the layer that the sentry sends when the job has ended, and puts it in the host's file,
 * whole or not at all. The broker parses none of it: it counts and hashes the bytes, and appends the context
 * and the footer (protocol/changes_layer.h). Without the option these do nothing.
 */
#pragma once

#include "broker/setup.h"

/*
 * Call while the host's tree is in view. `*channel` is for the sentry; its pipe may be -1. Appends to `kept`,
 * as ints, the descriptors that have to stay open.
 */
int changes_file_prepare(const struct sandbox_setup *setup, struct changes_channel *channel,
                         struct buffer *kept, struct error *error);
int changes_file_start(struct error *error);
/* Whether a first byte has come, which an intact sentry sends only when the job is over. */
bool changes_file_has_begun(void);

/* Call once the sentry has ended. Logs a failure. Returns 0 or -errno. */
int changes_file_finish(void);
