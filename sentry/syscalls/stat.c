/* The calls that read a file's attributes: stat, access and the like. */
#include <linux/securebits.h>

#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/permission.h"

#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)

static long put_stat(struct task *task, const struct path *path, guest_address to)
{
    struct stat status;
    int err = vfs_stat(&task->caller, path, &status);
    return err ? err : task_write(task, to, &status, sizeof(status));
}

static long stat_at(struct task *task, int dirfd, guest_address text, guest_address to, int flags)
{
    AUTO_PATH struct path path = {0};
    int err = flags & ~STAT_FLAGS ? -EINVAL : guest_path_inspect(task, dirfd, text, flags, &path);
    return err ? err : put_stat(task, &path, to);
}

long sys_stat(struct task *task, const struct call *call)
{
    return stat_at(task, AT_FDCWD, call->arg[0], call->arg[1], 0);
}

long sys_lstat(struct task *task, const struct call *call)
{
    return stat_at(task, AT_FDCWD, call->arg[0], call->arg[1], AT_SYMLINK_NOFOLLOW);
}

long sys_newfstatat(struct task *task, const struct call *call)
{
    return stat_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}

long sys_fstat(struct task *task, const struct call *call)
{
    const struct file *file = task_any_file(task, call->arg[0]);
    return file ? put_stat(task, &file->path, call->arg[1]) : -EBADF;
}

long sys_statx(struct task *task, const struct call *call)
{
    int flags = call->arg[2];
    if (flags & ~STAT_FLAGS || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE ||
        call->arg[3] & STATX__RESERVED)
        return -EINVAL;
    AUTO_PATH struct path path = {0};
    struct statx status;
    int err = guest_path_inspect(task, call->arg[0], call->arg[1], flags, &path);
    if (!err)
        err = vfs_statx(&task->caller, &path, &status);
    return err ? err : task_write(task, call->arg[4], &status, sizeof(status));
}

static long put_statfs(struct task *task, const struct path *path, guest_address to)
{
    struct statfs status;
    int err = vfs_statfs(path, &status);
    return err ? err : task_write(task, to, &status, sizeof(status));
}

long sys_statfs(struct task *task, const struct call *call)
{
    AUTO_PATH struct path path = {0};
    int err = guest_path_inspect(task, AT_FDCWD, call->arg[0], 0, &path);
    return err ? err : put_statfs(task, &path, call->arg[1]);
}

long sys_fstatfs(struct task *task, const struct call *call)
{
    const struct file *file = task_any_file(task, call->arg[0]);
    return file ? put_statfs(task, &file->path, call->arg[1]) : -EBADF;
}

static long access_at(struct task *task, int dirfd, guest_address text, int access, int flags)
{
    if (access & ~(R_OK | W_OK | X_OK) || flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    /* The question is what the real ids could do, along the path too. */
    struct creds *creds = &task->caller.creds, own = *creds;
    if (!(flags & AT_EACCESS)) {
        creds->user.filesystem = own.user.real;
        creds->group.filesystem = own.group.real;
        if (!(own.securebits & SECBIT_NO_SETUID_FIXUP))
            creds->effective = own.user.real ? 0 : own.permitted;
    }
    AUTO_PATH struct path path = {0};
    int err = (access ? guest_path_find : guest_path_inspect)(task, dirfd, text, flags, &path);
    if (!err && access)
        err = permission_check_path(&task->caller, &path, access);
    *creds = own;
    return err;
}

long sys_access(struct task *task, const struct call *call)
{
    return access_at(task, AT_FDCWD, call->arg[0], call->arg[1], 0);
}

long sys_faccessat(struct task *task, const struct call *call)
{
    return access_at(task, call->arg[0], call->arg[1], call->arg[2], 0);
}

long sys_faccessat2(struct task *task, const struct call *call)
{
    return access_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}
