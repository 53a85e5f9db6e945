/*
 * The overlay, like Linux's overlayfs with metacopy and redirect_dir: a tmpfs whose nodes can stand for files
 * of a lower tree, which is never written.
 *
 * A node for a lower file mirrors it, and lives only while it is in use. Before any change it is copied up:
 * it takes its own copy of the attributes, gets an entry in its directory (and so on up to the root), and
 * from then on is an ordinary tmpfs node. Its contents are copied only when they are about to change. A
 * directory keeps its lower directory for the names that it has no entry for, so it can be renamed whole. A
 * removed name leaves a whiteout entry.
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
    bool pinned; /* cannot be renamed: it is above an exported mount, whose changes are recorded by path */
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
/* Removes the node from `mirrors`, so that no later lookup of its lower inode finds it. */
void overlay_leave_mirrors(struct overlay_node *node);

/* overlay_copy.c */

/* Copies up the attributes and the name, but not the contents. Returns 0 or -errno. */
int overlay_copy_up(struct caller *caller, struct dentry *dentry);

/* overlay_bytes.c */

/*
 * As overlay_copy_up(), and also copies the first `keep` bytes. Returns FILE_BUSY while a helper thread is
 * copying.
 */
int overlay_copy_up_with_bytes(struct caller *caller, struct dentry *dentry, off_t keep);
/*
 * Records that a guest is about to map the lower file, so that a later copy-up moves the mapping to the copy.
 */
void overlay_note_mapped(const struct overlay_node *node);

/* overlay_file.c */

int overlay_open(struct caller *caller, struct file *file);
/* Opens the lower file for reading. The caller owns `*out`. Returns 0 or -errno. */
int overlay_open_lower(struct caller *caller, const struct overlay_node *node, struct file **out);
