/*
 * Emptying an overlay in place, for a rollback. The pinned nodes, which are the roots and points of mounts
 * and the directories above those, keep their identity and are given new contents. So no mount moves,
 * whatever the snapshot has at its place. All that return int give 0 or -errno.
 */
#pragma once

#include "sentry/fs/snapshot/mounts.h"

/* Unlinks the dentries of all but the pinned nodes. */
void reset_dentries(struct overlay *overlay);
/* Frees the nodes. Those that are still referenced become empty files and directories without links. */
void reset_nodes(struct overlay *overlay);

/* Fills the root again, from the mount's tree if it has one. */
int reset_root(struct snapshot_mount *mount);
/* Fills the pinned nodes on the way to `dentry`, which may be NULL or of any file system. */
int reset_path(struct dentry *dentry);
