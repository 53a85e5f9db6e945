/*
 * The view: the broker's root, which is what hooks and an engine's `cp` and `top` see: the real root file
 * system, the binds, and a procfs. Where the sentry serves a mount itself there is an empty read-only
 * directory.
 */
#pragma once

#include "broker/setup.h"

/* The view is not needed if no engine or hook can enter it, and the disk has all the mount points. */
bool mount_view_is_needed(const struct sandbox_setup *setup);

/*
 * Assembles it on the config's root, and makes the mount points that the disk lacks. `setup` has the sentry's
 * mounts already. Returns the view's descriptor or -errno.
 */
int mount_view_build(const struct sandbox_setup *setup, struct error *error);
