/* hostfs's operations on names and attributes. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/hidden.h"
#include "sentry/fs/hostfs/node.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

static int hostfs_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    int err = hostfs_check_public(caller, dir, S_IXOTH);
    int fd = err ? err : hostfs_handle(dir);
    if (fd >= 0)
        return hostfs_node_find(hostfs_of(dir->inode), fd, name, out);
    /* The directory may be unreachable only for now, which says nothing about the name. */
    hostfs_invalidate_version(hostfs_node(dir));
    return fd;
}

static int make_node(const struct hostfs *fs, int dir, const char *name, const struct inode_spec *spec)
{
    mode_t mode = spec->mode & ~SET_ID_BITS;
    if (S_ISCHR(mode) || S_ISBLK(mode))
        return -EPERM;
    int err = spec->binder && fs->options.volume ? hostfs_bind_socket(dir, name, spec) : -EOPNOTSUPP;
    if (err != -EOPNOTSUPP)
        return err;
    if (S_ISLNK(mode))
        return (int)errno_result(symlinkat(spec->target, dir, name));
    return (int)errno_result(S_ISDIR(mode) ? mkdirat(dir, name, mode) : mknodat(dir, name, mode, 0));
}

/* Gives a new file its owner, and then the set-id bits that a change of owner would clear. */
static int finish_node(struct hostfs *fs, int dir, const char *name, const struct inode_spec *spec,
                       struct inode **out)
{
    int err = hostfs_node_find(fs, dir, name, out);
    if (err || fs->options.stand_in.given)
        return err;
    bool set_id = S_ISREG(spec->mode) && spec->mode & SET_ID_BITS && !fs->options.volume;
    if ((*out)->uid == spec->uid && (*out)->gid == spec->gid && !set_id)
        return 0;
    /*
     * Where the host cannot record the owner (an id that is not mapped, a FAT disk) the file stays as it is.
     */
    if (!fchownat(dir, name, spec->uid, spec->gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) && set_id) {
        AUTO_CLOSE int fd = *name ? openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
        err =
            (int)errno_result(fchmodat(AT_FDCWD, host_name(*name ? fd : dir).text, spec->mode & ALLPERMS, 0));
    }
    inode_put(*out);
    return err ? err : hostfs_node_find(fs, dir, name, out);
}

static int create_unnamed(struct hostfs *fs, int dir, const struct inode_spec *spec, struct inode **out)
{
    AUTO_CLOSE int fd =
        openat(dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, spec->mode & ~SET_ID_BITS & ALLPERMS);
    int err = fd < 0 ? fd_result(fd) : finish_node(fs, fd, "", spec, out);
    if (err)
        return err;
    hostfs_keep_handle(*out, fd_take(&fd));
    container_of(*out, struct hostfs_node, inode)->growth.nameless = true;
    return 0;
}

static int hostfs_create_node(struct caller *caller, struct dentry *dir, const char *name,
                              const struct inode_spec *spec, struct inode **out)
{
    struct hostfs *fs = hostfs_of(dir->inode);
    int fd = hostfs_handle(dir);
    if (fd < 0)
        return fd;
    if (!name)
        return create_unnamed(fs, fd, spec, out);
    hostfs_mark_stale(dir);
    const struct disk_account volume = {.volume = disk_has_ceiling() ? dir->inode->device : 0};
    int err = disk_check_room_for(&volume, fd, 1);
    if (!err)
        err = make_node(fs, fd, name, spec);
    if (!err)
        err = finish_node(fs, fd, name, spec, out);
    if (!err)
        hostfs_name_added(*out);
    return err;
}

/* Returns a duplicate of the handle, because getting another handle can evict this one from the cache. */
static int own_handle(struct dentry *dentry)
{
    int fd = hostfs_handle(dentry);
    return fd < 0 ? fd : fd_result(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

static int hostfs_link(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name)
{
    /* A second name would keep a set-id program usable after its owner has replaced or removed it. */
    if (hostfs_of(dir->inode)->options.volume && from->inode->mode & SET_ID_BITS)
        return -EPERM;
    AUTO_CLOSE int source = own_handle(from);
    int fd = source < 0 ? source : hostfs_handle(dir);
    if (fd < 0)
        return fd;
    hostfs_mark_stale(from);
    hostfs_mark_stale(dir);
    int err = disk_check_room(1);
    /*
     * The link that is followed is the sentry's own /proc link to the handle, which ends at the inode even if
     * that is a symlink.
     */
    if (!err)
        err = (int)errno_result(linkat(AT_FDCWD, host_name(source).text, fd, name, AT_SYMLINK_FOLLOW));
    if (!err)
        hostfs_name_added(from->inode);
    return err;
}

static void forget_removed(struct dentry *removed)
{
    hostfs_name_removed(removed);
    hostfs_mark_stale(removed);
    hostfs_unwatch(hostfs_node(removed));
    fd_cache_close(&hostfs_node(removed)->handle);
}

static bool is_pinned(const struct dentry *dentry)
{
    return dentry && hostfs_is_guarded(dentry->inode->device, dentry->inode->number, GUARD_PINNED);
}

static int hostfs_remove(struct caller *caller, struct dentry *victim)
{
    if (is_pinned(victim))
        return -EBUSY;
    int fd = hostfs_handle(victim->parent);
    if (fd < 0)
        return fd;
    if (unlinkat(fd, victim->name, S_ISDIR(victim->inode->mode) ? AT_REMOVEDIR : 0))
        return -errno;
    hostfs_mark_stale(victim->parent);
    forget_removed(victim);
    return 0;
}

static int hostfs_rename(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name,
                         struct dentry *replaced, unsigned flags)
{
    if (is_pinned(from) || is_pinned(replaced))
        return -EBUSY;
    AUTO_CLOSE int source = own_handle(from->parent);
    int fd = source < 0 ? source : hostfs_handle(dir);
    if (fd < 0)
        return fd;
    if (renameat2(source, from->name, fd, name, flags))
        return -errno;
    hostfs_mark_stale(from);
    hostfs_mark_stale(from->parent);
    hostfs_mark_stale(dir);
    if (replaced && flags & RENAME_EXCHANGE)
        hostfs_mark_stale(replaced);
    else if (replaced)
        forget_removed(replaced);
    return 0;
}

static int hostfs_readlink(struct caller *caller, struct dentry *link, char *target)
{
    bool by_name = link->parent && !link->unlinked && list_empty(&hostfs_node(link)->open_files);
    int fd = hostfs_handle(by_name ? link->parent : link);
    if (fd < 0)
        return fd;
    ssize_t length = readlinkat(fd, by_name ? link->name : "", target, PATH_MAX - 1);
    if (length < 0)
        return errno == EINVAL ? -ENOENT : -errno;
    target[length] = '\0';
    return 0;
}

static int change_size(struct caller *caller, struct dentry *dentry, int fd, off_t size)
{
    int err = hostfs_drop_privileges(dentry, fd);
    if (!err)
        err = disk_resize(hostfs_account(caller, dentry), fd, size);
    hostfs_growth_changed(dentry->inode);
    return err;
}

static int hostfs_change(struct caller *caller, struct dentry *dentry, const struct inode_change *change)
{
    if (change->what & CHANGE_MODE && change->mode & SET_ID_BITS && !S_ISDIR(dentry->inode->mode) &&
        hostfs_of(dentry->inode)->options.volume)
        return -EPERM;
    int fd = hostfs_handle(dentry);
    if (fd < 0)
        return fd;
    int err = change->what & CHANGE_SIZE ? change_size(caller, dentry, fd, change->size) : 0;
    hostfs_mark_stale(dentry);
    if (!err && change->what & (CHANGE_UID | CHANGE_GID) && !hostfs_of(dentry->inode)->options.stand_in.given)
        err = (int)errno_result(fchownat(fd, "", change->what & CHANGE_UID ? change->uid : (uid_t)-1,
                                         change->what & CHANGE_GID ? change->gid : (gid_t)-1, AT_EMPTY_PATH));
    if (!err && change->what & CHANGE_MODE)
        err = (int)errno_result(fchmodat(AT_FDCWD, host_name(fd).text, change->mode, 0));
    struct timespec times[] = {change->times[0], change->times[1]};
    if (S_ISSOCK(dentry->inode->mode))
        times[1] = hostfs_socket_time(dentry->inode, times[1]);
    if (!err && change->what & CHANGE_TIMES)
        err = (int)errno_result(utimensat(fd, "", times, AT_EMPTY_PATH));
    return err;
}

/* With `name` NULL, the list of names. */
static int hostfs_xattr_get(struct caller *caller, struct dentry *dentry, const char *name,
                            struct buffer *out)
{
    static char bytes[XATTR_SIZE_MAX];
    if (name && acl_is_attribute(name))
        return hostfs_acl_get(caller, dentry, name, out);
    int err = hostfs_check_public(caller, dentry, S_IROTH);
    int fd = err ? err : hostfs_handle(dentry);
    if (fd < 0)
        return fd;
    struct host_name path = host_name(fd);
    ssize_t size =
        name ? getxattr(path.text, name, bytes, sizeof(bytes)) : listxattr(path.text, bytes, sizeof(bytes));
    if (size < 0)
        return -errno;
    buffer_append(out, bytes, (size_t)size);
    return 0;
}

static int hostfs_xattr_list(struct caller *caller, struct dentry *dentry, struct buffer *out)
{
    return hostfs_xattr_get(caller, dentry, NULL, out);
}

/* The sentry has neither CAP_SETFCAP nor CAP_SYS_ADMIN, so the host lets it set only ACLs and "user."
 * attributes. */
static int hostfs_xattr_set(struct caller *caller, struct dentry *dentry, const char *name, const void *value,
                            size_t size, int flags)
{
    int needed = acl_is_attribute(name) ? hostfs_acl_prepare(dentry, name, &value, size) : 1;
    if (needed <= 0)
        return needed;
    struct disk_account *account = hostfs_account(caller, dentry);
    int err = disk_check_room(disk_pages_for(size));
    int fd = err ? err : hostfs_handle(dentry);
    if (fd < 0)
        return fd;
    hostfs_mark_stale(dentry);
    struct host_name path = host_name(fd);
    err = (int)errno_result(value ? setxattr(path.text, name, value, size, flags)
                                  : removexattr(path.text, name));
    disk_recount(account, fd);
    hostfs_growth_changed(dentry->inode);
    return err;
}

const struct inode_ops hostfs_inode_ops = {
    .lookup = hostfs_lookup,
    .create = hostfs_create_node,
    .link = hostfs_link,
    .remove = hostfs_remove,
    .rename = hostfs_rename,
    .readlink = hostfs_readlink,
    .open = hostfs_open,
    .open_path = hostfs_open_path,
    .refresh = hostfs_refresh,
    .version = hostfs_version,
    .change = hostfs_change,
    .xattr_get = hostfs_xattr_get,
    .xattr_list = hostfs_xattr_list,
    .xattr_set = hostfs_xattr_set,
    .host_handle = hostfs_handle,
    .release = hostfs_node_release,
};

static int hostfs_statfs(struct dentry *dentry, struct statfs *out)
{
    int fd = hostfs_handle(dentry);
    int err = fd < 0 ? fd : (int)errno_result(fstatfs(fd, out));
    if (err || out->f_flags & ST_RDONLY || !disk_has_ceiling())
        return err;
    disk_hide_reserve(out);
    disk_limit_statfs(out);
    return 0;
}

int hostfs_create(int tree, const struct hostfs_options *options, struct dentry **root)
{
    struct statfs status;
    if (fstatfs(tree, &status))
        return -errno;
    struct hostfs *fs = memory_alloc(sizeof(*fs));
    if (!fs)
        return -ENOMEM;
    *fs = (struct hostfs){.options = *options, .tree = tree};
    fs->fs = (struct filesystem){"hostfs", status.f_type, .host_backed = true, .statfs = hostfs_statfs};
    int err = hostfs_node_find(fs, tree, "", &fs->root);
    if (err) {
        memory_free(fs);
        return err;
    }
    fs->fs.device = fs->root->device;
    *root = dentry_create(NULL, "", fs->root);
    return *root ? 0 : -ENOMEM;
}
