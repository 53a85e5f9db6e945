/*
 * Creating, linking, removing and renaming names, with all of Linux's checks. All return 0 or -errno. Linux:
 * vfs_mkdir(), vfs_rename() and the like in fs/namei.c.
 */
#pragma once

#include "sentry/vfs/walk.h"

/*
 * Makes a directory, symlink, node or empty file: `spec` gives the mode before the umask, and the device or
 * target. If `out` is not NULL, the caller owns `*out`.
 */
int vfs_make(struct caller *caller, const struct location *location, struct inode_spec spec,
             struct path *out);
/*
 * The same in a directory that is already found, where `name` is known to be free. NULL makes an unnamed
 * file.
 */
int vfs_make_in(struct caller *caller, const struct path *dir, const char *name, struct inode_spec spec,
                struct path *out);

int vfs_link(struct caller *caller, const struct path *from, const struct location *to);
int vfs_unlink(struct caller *caller, const struct location *location);
int vfs_rmdir(struct caller *caller, const struct location *location);
int vfs_rename(struct caller *caller, const struct location *from, const struct location *to, unsigned flags);
