/*
 * Keeps csbx's own directories, the store and the state roots, from a job whose mounts lie around them. They
 * hold other sandboxes' files and control sockets, and the hooks that `csbx delete` runs.
 *
 * While the job's mounts are detached, an empty read-only tmpfs covers each, so not even a broken sentry has
 * them. The sentry refuses the covers, and the directories themselves should another mount of the host show
 * them. It also keeps the paths to them from being renamed, which would make room for a forgery.
 */
#pragma once

#include "broker/setup.h"

/*
 * Call in the creator. It makes those that a mount would show later, and refuses a mount of one, or of
 * anything inside one. Without this call the next does nothing. Both return 0 or -errno.
 */
int own_directories_find(const struct oci_config *config, const char *state_root, struct error *error);

/* Call in the broker's own mount namespace, once it has all that it needs of them. Fills in `guarded`. */
int own_directories_cover(struct sandbox_setup *setup, struct error *error);
