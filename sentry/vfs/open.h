/*
 * Opening files by name or by path. The caller owns `*out`. All return 0 or -errno. Linux: fs/open.c, and
 * path_openat() in fs/namei.c.
 */
#pragma once

#include "sentry/vfs/file.h"
#include "sentry/vfs/walk.h"

/* open(2). `location->flags` holds only openat2's restrictions. */
int vfs_open(struct caller *caller, const struct location *location, int flags, mode_t mode,
             struct file **out);

/* Opens a path that is already resolved, without checking permissions. */
int vfs_open_path(struct caller *caller, const struct path *path, int flags, struct file **out);
