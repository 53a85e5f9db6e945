/*
 * POSIX ACLs. A file system stores them as extended attributes, and keeps a stored list in step with the mode
 * when that changes. The VFS validates them, applies them in permission checks, and hands a directory's
 * default list to new files; a host-backed file system does the last itself. All return 0 or -errno. Linux:
 * fs/posix_acl.c.
 */
#pragma once

#include "base/acl.h"
#include "sentry/vfs/dentry.h"

/*
 * Decides for a caller who is not the owner, without regard to capabilities. Returns -ENODATA if the file has
 * no list, so that its mode decides.
 */
int acl_check_access(struct caller *caller, struct dentry *dentry, int access);

/* setxattr for either list. With `value` NULL or without entries, it removes the list. */
int acl_set(struct caller *caller, struct dentry *dentry, const char *name, const void *value, size_t size);

/*
 * Limits the mode of a file that is to be made in `dir` by that one's default list, or else by the umask.
 * Appends to `inherited` what acl_inherit() is to be given once the file exists.
 */
int acl_prepare_creation(struct caller *caller, struct dentry *dir, mode_t *mode, struct buffer *inherited);
int acl_inherit(struct caller *caller, struct dentry *made, struct buffer *inherited);
