/*
 * Permission checks on files, by the guest's credentials. Nothing backs them up: the host sees only the
 * sentry, which may do far more. Linux: inode_permission(), may_create() and may_delete() in fs/namei.c.
 */
#pragma once

#include <unistd.h>

#include "sentry/vfs/mount.h"

/* `access` is R_OK, W_OK and X_OK. All return 0 or -errno. */
int permission_check(struct caller *caller, struct dentry *dentry, int access);
/* The mode bits and capabilities alone. */
int permission_check_mode(const struct creds *creds, const struct inode *inode, int access);
/* Also applies the mount's read-only and noexec flags. */
int permission_check_path(struct caller *caller, const struct path *path, int access);

/* The caller owns the inode, or may act as if it did. */
bool permission_is_owner(const struct creds *creds, const struct inode *inode);
int permission_check_writable_mount(const struct path *path);
/* May a name be added to `dir`? */
int permission_check_create(struct caller *caller, const struct path *dir);
/* May `victim` be taken out of `dir`? */
int permission_check_remove(struct caller *caller, const struct path *dir, const struct dentry *victim);
