/*
 * tmpfs's internals, which the overlay builds on. A node is an inode with its contents; an entry is a name in
 * a directory.
 */
#pragma once

#include "sentry/fs/tmpfs/host_file.h"
#include "sentry/fs/tmpfs/tmpfs.h"

#define SMALL_FILE_BYTES (128 * KIB)
/* What an entry adds to its directory's size, as in Linux. */
#define TMPFS_ENTRY_SIZE 20
#define TMPFS_EMPTY_DIRECTORY_SIZE (2 * (off_t)TMPFS_ENTRY_SIZE)

struct tmpfs {
    struct filesystem fs;
    const struct inode_ops *ops;
    size_t node_bytes; /* at least sizeof(struct tmpfs_node) */
    int backing;
    bool scratch;
    bool on_disk; /* a scratch directory can be in memory too */
    uint64_t inodes, max_inodes;
    uint64_t max_pages;                   /* zero if it has no size of its own */
    uint64_t small_pages, promised_pages; /* of the files whose bytes are in the sentry, and of the others */
    struct list small_files;
    struct map entries; /* of all directories, by directory and name */
    bool tracks_changes;
    bool changed_linked_file; /* some node that is `linked_below` has changed */
};

/*
 * A node that has links holds a reference to itself, since in an overlay some links have no entry. Each entry
 * holds a reference too, since names that the host adds to the lower tree can bring the link count to zero
 * early.
 */
struct tmpfs_node {
    struct inode inode;
    struct tmpfs_xattr *xattrs;
    /* A sandbox may have millions of nodes, so these are packed. */
    uint32_t stored;              /* how many of a small file's bytes; the rest, up to the size, are zeroes */
    uint32_t segment_offset : 21; /* where they are in `segment` */
    uint32_t charged_pages : 8;   /* for them, against the disk ceiling */
    bool is_spilled : 1;
    bool changed : 1; /* by a guest: its bytes, attributes or names */
    bool
        linked_below : 1; /* in an overlay: the lower file has several names, not all of which need entries */
    union {
        struct {
            struct list entries;
            bool keeps_whiteouts;
        };
        char *target;
        struct {
            union {
                char *bytes;
                struct tmpfs_segment *segment; /* has them instead, while `is_spilled` */
            };
            struct list small_link;       /* while any are stored */
            struct tmpfs_host_file *host; /* NULL until the contents move to the host */
        };
    };
};

struct tmpfs_entry {
    struct map_node node;
    struct list link;
    struct tmpfs_node *dir;
    struct tmpfs_node *child; /* NULL in a whiteout, which says that the name has been removed */
    char name[];
};

static inline struct tmpfs_node *tmpfs_node(const struct dentry *dentry)
{
    return container_of(dentry->inode, struct tmpfs_node, inode);
}

static inline struct tmpfs *tmpfs_of(const struct tmpfs_node *node)
{
    return container_of(node->inode.fs, struct tmpfs, fs);
}

static inline void tmpfs_note_change(struct tmpfs_node *node)
{
    node->changed = tmpfs_of(node)->tracks_changes;
    tmpfs_of(node)->changed_linked_file |= node->changed && node->linked_below;
}

extern const struct inode_ops tmpfs_inode_ops;
extern const struct file_ops tmpfs_file_ops;

/* tree.c */
int tmpfs_init(struct tmpfs *fs, const struct tmpfs_options *options);
/* A node in no directory, with the caller's reference alone. NULL without memory. */
struct tmpfs_node *tmpfs_node_create(struct tmpfs *fs, const struct inode_spec *spec);
struct tmpfs_entry *tmpfs_entry_find(const struct tmpfs_node *dir, const char *name);
/* Points the name at `child`, and changes no link count. Returns 0 or -ENOSPC. */
int tmpfs_entry_set(struct tmpfs_node *dir, const char *name, struct tmpfs_node *child);
/* Removes the name without leaving a whiteout, and changes no link count. */
void tmpfs_entry_destroy(struct tmpfs_entry *entry);

/* file.c */
int tmpfs_open(struct caller *caller, struct file *file);

/* contents.c */
int tmpfs_refresh(struct caller *caller, struct dentry *dentry);
int tmpfs_refresh_node(struct tmpfs_node *node);
enum cacheability tmpfs_cacheability(struct dentry *dentry, enum aspect aspect);
void tmpfs_note_modified(struct tmpfs_node *node);
/* As in `struct file_ops`. Only a small file has any. */
size_t tmpfs_credit(const struct tmpfs_node *node);
ssize_t tmpfs_read(struct tmpfs_node *node, struct io *io, off_t offset);
ssize_t tmpfs_write(struct tmpfs_node *node, struct io *io, off_t offset);
int tmpfs_resize(struct tmpfs_node *node, off_t size);
int tmpfs_allocate(struct tmpfs_node *node, int mode, off_t offset, off_t length);
off_t tmpfs_seek_data_or_hole(struct tmpfs_node *node, off_t offset, int whence);
/* Returns a new host descriptor with `access` for a guest to map, or -errno. */
int tmpfs_open_for_mapping(struct tmpfs_node *node, int access);
/*
 * Gives the node a host file, which is about to be filled or mapped as far as `end`. Returns its descriptor,
 * which the caller does not own, or -errno.
 */
int tmpfs_prepare_on_host(struct tmpfs_node *node, uint64_t end);
/*
 * Charges `bytes` that the caller is about to add to the host file itself. Returns 0, or -errno if there is
 * no room.
 */
int tmpfs_reserve(struct tmpfs_node *node, uint64_t bytes);
/* The node's host memfd, or -1. */
int tmpfs_memfd_of(const struct tmpfs_node *node);
void tmpfs_free_contents(struct tmpfs_node *node);

/* small_files.c */
/* Changes how many bytes are stored. New ones are not initialised. Cannot fail for zero. */
int small_file_resize(struct tmpfs_node *node, size_t stored);
/* Reads a spilled file back into `bytes`. Returns 0 or -errno. */
int small_file_load(struct tmpfs_node *node);
/* While `removing` is set, many files are about to go, so those that remain are not moved together. */
void small_files_expect_removals(bool removing);
/* Whether the cache can grow by so much without spilling. */
bool small_files_have_room(size_t bytes);
/* Both stay within SMALL_FILE_BYTES, and the first within what is stored. */
ssize_t small_file_read(struct tmpfs_node *node, struct io *io, size_t offset);
ssize_t small_file_write(struct tmpfs_node *node, struct io *io, size_t offset);

/* xattr.c */
int tmpfs_xattr_get(struct caller *caller, struct dentry *dentry, const char *name, struct buffer *out);
int tmpfs_xattr_list(struct caller *caller, struct dentry *dentry, struct buffer *out);
int tmpfs_xattr_set(struct caller *caller, struct dentry *dentry, const char *name, const void *value,
                    size_t size, int flags);
/* Append and add the attributes in a snapshot's form. The second returns 0 or -errno. */
void tmpfs_save_xattrs(const struct tmpfs_node *node, struct buffer *out);
int tmpfs_restore_xattrs(struct tmpfs_node *node, struct reader records);
/* Changing a file's bytes or owner takes its capabilities away. */
void tmpfs_drop_capabilities(struct tmpfs_node *node);
/* Brings the ACL, if there is one, in step with a new mode. */
void tmpfs_update_acl(struct tmpfs_node *node, mode_t mode);
void tmpfs_free_xattrs(struct tmpfs_node *node);
