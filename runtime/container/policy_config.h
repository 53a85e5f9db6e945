/* Merges a policy into a config, and the config's annotations into the policy. */
#pragma once

#include "oci/config.h"
#include "policy/policy.h"

/*
 * Tightens the policy by the config's annotations, and gives the config the policy's mounts, variables and
 * working directory. The config then points into the policy. Call once. Returns 0 or -errno.
 */
int policy_config_apply(struct oci_config *config, struct policy *policy, struct error *error);
