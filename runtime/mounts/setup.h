/*
 * The host's side of the config's mounts, made by the broker in its own mount namespace. The sentry gets each
 * as a detached mount, out of which ".." does not lead. The broker assembles the same into its own root.
 */
#pragma once

#include "broker/setup.h"

/*
 * Fills in the setup's mounts and system files. `*view` is the root to be, or -1 for an empty one. Returns 0
 * or -errno.
 */
int mount_setup_prepare(struct sandbox_setup *setup, int *view, struct error *error);
