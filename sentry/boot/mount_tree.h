/*
 * Builds the guests' tree of mounts from the plan, inside the sentry's VFS. It does what runc does with
 * mount(2) and pivot_root(2).
 */
#pragma once

#include "protocol/plan.h"
#include "protocol/snapshot/reader.h"
#include "sentry/vfs/caller.h"

/* The caller owns `*out`, whose working directory is the config's. Keeps `plan`. Returns 0 or -errno. */
int mount_tree_build(const struct sentry_plan *plan, struct fs_context **out, struct error *error);

/*
 * Replaces all files by those of `snapshot`, which it takes over, and generates csbx's own again. No guest
 * but the init may be left. Returns 0 or -errno.
 */
int mount_tree_roll_back(struct snapshot_reader *snapshot, struct error *error);
