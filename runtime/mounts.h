/*
 * The host's side of the config's mounts, made by the broker in its own mount namespace. The sentry gets each
 * as a detached mount, out of which ".." does not lead. The broker assembles the same into its own root.
 */
#pragma once

#include "sentry/sentry.h"

/* On the host these keep a guest's files from meaning anything, even to a broken sentry. */
#define MOUNTS_INERT (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)

/*
 * Fills in the setup's mounts and system files. `*view` is the root to be, or -1 for an empty one. Returns 0
 * or -errno.
 */
int mounts_prepare(struct sentry_setup *setup, int *view, struct error *error);

/* A detached copy of the tree at `path` with these MOUNT_ATTR_ flags added. Returns it or -errno. */
int mounts_detach(const char *path, bool recursive, uint64_t attributes);
/* A detached new file system. `options` are pairs of key and value, ended by NULL. Returns it or -errno. */
int mounts_create(const char *type, const char *const *options, unsigned attributes);
/* Adds MOUNT_ATTR_ flags, and keeps what is mounted on it from spreading. Returns 0 or -errno. */
int mounts_restrict(int mount, bool recursive, uint64_t attributes);
bool mounts_is_folder(int tree);

/* Makes an attached mount the root (-1 for an empty one), and lets go of all else. Return 0 or -errno. */
int mounts_pivot(int root);
int mounts_pivot_to_empty_root(void);

/* Makes the mount that an absolute `folder` is on read-only, also for files that are open. Returns 0 or
 * -errno. */
int mounts_seal_around(const char *folder);
