#include "sentry/fs/hostfs/node.h"
#include "protocol/scratch_name.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/hidden.h"

static int fetch(int dir, const char *name, struct statx *out)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    return (int)errno_result(statx(dir, name, flags, STATX_BASIC_STATS | STATX_BTIME, out));
}

static uint32_t device_of(const struct statx *status)
{
    return (uint32_t)makedev(status->stx_dev_major, status->stx_dev_minor);
}

/* The host may give the number of a removed file to a new one, even of another type. */
static bool describes(const struct statx *status, const struct inode *inode)
{
    return status->stx_ino == inode->number && device_of(status) == inode->device &&
           (status->stx_mode & S_IFMT) == (inode->mode & S_IFMT);
}

static struct timespec time_of(struct statx_timestamp time)
{
    return (struct timespec){time.tv_sec, time.tv_nsec};
}

/* The sentry is root of its user namespace, which is how it sees the user that runs csbx. */
static uint32_t shown_id(const struct hostfs_options *options, uint32_t id, uint32_t stand_in)
{
    if (!options->stand_in.given)
        return id;
    if (id == HOSTFS_UNMAPPED_ID && options->in_user_namespace)
        return 0;
    return id ? id : stand_in;
}

static void store(struct hostfs_node *node, const struct statx *status)
{
    struct inode *inode = &node->inode;
    const struct hostfs_options *options = &hostfs_of(inode)->options;
    inode->number = status->stx_ino;
    inode->device = device_of(status);
    inode->special_device = (uint32_t)makedev(status->stx_rdev_major, status->stx_rdev_minor);
    inode->mode = status->stx_mode;
    inode->uid = shown_id(options, status->stx_uid, options->stand_in.uid);
    inode->gid = shown_id(options, status->stx_gid, options->stand_in.gid);
    inode->host_checks_reads =
        options->stand_in.given && options->in_user_namespace && status->stx_uid == HOSTFS_UNMAPPED_ID;
    inode->links = status->stx_nlink;
    inode->size = (off_t)status->stx_size;
    inode->blocks = status->stx_blocks;
    inode->accessed = time_of(status->stx_atime);
    inode->modified = time_of(status->stx_mtime);
    inode->changed = time_of(status->stx_ctime);
    inode->born = status->stx_mask & STATX_BTIME ? time_of(status->stx_btime) : (struct timespec){0};
    node->fetched = caller_clock();
}

int hostfs_node_find(struct hostfs *fs, int dir, const char *name, struct inode **out)
{
    /* Not -ENOENT, which would let a guest create that name, and so own the next job's scratch directory. */
    if (scratch_name_matches(name))
        return -EACCES;
    struct statx status;
    int err = fetch(dir, name, &status);
    if (err)
        return err;
    if (hostfs_is_hidden(device_of(&status), status.stx_ino))
        return -ENOENT;
    if (S_ISDIR(status.stx_mode) && hostfs_is_guarded(device_of(&status), status.stx_ino, GUARD_CLOSED))
        return -EACCES;
    uint64_t hash = hash_number(status.stx_ino ^ (uint64_t)device_of(&status) << 40);
    map_for_each_match (known, &fs->nodes, hash, struct hostfs_node, node) {
        if (describes(&status, &known->inode)) {
            store(known, &status);
            *out = inode_get(&known->inode);
            return 0;
        }
    }

    struct hostfs_node *node = memory_alloc(sizeof(*node));
    if (!node)
        return -ENOMEM;
    node->inode = (struct inode){.ops = &hostfs_inode_ops, .fs = &fs->fs, .references = 1};
    node->handle.fd = -1;
    list_init(&node->open_files);
    store(node, &status);
    map_insert(&fs->nodes, &node->node, hash);
    *out = &node->inode;
    return 0;
}

void hostfs_node_release(struct inode *inode)
{
    struct hostfs_node *node = container_of(inode, struct hostfs_node, inode);
    fd_cache_close(&node->handle);
    map_remove(&hostfs_of(inode)->nodes, &node->node);
    memory_free(node);
}

static void directory_handle_closed(struct cached_fd *cached)
{
    inode_put(&container_of(cached, struct hostfs_node, handle)->inode);
}

void hostfs_keep_handle(struct inode *inode, int fd)
{
    struct hostfs_node *node = container_of(inode, struct hostfs_node, inode);
    fd_cache_close(&node->handle);
    /*
     * The next walk is likely to pass through the same directories, so their handles outlive their dentries.
     */
    if (S_ISDIR(inode->mode)) {
        inode_get(inode);
        node->handle.closed = directory_handle_closed;
    }
    fd_cache_put(&node->handle, fd);
}

/* A descriptor that is open already, or -1. */
static int present_handle(const struct dentry *dentry)
{
    struct hostfs_node *node = hostfs_node(dentry);
    const struct hostfs *fs = hostfs_of(dentry->inode);
    if (dentry->inode == fs->root)
        return fs->tree;
    const struct hostfs_file *open = list_first(&node->open_files, struct hostfs_file, link);
    return open ? open->fd : fd_cache_get(&node->handle);
}

static int open_by_name(int dir, struct dentry *dentry, int flags)
{
    if (dir < 0)
        return dir;
    if (dentry->unlinked)
        return -ENOENT;
    /* The name may have become a FIFO, whose open would wait, or anything else. */
    AUTO_CLOSE int fd = openat(dir, dentry->name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == ELOOP ? -ESTALE : fd_result(fd);
    struct statx status;
    if (fetch(fd, "", &status) || !describes(&status, dentry->inode))
        return -ESTALE;
    store(hostfs_node(dentry), &status);
    return fd_take(&fd);
}

int hostfs_handle(struct dentry *dentry)
{
    /*
     * Each iteration opens the highest closed ancestor. It does not recurse, since a tree can be deeper than
     * the stack.
     */
    for (;;) {
        int fd = present_handle(dentry);
        if (fd >= 0)
            return fd;
        struct dentry *closed = dentry;
        int dir;
        while ((dir = present_handle(closed->parent)) < 0)
            closed = closed->parent;
        fd = open_by_name(dir, closed, O_PATH);
        if (fd < 0)
            return fd == -ESTALE ? -ENOENT : fd;
        hostfs_keep_handle(closed->inode, fd);
    }
}

int hostfs_open_inode(struct dentry *dentry, int flags)
{
    int fd = present_handle(dentry);
    if (fd < 0)
        return open_by_name(hostfs_handle(dentry->parent), dentry, flags);
    if (flags & O_PATH)
        return fd_result(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    /* Reopening through /proc takes twice as long as opening by name, but also works for an unlinked file. */
    int named = S_ISREG(dentry->inode->mode) && dentry->parent
                    ? open_by_name(present_handle(dentry->parent), dentry, flags)
                    : -1;
    if (named >= 0)
        return named;
    return S_ISDIR(dentry->inode->mode) ? fd_result(openat(fd, ".", flags | O_CLOEXEC))
                                        : host_reopen(fd, flags | O_NONBLOCK);
}

int hostfs_refresh(struct caller *caller, struct dentry *dentry)
{
    struct hostfs_node *node = hostfs_node(dentry);
    if (caller_finds_fresh(caller, node->fetched))
        return 0;
    int fd = hostfs_handle(dentry);
    struct statx status;
    int err = fd < 0 ? fd : fetch(fd, "", &status);
    if (!err)
        store(node, &status);
    return err;
}

int hostfs_check_public(struct caller *caller, struct dentry *dentry, mode_t access)
{
    if (!hostfs_of(dentry->inode)->options.public_only)
        return 0;
    int err = hostfs_node(dentry)->watch.version && hostfs_version(caller, dentry)
                  ? 0
                  : hostfs_refresh(caller, dentry);
    if (err)
        return err;
    return dentry->inode->mode & access ? 0 : -EACCES;
}
