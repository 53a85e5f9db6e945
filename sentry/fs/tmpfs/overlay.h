/*
 * The overlay: a tmpfs whose nodes can stand for files of a lower tree, which is never written.
 *
 * A node for a lower file mirrors it, and lives only while it is in use. Before any change it is copied up:
 * it takes the attributes for its own, enters its directory (and so on to the root), and from then on is an
 * ordinary tmpfs node. Its bytes follow only when they are about to change. A directory keeps its lower
 * directory for the names that it has no entry for, so it can be renamed whole, and a removed name leaves a
 * whiteout entry.
 */
#pragma once

#include "sentry/fs/tmpfs/node.h"

struct overlay {
    struct tmpfs upper;
    struct map mirrors; /* by lower inode, so that hard links stay one file */
    uint32_t lower_device;
    struct origins *origins; /* NULL unless its changes are to be exported */
};

struct overlay_node {
    struct tmpfs_node upper;
    struct dentry *lower;      /* NULL for a file made here */
    struct overlay_copy *copy; /* while its bytes are being copied */
    struct map_node node;
    bool in_mirrors;
    bool mirrors_attributes, mirrors_bytes;
    bool pinned; /* a directory above another exported mount, whose changes are recorded by their path */
};

static inline struct overlay_node *overlay_node(const struct dentry *dentry)
{
    return container_of(tmpfs_node(dentry), struct overlay_node, upper);
}

static inline struct overlay *overlay_of(const struct overlay_node *node)
{
    return container_of(tmpfs_of(&node->upper), struct overlay, upper);
}

/* overlay.c */

/* NULL for a dentry of any other file system. */
struct overlay_node *overlay_node_or_null(const struct dentry *dentry);
int overlay_refresh(struct caller *caller, struct dentry *dentry);
/* No later lookup of its lower inode is to give this node. */
void overlay_leave_mirrors(struct overlay_node *node);

/* overlay_copy.c */

/* Returns 0 or -errno. */
int overlay_copy_up(struct caller *caller, struct dentry *dentry);

/* overlay_bytes.c */

/* The same, with the first `keep` of its bytes. May also return FILE_BUSY. */
int overlay_copy_up_with_bytes(struct caller *caller, struct dentry *dentry, off_t keep);
/* A guest is about to map the lower file, and is to be given the copy instead once there is one. */
void overlay_note_mapped(const struct overlay_node *node);

/* overlay_file.c */

int overlay_open(struct caller *caller, struct file *file);
/* For reading. The caller owns `*out`. Returns 0 or -errno. */
int overlay_open_lower(struct caller *caller, const struct overlay_node *node, struct file **out);
