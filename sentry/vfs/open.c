#include "sentry/vfs/open.h"

#include <errno.h>

#include "sentry/vfs/attributes.h"
#include "sentry/vfs/audit.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/listing.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/tree.h"
#include "sentry/vfs/watch.h"

/* The flags that an open file keeps. */
#define LASTING_FLAGS \
    (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_ASYNC | O_DIRECT | O_NOFOLLOW | O_NOATIME | O_TMPFILE | \
     O_PATH)

/* How often an open starts over because a name was changed from outside in the middle of it. */
#define MAX_ATTEMPTS 16

static int attach_ops(struct caller *caller, struct file *file)
{
    static const struct file_ops path_only_ops;
    struct inode *inode = file->inode;
    if (file->flags & O_PATH) {
        if (inode->ops->open_path)
            return inode->ops->open_path(file);
        file->ops = &path_only_ops;
        return 0;
    }
    if (file->path.mount == mount_internal() && inode->ops->open)
        return inode->ops->open(caller, file);
    switch (inode->mode & S_IFMT) {
    case S_IFLNK:
        return -ELOOP;
    case S_IFIFO:
        return vfs_callbacks->open_fifo(caller, file);
    case S_IFCHR:
        return file->path.mount->flags & MS_NODEV ? -EACCES : vfs_callbacks->open_device(caller, file);
    case S_IFBLK:
        return file->path.mount->flags & MS_NODEV ? -EACCES : -ENXIO;
    case S_IFSOCK:
        return -ENXIO;
    default:
        if (inode->ops->open)
            return inode->ops->open(caller, file);
        if (!S_ISDIR(inode->mode))
            return -ENXIO;
        file->ops = &listing_file_ops;
        return 0;
    }
}

int vfs_open_path(struct caller *caller, const struct path *path, int flags, struct file **out)
{
    AUTO_FILE struct file *file = file_create(path, flags & O_PATH ? flags : flags | MACHINE_O_LARGEFILE);
    if (!file)
        return -ENOMEM;
    if (S_ISREG(file->inode->mode) && file_is_writable(file)) {
        if (file->inode->writers < 0)
            return -ETXTBSY;
        file->inode->writers++;
        file->counted_as_writer = true;
        vfs_audit_rewritten(file->inode);
    }
    int err = attach_ops(caller, file);
    if (err)
        return err;
    file->flags &= LASTING_FLAGS | MACHINE_O_LARGEFILE;
    if (!(flags & O_PATH))
        watch_report(path->dentry, IN_OPEN);
    *out = file_get(file);
    return 0;
}

static int check_existing(struct caller *caller, const struct path *path, int flags)
{
    static const int access_by_mode[] = {R_OK, W_OK, R_OK | W_OK, R_OK | W_OK};
    const struct inode *inode = path->dentry->inode;
    int access = access_by_mode[flags & O_ACCMODE] | (flags & O_TRUNC ? W_OK : 0);
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if (S_ISLNK(inode->mode))
        return -ELOOP;
    if (S_ISDIR(inode->mode) && (access & W_OK || flags & O_CREAT))
        return -EISDIR;
    int err = flags & O_TRUNC && S_ISREG(inode->mode) ? permission_check_writable_mount(path) : 0;
    if (!err)
        err = permission_check_path(caller, path, access);
    if (!err && flags & O_NOATIME && !permission_is_owner(&caller->creds, inode))
        return -EPERM;
    if (!err && flags & O_DIRECT && !S_ISREG(inode->mode))
        return -EINVAL;
    return err ? err : vfs_callbacks->break_leases(path->dentry->inode, access & W_OK);
}

static int open_existing(struct caller *caller, const struct path *path, int flags, struct file **out)
{
    AUTO_FILE struct file *file = NULL;
    int err = flags & O_PATH ? 0 : check_existing(caller, path, flags);
    if (!err)
        err = vfs_open_path(caller, path, flags, &file);
    if (!err && flags & O_TRUNC && S_ISREG(file->inode->mode))
        err = vfs_truncate(caller, path, 0);
    if (!err)
        *out = file_get(file);
    return err;
}

static int open_new(struct caller *caller, const struct path *dir, const char *name, int flags, mode_t mode,
                    struct file **out)
{
    AUTO_PATH struct path path = {0};
    int err = vfs_make_in(caller, dir, name, (struct inode_spec){.mode = S_IFREG | (mode & ALLPERMS)}, &path);
    if (err == -EEXIST && !(flags & O_EXCL))
        return -ESTALE;
    if (!err)
        err = vfs_open_path(caller, &path, flags, out);
    if (!err && !name)
        path.dentry->may_be_named = !(flags & O_EXCL);
    return err;
}

static int open_once(struct caller *caller, const struct location *location, int flags, mode_t mode,
                     struct file **out)
{
    AUTO_PATH struct path path = {0};
    AUTO_LAST_STEP struct last_step missing = {0};
    int err = walk_for_create(caller, location, &path, flags & O_CREAT ? &missing : NULL);
    if (missing.dir.dentry && !missing.more_follows)
        return open_new(caller, &missing.dir, missing.name, flags, mode, out);
    if (err)
        return err;
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return open_new(caller, &path, NULL, flags, mode, out);
    return open_existing(caller, &path, flags, out);
}

static enum audit_action access_of(int flags, bool directory)
{
    if (flags & O_PATH)
        return AUDIT_LOCATE;
    if ((flags & O_ACCMODE) == O_WRONLY)
        return AUDIT_WRITE;
    if (flags & (O_ACCMODE | O_TRUNC))
        return AUDIT_READ_WRITE;
    return directory ? AUDIT_LIST_DIRECTORY : AUDIT_READ;
}

int vfs_open(struct caller *caller, const struct location *location, int flags, mode_t mode,
             struct file **out)
{
    if (flags & O_PATH)
        flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
    if (flags & O_CREAT && flags & O_DIRECTORY)
        return -EINVAL;
    if (flags & (O_TMPFILE & ~O_DIRECTORY) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
        return -EINVAL;

    if (flags & (O_ACCMODE | O_CREAT | O_TRUNC))
        cacheability_note_change();
    enum audit_action access = access_of(flags, flags & O_DIRECTORY);
    struct location wanted = location_for(location, access);
    if (!(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL))
        wanted.flags |= WALK_FOLLOW;
    if (flags & O_DIRECTORY)
        wanted.flags |= WALK_DIRECTORY;
    if (flags & O_CREAT)
        wanted.flags |= WALK_CREATES_FILE;

    int err = -ESTALE;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && err == -ESTALE; attempt++)
        err = open_once(caller, &wanted, flags, mode, out);
    if (err == FILE_BUSY)
        return err;
    if (vfs_callbacks->logs_audit && err)
        vfs_audit_failure(caller, AUDIT_OPEN, access, location, err);
    else if (vfs_callbacks->logs_audit)
        vfs_audit_open(caller, access_of(flags, S_ISDIR((*out)->inode->mode)), &(*out)->path);
    return err;
}
