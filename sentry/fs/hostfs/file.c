/* hostfs's open files. Each has a host descriptor with the guest's access mode, and no more. */
#include <dirent.h>
#include <errno.h>
#include <linux/xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/scratch_name.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/hidden.h"
#include "sentry/fs/hostfs/node.h"

static int fd_of(const struct file *file)
{
    return ((const struct hostfs_file *)file->data)->fd;
}

/* Passes O_NOATIME on, or its removal by F_SETFL. The host allows it only on files of csbx's user. */
static void update_noatime(const struct file *file)
{
    struct hostfs_file *open = file->data;
    if (open->noatime == !!(file->flags & O_NOATIME))
        return;
    open->noatime = !open->noatime;
    fcntl(open->fd, F_SETFL, (fcntl(open->fd, F_GETFL) & ~O_NOATIME) | (file->flags & O_NOATIME));
}

static ssize_t hostfs_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    update_noatime(file);
    return host_read(fd_of(file), io, offset);
}

static ssize_t hostfs_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    ssize_t moved = disk_write(hostfs_account(caller, file->path.dentry), fd_of(file), io, offset, io->left);
    hostfs_mark_stale(file->path.dentry);
    hostfs_growth_changed(file->inode);
    return moved;
}

static off_t hostfs_seek(struct file *file, off_t offset, int whence)
{
    struct hostfs_file *open = file->data;
    if (whence == SEEK_CUR && !offset)
        return file->offset;
    if (whence == SEEK_CUR && (offset = file_seek_plain(file, offset, whence)) < 0)
        return offset;
    off_t position = errno_result(lseek(open->fd, offset, whence == SEEK_CUR ? SEEK_SET : whence));
    if (position >= 0)
        open->listed_to = position;
    return position;
}

static bool is_listed(const struct inode *dir, const struct dirent64 *entry)
{
    return !hostfs_is_hidden(dir->device, entry->d_ino) && !scratch_name_matches(entry->d_name) &&
           (entry->d_type == DT_REG || !hostfs_is_guarded(dir->device, entry->d_ino, GUARD_CLOSED));
}

static int hostfs_list(struct caller *caller, struct file *file, struct dirent_sink *sink)
{
    static _Alignas(struct dirent64) char records[32 * KIB];
    struct hostfs_file *open = file->data;
    if (open->listed_to != file->offset && lseek(open->fd, file->offset, SEEK_SET) < 0)
        return -errno;
    open->listed_to = -1;
    update_noatime(file);
    /* Reads at least a few entries, so that a batch of hidden ones does not look like the end. */
    ssize_t size =
        getdents64(open->fd, records, MIN(MAX(sink->room, 4 * sizeof(struct dirent64)), sizeof(records)));
    if (size < 0)
        return -errno;
    for (ssize_t at = 0; at < size;) {
        const struct dirent64 *entry = (const void *)(records + at);
        if (is_listed(file->inode, entry) &&
            !sink->add(sink, entry->d_name, entry->d_ino, entry->d_type, entry->d_off))
            return 0;
        file->offset = entry->d_off;
        at += entry->d_reclen;
    }
    open->listed_to = file->offset;
    return 0;
}

static int hostfs_allocate(struct caller *caller, struct file *file, int mode, off_t offset, off_t length)
{
    int err = disk_allocate(hostfs_account(caller, file->path.dentry), fd_of(file), mode, offset, length);
    hostfs_mark_stale(file->path.dentry);
    hostfs_growth_changed(file->inode);
    return err;
}

static int hostfs_duplicate(struct file *file)
{
    return fd_result(fcntl(fd_of(file), F_DUPFD_CLOEXEC, 0));
}

/* Private mappings are charged too: the guest can use the injected descriptor for a shared mapping. */
static int hostfs_map(struct caller *caller, struct file *file, bool shared)
{
    const struct mount *mount = file->path.mount;
    int err = file_is_writable(file)
                  ? disk_prepare_mapping(hostfs_account(caller, file->path.dentry), fd_of(file))
                  : 0;
    if (!err && disk_has_ceiling() && mount != mount_internal() && !(mount->flags & MS_RDONLY))
        hostfs_node(file->path.dentry)->growth.ever_mapped = true;
    hostfs_growth_changed(file->inode);
    return err ? err : hostfs_duplicate(file);
}

/*
 * One owner may lock through files of several access modes, so the handle has the widest that the host
 * allows.
 */
static int hostfs_lock_handle(struct file *file)
{
    int fd = host_reopen(fd_of(file), O_RDWR | O_NONBLOCK);
    return fd >= 0 ? fd : host_reopen(fd_of(file), (file->flags & O_ACCMODE) | O_NONBLOCK);
}

static void hostfs_release(struct file *file)
{
    struct hostfs_file *open = file->data;
    list_remove(&open->link);
    fd_close(&open->fd);
    memory_free(open);
    hostfs_growth_review(file->path.dentry);
}

static const struct file_ops regular_ops = {
    .read = hostfs_read,
    .write = hostfs_write,
    .seek = hostfs_seek,
    .allocate = hostfs_allocate,
    .map = hostfs_map,
    .sync_handle = hostfs_duplicate,
    .lock_handle = hostfs_lock_handle,
    .release = hostfs_release,
};

static const struct file_ops directory_ops = {
    .seek = hostfs_seek,
    .list = hostfs_list,
    .sync_handle = hostfs_duplicate,
    .lock_handle = hostfs_lock_handle,
    .release = hostfs_release,
};

static const struct file_ops path_ops = {.release = hostfs_release};

int hostfs_drop_privileges(struct dentry *dentry, int fd)
{
    if (!hostfs_of(dentry->inode)->options.volume)
        return 0;
    if (!(dentry->inode->mode & (S_ISUID | S_ISGID)) &&
        getxattr(host_name(fd).text, XATTR_NAME_CAPS, NULL, 0) < 0)
        return 0;
    /* A change of owner, even to the same one, takes file capabilities away. */
    mode_t mode = dentry->inode->mode & (ACCESSPERMS | S_ISVTX);
    hostfs_mark_stale(dentry);
    if (fchownat(fd, "", (uid_t)-1, (gid_t)-1, AT_EMPTY_PATH) ||
        fchmodat(AT_FDCWD, host_name(fd).text, mode, 0))
        return -errno;
    return 0;
}

static int open_with(struct file *file, int flags, const struct file_ops *ops)
{
    struct dentry *dentry = file->path.dentry;
    AUTO_CLOSE int fd = hostfs_open_inode(dentry, flags);
    if (fd < 0)
        return fd;
    /*
     * Privileges are removed at open and not at write, since the host does not do so for writes through a
     * mapping.
     */
    int err = file_is_writable(file) ? hostfs_drop_privileges(dentry, fd) : 0;
    if (err)
        return err;
    struct hostfs_file *open = memory_alloc(sizeof(*open));
    if (!open)
        return -ENOMEM;
    *open = (struct hostfs_file){.fd = fd_take(&fd), .noatime = flags & O_NOATIME};
    list_append(&hostfs_node(dentry)->open_files, &open->link);
    file->data = open;
    file->ops = ops;
    return 0;
}

int hostfs_open(struct caller *caller, struct file *file)
{
    int err = hostfs_check_public(caller, file->path.dentry, S_IROTH);
    if (err)
        return err;
    if (S_ISDIR(file->inode->mode))
        return open_with(file, O_RDONLY | O_DIRECTORY, &directory_ops);
    return open_with(file, file->flags & (O_ACCMODE | O_NOATIME), &regular_ops);
}

int hostfs_open_path(struct file *file)
{
    return open_with(file, O_PATH, &path_ops);
}
