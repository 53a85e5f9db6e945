/* The context of a file of changes (protocol/changes_layer.h), as a job's options give it. */
#pragma once

#include "base/buffer.h"
#include "policy/policy.h"

/*
 * Appends a record for each --cow mount of `policy` and for each of its results. `root` is the host's
 * directory under the job's root, if that is an overlay, or NULL.
 */
void changes_append_context(struct buffer *out, const struct policy *policy, const char *root);
