/* Adding, removing and reading names. */
#include <stdio.h>
#include <string.h>

#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/tree.h"

static long make_at(struct task *task, int dirfd, guest_address text, struct inode_spec spec)
{
    struct guest_path path;
    int err = guest_path_read(task, dirfd, text, 0, &path);
    return err ? err : vfs_make(&task->caller, &path.location, spec, NULL);
}

static long mkdir_at(struct task *task, int dirfd, guest_address text, mode_t mode)
{
    return make_at(task, dirfd, text,
                   (struct inode_spec){.mode = S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX))});
}

long sys_mkdir(struct task *task, const struct call *call)
{
    return mkdir_at(task, AT_FDCWD, call->arg[0], call->arg[1]);
}

long sys_mkdirat(struct task *task, const struct call *call)
{
    return mkdir_at(task, call->arg[0], call->arg[1], call->arg[2]);
}

static long mknod_at(struct task *task, int dirfd, guest_address text, uint16_t mode, uint32_t device)
{
    struct inode_spec spec = {.mode = mode & S_IFMT ? mode : mode | S_IFREG};
    if (S_ISCHR(mode) || S_ISBLK(mode))
        spec.device = device;
    else if (!S_ISREG(spec.mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
        return S_ISDIR(mode) ? -EPERM : -EINVAL;
    return make_at(task, dirfd, text, spec);
}

long sys_mknod(struct task *task, const struct call *call)
{
    return mknod_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2]);
}

long sys_mknodat(struct task *task, const struct call *call)
{
    return mknod_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}

static long symlink_at(struct task *task, guest_address target_text, int dirfd, guest_address text)
{
    struct guest_path target;
    int err = guest_path_read(task, AT_FDCWD, target_text, 0, &target);
    return err ? err
               : make_at(task, dirfd, text,
                         (struct inode_spec){.mode = S_IFLNK | ACCESSPERMS, .target = target.text});
}

long sys_symlink(struct task *task, const struct call *call)
{
    return symlink_at(task, call->arg[0], AT_FDCWD, call->arg[1]);
}

long sys_symlinkat(struct task *task, const struct call *call)
{
    return symlink_at(task, call->arg[0], call->arg[1], call->arg[2]);
}

static long link_at(struct task *task, int from_fd, guest_address from_text, int to_fd, guest_address to_text,
                    int flags)
{
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    AUTO_PATH struct path from = {0};
    struct guest_path to;
    int err = guest_path_find(task, from_fd, from_text,
                              flags & AT_SYMLINK_FOLLOW ? flags : flags | AT_SYMLINK_NOFOLLOW, &from);
    if (!err)
        err = guest_path_read(task, to_fd, to_text, 0, &to);
    return err ? err : vfs_link(&task->caller, &from, &to.location);
}

long sys_link(struct task *task, const struct call *call)
{
    return link_at(task, AT_FDCWD, call->arg[0], AT_FDCWD, call->arg[1], 0);
}

long sys_linkat(struct task *task, const struct call *call)
{
    return link_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3], call->arg[4]);
}

static long unlink_at(struct task *task, int dirfd, guest_address text, int flags)
{
    struct guest_path path;
    int err = flags & ~AT_REMOVEDIR ? -EINVAL : guest_path_read(task, dirfd, text, 0, &path);
    return err ? err : (flags ? vfs_rmdir : vfs_unlink)(&task->caller, &path.location);
}

long sys_unlink(struct task *task, const struct call *call)
{
    return unlink_at(task, AT_FDCWD, call->arg[0], 0);
}

long sys_rmdir(struct task *task, const struct call *call)
{
    return unlink_at(task, AT_FDCWD, call->arg[0], AT_REMOVEDIR);
}

long sys_unlinkat(struct task *task, const struct call *call)
{
    return unlink_at(task, call->arg[0], call->arg[1], call->arg[2]);
}

static long rename_at(struct task *task, int from_fd, guest_address from_text, int to_fd,
                      guest_address to_text, unsigned flags)
{
    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    struct guest_path from, to;
    int err = guest_path_read(task, from_fd, from_text, 0, &from);
    if (!err)
        err = guest_path_read(task, to_fd, to_text, 0, &to);
    return err ? err : vfs_rename(&task->caller, &from.location, &to.location, flags);
}

long sys_rename(struct task *task, const struct call *call)
{
    return rename_at(task, AT_FDCWD, call->arg[0], AT_FDCWD, call->arg[1], 0);
}

long sys_renameat(struct task *task, const struct call *call)
{
    return rename_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3], 0);
}

long sys_renameat2(struct task *task, const struct call *call)
{
    return rename_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3], call->arg[4]);
}

static long readlink_at(struct task *task, int dirfd, guest_address text, guest_address to, int size)
{
    struct guest_path path;
    AUTO_PATH struct path link = {0};
    char target[PATH_MAX];
    int err = size <= 0
                  ? -EINVAL
                  : guest_path_read(task, dirfd, text, WALK_EMPTY | WALK_TYPE_ONLY | WALK_ATTRIBUTES, &path);
    if (!err)
        err = walk(&task->caller, &path.location, &link);
    /*
     * realpath() learns from EINVAL that a denied file is no symlink. A denied symlink's text stays closed.
     */
    if (!err && S_ISLNK(link.dentry->inode->mode))
        err = denial_check(&task->caller, (struct place){&link, NULL}, 0);
    if (err)
        return err;
    err = vfs_readlink(&task->caller, &link, target);
    if (err)
        return err == -EINVAL && !*path.text ? -ENOENT : err;
    size_t length = MIN(strlen(target), (size_t)size);
    return task_write(task, to, target, length) ? -EFAULT : (long)length;
}

long sys_readlink(struct task *task, const struct call *call)
{
    return readlink_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2]);
}

long sys_readlinkat(struct task *task, const struct call *call)
{
    return readlink_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}
