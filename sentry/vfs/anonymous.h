/*
 * Files that are in no directory: pipes, sockets, eventfds and the like. They all belong to one internal
 * mount. Linux: fs/anon_inodes.c, pipefs and sockfs.
 */
#pragma once

#include "sentry/vfs/file.h"

/*
 * Makes an inode that belongs to `caller`, and a path for it. `name` is what /proc/PID/fd shows; for S_IFIFO
 * and S_IFSOCK it is followed by ":[inode number]". The caller owns `*out`. Returns 0 or -ENOMEM.
 */
int anonymous_path_create(struct caller *caller, const char *name, mode_t mode, struct path *out);

/* The same for an inode that the caller has allocated, which it hands over even on failure. */
int anonymous_path_adopt(struct caller *caller, const char *name, mode_t mode, struct inode *inode,
                         const struct inode_ops *ops, struct path *out);

/*
 * A file on such a path; `mode` is 0600 with no type for "anon_inode:[eventfd]" and the like. The caller sets
 * `ops`, `data` and `queue`. NULL without memory.
 */
struct file *anonymous_file_create(struct caller *caller, const char *name, mode_t mode, int flags);

/* A file without a type, with `ops` and `size` zeroed bytes of `data`, which its `release` frees. */
struct file *anonymous_file_with_data(struct caller *caller, const char *name, int flags,
                                      const struct file_ops *ops, size_t size);
/* A `release` for such a file that has nothing else to undo. */
void anonymous_free_data(struct file *file);
