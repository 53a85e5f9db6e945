/*
 * Builds the audit records of opens and of changes to files, and hands them to the `audit` callback. Without
 * an audit log, each of these hooks costs one branch. Linux: the audit_inode() calls in fs/namei.c.
 */
#pragma once

#include "sentry/vfs/callbacks.h"
#include "sentry/vfs/walk.h"

/* A path or, if `name` is set, the entry of that name in the directory `path`. The entry need not exist. */
struct place {
    const struct path *path;
    const char *name;
};

#define PLACE_MAX_BYTES MIB

/* Replaces the contents of `out` with the place's name from the real root, whatever the caller's root is. */
void place_format(struct place place, struct buffer *out);

/* Call these three only if `vfs_callbacks->logs_audit`. `result` is 0 or -errno. */
void vfs_audit_open(const struct caller *caller, enum audit_action access, const struct path *path);
/* For an open or exec that failed, perhaps before its path was resolved. */
void vfs_audit_failure(const struct caller *caller, enum audit_event event, enum audit_action access,
                       const struct location *location, int result);
/* `target` is the new name of a rename, the old one of a link, or only a `name`: the text of a symlink. */
void vfs_audit_record_change(const struct caller *caller, enum audit_action action, struct place place,
                             struct place target, int result);

/* These two return `result`. */
static inline int vfs_audit_change(const struct caller *caller, enum audit_action action, struct place place,
                                   struct place target, int result)
{
    if (vfs_callbacks->logs_audit)
        vfs_audit_record_change(caller, action, place, target, result);
    return result;
}

static inline int vfs_audit_attribute(const struct caller *caller, enum audit_action action,
                                      const struct path *path, int result)
{
    return vfs_audit_change(caller, action, (struct place){path, NULL}, (struct place){0}, result);
}

static inline void vfs_audit_rewritten(const struct inode *inode)
{
    if (vfs_callbacks->file_rewritten)
        vfs_callbacks->file_rewritten(inode);
}
