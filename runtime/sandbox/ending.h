/* What the broker of a lasting sandbox leaves in its durable directory. */
#pragma once

#include "runtime/sandbox/sandbox.h"

/* Appends the lines that it has logged, made safe for a terminal. */
void sandbox_read_messages(const struct container *container, struct buffer *out);

/* Of a sandbox that has stopped: whether a result that `csbx up` was asked for is missing or incomplete. */
bool sandbox_has_lost_results(const struct container *container);
