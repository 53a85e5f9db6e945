/*
 * The flags that confine a container, kept in its bundle. Podman runs `create` anew for each start, but
 * passes
 * --runtime-flag only to that of the command that was given it. A restart would lose the policy.
 */
#pragma once

#include "runtime/container/container.h"

#define SAVED_FLAGS_FILE "csbx-flags.json"

/*
 * Gives each flag that `options` leaves at its default the value that an earlier `create` saved in the
 * bundle. `policy_files` may then point into the config. Both return 0 or -errno, and do nothing for a bundle
 * that is not podman's.
 */
int saved_flags_restore(struct oci_config *config, struct runtime_options *options, struct error *error);
/* Call once the policy has been read. */
int saved_flags_save(const struct oci_config *config, const struct runtime_options *options,
                     struct error *error);
