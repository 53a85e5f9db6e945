/*
 * The overlay, like Linux's overlayfs with metacopy and redirect_dir: a tmpfs whose nodes can stand for files
 * of a lower tree, which is never written.
 *
 * A node for a lower file mirrors it, and lives only while it is in use. Before any change it is copied up:
 * it takes its own copy of the attributes, gets an entry in its directory (and so on up to the root), and
 * from then on is an ordinary tmpfs node. Its contents are copied only when they are about to change. A
 * directory keeps its lower directory for the names that it has no entry for, so it can be renamed whole. A
 * removed name leaves a whiteout entry.
 *
 * An overlay can lie on a snapshot too (sentry/fs/snapshot/restore.h), which stands between its entries and
 * its lower tree. One with no lower tree is a tmpfs that can do so.
 */
#pragma once

#include "protocol/snapshot/reader.h"
#include "sentry/fs/tmpfs/node.h"

/* Numbers of new files start here: above those of real disks, and still exact as JavaScript numbers. */
#define FIRST_OWN_NUMBER (UINT64_C(1) << 48)

struct overlay {
    struct tmpfs upper;
    struct map mirrors; /* by lower inode, so that hard links stay one file */
    struct list nodes;
    struct dentry *lower_root; /* may be NULL */
    uint32_t lower_device;
    uint64_t first_own_number;
    struct snapshot_mount *snapshots;           /* NULL unless the sandbox has snapshots */
    bool had_writable_mapping, had_linked_file; /* without these, a capture need not look for one */
    struct origins *origins;                    /* NULL unless its changes are to be exported */
};

/* A node's number in one capture's table. */
struct capture_mark {
    uint32_t capture, number;
};

struct overlay_node {
    struct tmpfs_node upper;
    struct list link;
    struct dentry *lower;    /* NULL for a file made here */
    struct map_node node;    /* in `mirrors`, or with `saved` among the restored nodes */
    struct list unsent_link; /* while `unsent` */
    /* Its record in the snapshot. The number is 0 if it has none. */
    struct snapshot_directory saved;
    /* Both marks are cleared when the bytes change. */
    struct capture_mark last_capture, earlier_capture;

    bool in_mirrors : 1;
    bool mirrors_attributes : 1, mirrors_bytes : 1;
    bool pinned : 1; /* cannot be renamed: it is above a mount that --changes or snapshots record by path */
    bool derived_number : 1; /* the inode number is the lower file's, or a hash of the path */

    bool only_saved : 1;  /* it has not been copied up, and so lives only while it is in use */
    bool saved_bytes : 1; /* its bytes are still the snapshot's, */
    bool saved_whole : 1; /* in a file of their own, which guests may map */
    bool generated : 1;   /* csbx made it, and no guest */
    bool has_generated_child : 1, renamed : 1;
    bool awaits_attributes : 1; /* a rollback kept it for a mount, and csbx may generate it again */

    bool mapped_at_capture : 1;
    bool unsent : 1; /* a capture still needs its bytes, so writers wait */
    bool has_waiter : 1;
};

static inline struct overlay_node *overlay_node(const struct dentry *dentry)
{
    return container_of(tmpfs_node(dentry), struct overlay_node, upper);
}

static inline struct overlay *overlay_of(const struct overlay_node *node)
{
    return container_of(tmpfs_of(&node->upper), struct overlay, upper);
}

/* Whether the bytes are still those of the lower file or of the snapshot. */
static inline bool overlay_borrows_bytes(const struct overlay_node *node)
{
    return node->mirrors_bytes || node->saved_bytes;
}

/* overlay.c */

/* A node in no directory, with the caller's reference alone. NULL without memory. */
struct overlay_node *overlay_node_create(struct overlay *overlay, const struct inode_spec *spec);
/*
 * Marks a node as made by csbx, as `name` in `dir`, or with `dir` NULL as the root. It gets the same inode
 * number each time that it is made there.
 */
void overlay_mark_generated(struct overlay_node *node, struct overlay_node *dir, const char *name);
/* Makes a node that is in no map, and has no reference to itself, the mirror of `lower`. */
void overlay_start_mirroring(struct overlay_node *node, struct dentry *lower);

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
/* Whether a helper thread is copying any file's bytes. */
bool overlay_is_copying(void);
/*
 * Records that a guest is about to map the lower file, so that a later copy-up moves the mapping to the copy.
 */
void overlay_note_mapped(const struct overlay_node *node);

/* overlay_file.c */

int overlay_open(struct caller *caller, struct file *file);
/* Opens the lower file, or the snapshot's bytes, for reading. The caller owns `*out`. Returns 0 or -errno. */
int overlay_open_lower(struct caller *caller, const struct overlay_node *node, struct file **out);
