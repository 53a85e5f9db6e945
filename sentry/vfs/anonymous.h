/* Files that are in no folder: pipes, sockets, eventfds and their kin. */
#pragma once

#include "sentry/vfs/file.h"

/*
 * A path for a new inode of the caller's. `name` is what /proc/PID/fd shows; for S_IFIFO and S_IFSOCK it is
 * followed by ":[inode number]". The caller owns `*out`. Returns 0 or -ENOMEM.
 */
int anonymous_path_create(struct caller *caller, const char *name, mode_t mode, struct path *out);

/*
 * A file on such a path; `mode` is 0600 with no type for "anon_inode:[eventfd]" and the like. The caller sets
 * `ops`, `data` and `queue`. NULL without memory.
 */
struct file *anonymous_file_create(struct caller *caller, const char *name, mode_t mode, int flags);
