/*
 * hostfs's internals. A node stands for one host inode, identified by device and number. Its handle is a host
 * descriptor of that inode, which the descriptor cache (fd_cache.h) may close and which is then reopened by
 * name.
 */
#pragma once

#include "sentry/fs/disk.h"
#include "sentry/fs/fd_cache.h"
#include "sentry/fs/hostfs/hostfs.h"
#include "sentry/vfs/file.h"

/* What the host shows for an id that the user namespace does not map. */
#define HOSTFS_UNMAPPED_ID 65534

struct hostfs {
    struct filesystem fs;
    struct hostfs_options options;
    int tree;
    struct inode *root;
    struct map nodes; /* by device and number */
};

struct hostfs_growth {
    struct disk_account contents, names;
    bool counted;  /* `contents` has recorded the file's original size */
    bool nameless; /* its last name has gone, or it never had one */
    bool ever_mapped;
    bool holds_node;
};

struct hostfs_watch {
    struct list link;
    struct map_node node;
    bool listed;
    int fd; /* -1 if the directory cannot be watched */
    unsigned requests;
    uint64_t version; /* zero after a change */
};

struct hostfs_node {
    struct inode inode;
    struct map_node node;
    uint64_t fetched; /* caller_clock() when the attributes were fetched */
    struct cached_fd handle;
    struct list open_files;
    struct hostfs_growth growth;
    struct hostfs_watch watch;
};

/* `data` of an open file. */
struct hostfs_file {
    struct list link;
    int fd;
    off_t listed_to; /* where the host's descriptor of a directory stands */
    bool noatime;    /* O_NOATIME, as last asked of the host */
};

extern const struct inode_ops hostfs_inode_ops;

static inline struct hostfs_node *hostfs_node(const struct dentry *dentry)
{
    return container_of(dentry->inode, struct hostfs_node, inode);
}

static inline struct hostfs *hostfs_of(const struct inode *inode)
{
    return container_of(inode->fs, struct hostfs, fs);
}

/* Marks the cached attributes as stale. */
static inline void hostfs_mark_stale(const struct dentry *dentry)
{
    hostfs_node(dentry)->fetched = 0;
}

/* Returns -EACCES if only public files may be read, and "others" lack the S_IROTH or S_IXOTH in `access`. */
int hostfs_check_public(struct caller *caller, struct dentry *dentry, mode_t access);

/* The inode for `name` in the host directory `dir`, or with an empty name for `dir` itself. */
int hostfs_node_find(struct hostfs *fs, int dir, const char *name, struct inode **out);
void hostfs_node_release(struct inode *inode);
int hostfs_refresh(struct caller *caller, struct dentry *dentry);

/* A descriptor of the inode, possibly O_PATH, that the caller does not own; or -errno. */
int hostfs_handle(struct dentry *dentry);
/* Gives the cache `fd` as the inode's handle. */
void hostfs_keep_handle(struct inode *inode, int fd);
/* Opens the inode. Returns the descriptor or -errno: -ESTALE if its name has come to mean another file. */
int hostfs_open_inode(struct dentry *dentry, int flags);

int hostfs_open(struct caller *caller, struct file *file);
int hostfs_open_path(struct file *file);
/* Removes the set-id bits and capabilities of a file in a volume. Returns 0 or -errno. */
int hostfs_drop_privileges(struct dentry *dentry, int fd);

/* acl.c */
int hostfs_acl_get(struct caller *caller, struct dentry *dentry, const char *name, struct buffer *out);
/*
 * Checks a list that is to be set, or with `*value` NULL removed, and points `*value` at what the host is to
 * get. Returns 1, or 0 if the file has that list already, or -errno.
 */
int hostfs_acl_prepare(struct dentry *dentry, const char *name, const void **value, size_t size);

/* socket_file.c */
/* Has a host socket bound to a new file, and marks that as a guest's. Returns 0 or -errno. */
int hostfs_bind_socket(int dir, const char *name, const struct inode_spec *spec);
/* The modification time to give a socket's file, so that it neither gains nor loses that mark. */
struct timespec hostfs_socket_time(const struct inode *inode, struct timespec wanted);

/* version.c */
uint64_t hostfs_version(struct caller *caller, struct dentry *dir);
/* Invalidates the directory's version, because it may have changed. */
void hostfs_invalidate_version(struct hostfs_node *node);
void hostfs_unwatch(struct hostfs_node *node);

/* growth.c */
/* The account for a change of the file's contents. Call hostfs_growth_changed() after it. */
struct disk_account *hostfs_account(struct caller *caller, struct dentry *dentry);
void hostfs_growth_changed(struct inode *inode);
void hostfs_name_added(struct inode *inode);
/* Call before the inode's link count is updated. */
void hostfs_name_removed(struct dentry *dentry);
/* Stops charging for a file that has no name and is no longer in use. */
void hostfs_growth_review(struct dentry *dentry);
