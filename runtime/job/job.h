/* A job is a container without a bundle: its config follows from a policy, a command and the host. */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"
#include "policy/policy.h"
#include "runtime/job/origin.h"

/* The caller frees `*out`, which points into `policy` and `command`, and either way closes `origin`. Returns
 * 0 or -errno. */
int job_config(struct policy *policy, char **command, bool terminal, struct job_origin *origin,
               struct oci_config **out, struct error *error);

/* Appends a line for each thing that --tools would add to that policy. Returns 0 or -errno. */
int job_describe_tools(const struct policy *policy, struct buffer *out, struct error *error);
