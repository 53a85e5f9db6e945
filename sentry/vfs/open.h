/* Opening files by name or by path. The caller owns `*out`. All return 0 or -errno. */
#pragma once

#include "sentry/vfs/file.h"
#include "sentry/vfs/walk.h"

/* The parts of opening that are the same whichever file system holds the inode. Set once at start. */
struct special_files {
    int (*open_fifo)(struct caller *caller, struct file *file);
    int (*open_device)(struct caller *caller, struct file *file);
    /* Returns -EAGAIN while somebody's lease on a regular file stands in the way. */
    int (*break_leases)(struct inode *inode, bool for_writing);
};
void vfs_set_special_files(const struct special_files *special);

/* open(2). `location->flags` holds only openat2's restrictions. */
int vfs_open(struct caller *caller, const struct location *location, int flags, mode_t mode,
             struct file **out);

/* Opens what is already found, without checking permissions. */
int vfs_open_path(struct caller *caller, const struct path *path, int flags, struct file **out);
