/*
 * Mounts and paths. Guests cannot mount, so the tree is built before they start and never freed. Linux:
 * struct vfsmount and struct path.
 */
#pragma once

#include <sys/mount.h>

#include "sentry/vfs/dentry.h"

struct mount {
    struct list link;     /* in `mount_list`, unless it is internal */
    struct mount *parent; /* NULL for the root and for an internal mount */
    struct dentry *point; /* in the parent */
    struct dentry *root;
    unsigned long flags; /* MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_NOSYMFOLLOW, and those for atime */
    const char *label;   /* what the mount tables give as its source; NULL for its type */
    int id;
};

/*
 * A dentry and the mount through which it was reached. It owns a reference to the dentry. A zeroed path is
 * empty.
 */
struct path {
    struct mount *mount;
    struct dentry *dentry;
};

/* In the order of mounting, the root first. */
extern struct list mount_list;

/* Mounts `root` on `at`, or with `at` NULL as the root of the tree. Takes references of its own. */
int mount_add(const struct path *at, struct dentry *root, unsigned long flags, struct mount **out);
/* Mounts `at` on itself read-only. Mounts below it stay as they are. */
int mount_read_only(const struct path *at);
/* The mount of pipes, sockets and other files that are in no directory. */
struct mount *mount_internal(void);

struct path path_get(const struct path *path);
void path_put(struct path *path);
#define AUTO_PATH CLEANUP(path_put)

static inline bool path_equal(const struct path *a, const struct path *b)
{
    return a->mount == b->mount && a->dentry == b->dentry;
}

/* Moves onto whatever is mounted here. */
void path_enter_mounts(struct path *path);
/* Moves to "..", but never above `root`. */
void path_up(struct path *path, const struct path *root);

/*
 * Writes the path as seen from `root` into `text`, of PATH_MAX bytes; an anonymous file gives its name, such
 * as "pipe:[7]". Returns the length, or -ENAMETOOLONG. `*reachable`, if wanted, says whether it is under
 * `root`.
 */
int path_format(const struct path *path, const struct path *root, char *text, bool *reachable);
/* The same as /proc shows it, with " (deleted)" where that applies. */
int path_describe(const struct path *path, const struct path *root, char *text);
/* Appends the whole path from the root of the tree, however long. That root itself adds nothing. */
void path_append(const struct path *path, struct buffer *out);
