/* What the command gathers for csbx-proxy before it forks the broker, which starts the proxy. */
#pragma once

#include <limits.h>

#include "broker/setup.h"
#include "runtime/container/secrets.h"

/* Zeroed, it is empty. */
struct proxy_inputs {
    struct secrets secrets;
    struct buffer shown; /* for secrets_read(); the state directory keeps it for a rotation */
    struct buffer roots, system_roots;
    char program[PATH_MAX];
};

void proxy_inputs_free(struct proxy_inputs *inputs);

/*
 * Does nothing unless the policy has secrets or rules on requests. Otherwise it reads the secrets and the
 * caller's trust store, and fills in `setup`, which borrows from `inputs`. Returns 0 or -errno.
 */
int proxy_setup_gather(struct oci_config *config, const struct policy *policy, struct proxy_inputs *inputs,
                       struct proxy_setup *setup, struct error *error);
