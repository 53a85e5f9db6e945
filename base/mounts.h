/* Creates, restricts and enters mounts on the host, with Linux's new mount API. */
#pragma once

#include <sys/mount.h>

#include "base/macros.h"

/*
 * These keep a guest's device nodes and set-id files from taking effect on the host, even under a compromised
 * sentry.
 */
#define MOUNTS_INERT (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)

/* A detached copy of the tree at `path` with these MOUNT_ATTR_ flags added. Returns it or -errno. */
int mounts_detach(const char *path, bool recursive, uint64_t attributes);
/* A detached new file system. `options` are pairs of key and value, ended by NULL. Returns it or -errno. */
int mounts_create(const char *type, const char *const *options, unsigned attributes);
/* Adds MOUNT_ATTR_ flags, and keeps what is mounted on it from spreading. Returns 0 or -errno. */
int mounts_restrict(int mount, bool recursive, uint64_t attributes);
bool mounts_is_directory(int tree);

/* Makes an attached mount the root (-1 for an empty one), and lets go of all else. Return 0 or -errno. */
int mounts_pivot(int root);
int mounts_pivot_to_empty_root(void);

/*
 * Makes the mount that an absolute `directory` is on read-only, also for files that are open. Returns 0 or
 * -errno.
 */
int mounts_seal_around(const char *directory);
