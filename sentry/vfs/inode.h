/*
 * Inodes, and the operations that a file system implements. The file system allocates an inode, and frees it
 * in `release` once the last reference has gone. Linux: struct inode and struct inode_operations.
 *
 * The VFS checks permissions, types, names and read-only mounts before it calls an operation; operations only
 * do the work. All return 0 or -errno unless they say otherwise. One that is NULL gives the errno that Linux
 * gives for a file system without it.
 */
#pragma once

#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/buffer.h"
#include "base/list.h"
#include "sentry/vfs/caller.h"

struct dentry;
struct file;
struct inode;
struct listing;
struct path;

struct filesystem {
    const char *type; /* as /proc/mounts shows it */
    long magic;
    uint32_t device;
    bool host_backed; /* events and locks go through the host, where others may use the same files */
    /* Fills in the figures; the type and flags are the VFS's. May be NULL. */
    int (*statfs)(struct dentry *dentry, struct statfs *out);
};

/* Gives the file system a device number of its own. */
void filesystem_init(struct filesystem *fs, const char *type, long magic);

/* Makes the file of a socket in a host directory, by binding a host socket there. */
struct socket_binder {
    int (*bind)(struct socket_binder *binder, int directory, const char *name);
};

/* A file to be created. Umask, ownership and set-gid inheritance are already applied. */
struct inode_spec {
    mode_t mode; /* with the type */
    uid_t uid;
    gid_t gid;
    dev_t device;                 /* of a device node */
    const char *target;           /* of a symlink */
    struct socket_binder *binder; /* of a socket that may be reached from outside the sandbox */
};

enum {
    CHANGE_MODE = 1,
    CHANGE_UID = 2,
    CHANGE_GID = 4,
    CHANGE_SIZE = 8,
    CHANGE_TIMES = 16,
};

struct inode_change {
    unsigned what;
    mode_t mode; /* without the type */
    uid_t uid;
    gid_t gid;
    off_t size;
    struct timespec times[2]; /* access and modification, with UTIME_NOW and UTIME_OMIT */
};

/* See sentry/vfs/cacheability.h. */
enum cacheability {
    UNCACHEABLE,
    CACHEABLE, /* only the sentry can change it */
};

enum aspect {
    ASPECT_NAMES, /* what a directory's names lead to, with the targets of its symlinks, and its own mode and
                     owner */
    ASPECT_CONTENTS, /* an inode's attributes and bytes */
};

struct inode_ops {
    /* Gives a new reference to a child. While an inode is referenced, lookups of it must give that object. */
    int (*lookup)(struct caller *caller, struct dentry *dir, const char *name, struct inode **out);
    /* Adds all children with listing_add(). Needed by directories whose files use `listing_file_ops`. */
    int (*list)(struct caller *caller, struct dentry *dir, struct listing *listing);

    /* With `name` NULL, makes a regular file that has no name yet. */
    int (*create)(struct caller *caller, struct dentry *dir, const char *name, const struct inode_spec *spec,
                  struct inode **out);
    int (*link)(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name);
    /* Unlinks a file, or a directory if it is empty. */
    int (*remove)(struct caller *caller, struct dentry *victim);
    /* `replaced` is what has the name now, or NULL. `flags` may hold RENAME_NOREPLACE or RENAME_EXCHANGE. */
    int (*rename)(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name,
                  struct dentry *replaced, unsigned flags);

    /* Writes a string of less than PATH_MAX bytes. */
    int (*readlink)(struct caller *caller, struct dentry *link, char *target);
    /* For links such as /proc/PID/fd/N, which lead to an object and not to a name. The caller owns `*out`. */
    int (*jump)(struct caller *caller, struct dentry *link, struct path *out);

    /*
     * Sets the `ops`, and as needed the `data` and `queue`, of a new file for a regular file, a directory or
     * an anonymous inode. Without it a directory gets `listing_file_ops`.
     */
    int (*open)(struct caller *caller, struct file *file);
    /*
     * The same for O_PATH, for a file system that must hold on to something. Only `release` is ever called.
     */
    int (*open_path)(struct file *file);

    /*
     * Updates the inode's attributes, for a file system where they can change without the sentry's knowledge.
     */
    int (*refresh)(struct caller *caller, struct dentry *dentry);
    /*
     * A number that changes whenever a directory's names, mode or owner are changed from outside, or zero if
     * that could go unnoticed. With any other, the inode's mode and owner are up to date.
     */
    uint64_t (*version)(struct caller *caller, struct dentry *dir);
    /* CACHEABLE if every change to that aspect, from now on, leads to cacheability_note_change(). */
    enum cacheability (*cacheability)(struct dentry *dentry, enum aspect aspect);
    /*
     * For an overlay: the inode's lower dentry, if an outside change to that shows in the inode, or with
     * `name`, in that child of it. Otherwise NULL. The empty name stands for a child that is yet to come.
     */
    struct dentry *(*followed)(struct inode *inode, const char *name);
    /* Whether the VFS is to update the inode's access time: see access_time.h. */
    bool (*stores_access_time)(const struct dentry *dentry);
    /* Replaces the check of the mode bits; `access` is R_OK, W_OK and X_OK. */
    int (*permit)(struct caller *caller, struct dentry *dentry, int access);
    int (*change)(struct caller *caller, struct dentry *dentry, const struct inode_change *change);

    /* `get` and `list` append to `out`. `set` removes the attribute when `value` is NULL. */
    int (*xattr_get)(struct caller *caller, struct dentry *dentry, const char *name, struct buffer *out);
    int (*xattr_list)(struct caller *caller, struct dentry *dentry, struct buffer *out);
    int (*xattr_set)(struct caller *caller, struct dentry *dentry, const char *name, const void *value,
                     size_t size, int flags);

    /* A host descriptor for the inode, valid until the next VFS call. For host-backed file systems. */
    int (*host_handle)(struct dentry *dentry);

    /* Frees the inode once nothing refers to it. */
    void (*release)(struct inode *inode);
};

enum attachment_kind {
    ATTACHED_PIPE,
    ATTACHED_SOCKET,
    ATTACHED_LOCKS,
    ATTACHED_WATCHES,
};

/*
 * Optional state of an inode, such as its locks or watches. The owner of the attachment keeps the inode
 * referenced while it is attached.
 */
struct attachment {
    enum attachment_kind kind;
    struct attachment *next;
};

struct inode {
    const struct inode_ops *ops;
    struct filesystem *fs;
    struct attachment *attachments;
    struct dentry *dentry; /* a directory's dentry, while it has one */
    unsigned references;
    unsigned open_files; /* not counting O_PATH */
    int writers; /* how many files have it open for writing or, if negative, how many processes run it */
    /* Guests read and search it with the rights of csbx's user alone, so the host applies its ACL. */
    bool host_checks_reads;

    uint64_t number;
    uint32_t device; /* st_dev */
    uint32_t special_device;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint32_t links;
    off_t size;
    uint64_t blocks; /* of 512 bytes */
    struct timespec accessed, modified, changed, born;
};

/* Starts an inode with one reference, one link (two for a directory), a new number and the present time. */
void inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops,
                const struct inode_spec *spec);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);

/* The time for a timestamp. */
struct timespec inode_now(void);
/* Has inode_now() give this time, for changes that a guest made earlier, until it is called with NULL. */
void inode_fix_time(const struct timespec *time);
/*
 * Returns less than, equal to or more than zero, as strcmp() does. It also orders the times, which a guest
 * can set, that overflow time_from_timespec().
 */
int inode_compare_times(struct timespec time, struct timespec other);
void inode_touch_modified(struct inode *inode);
/* Applies all of a change but its size. Serves as `change` for an inode that is only attributes. */
int inode_change_attributes(struct caller *caller, struct dentry *dentry, const struct inode_change *change);

void inode_attach(struct inode *inode, struct attachment *attachment, enum attachment_kind kind);
void inode_detach(struct inode *inode, struct attachment *attachment);
struct attachment *inode_attachment(const struct inode *inode, enum attachment_kind kind);
