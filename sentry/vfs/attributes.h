/*
 * Reading and changing an inode's attributes, with Linux's permission checks. All return 0 or -errno. Linux:
 * fs/stat.c, fs/attr.c and fs/xattr.c.
 */
#pragma once

#include "sentry/vfs/mount.h"

int vfs_stat(struct caller *caller, const struct path *path, struct stat *out);
int vfs_statx(struct caller *caller, const struct path *path, struct statx *out);
int vfs_statfs(const struct path *path, struct statfs *out);
/* `target` has PATH_MAX bytes. */
int vfs_readlink(struct caller *caller, const struct path *path, char *target);

int vfs_chmod(struct caller *caller, const struct path *path, mode_t mode);
/* -1 leaves an id as it is. */
int vfs_chown(struct caller *caller, const struct path *path, uid_t uid, gid_t gid);
int vfs_set_times(struct caller *caller, const struct path *path, const struct timespec times[2]);
/* The caller has checked that the file may be written. */
int vfs_truncate(struct caller *caller, const struct path *path, off_t size);
/* Clears the set-id bits that a write by this caller must clear. */
int vfs_drop_privileges(struct caller *caller, struct dentry *dentry);

/* These check permissions, and then call the inode operations of the same names. */
int vfs_xattr_get(struct caller *caller, const struct path *path, const char *name, struct buffer *out);
int vfs_xattr_list(struct caller *caller, const struct path *path, struct buffer *out);
int vfs_xattr_set(struct caller *caller, const struct path *path, const char *name, const void *value,
                  size_t size, int flags);
