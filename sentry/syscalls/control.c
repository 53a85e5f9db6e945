/* fcntl and ioctl. */
#include <linux/fs.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "sentry/fs/notify/dnotify.h"
#include "sentry/kernel/file_owner.h"
#include "sentry/kernel/leases.h"
#include "sentry/kernel/signals.h"
#include "sentry/syscalls/locks.h"
#include "sentry/vfs/permission.h"

static int set_status_flags(struct task *task, struct file *file, int fd, int flags)
{
    const int changeable =
        O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME | (file_owner_hears_events(file) ? O_ASYNC : 0);
    if (flags & ~file->flags & O_NOATIME && !permission_is_owner(&task->caller.creds, file->inode))
        return -EPERM;
    if (flags & O_DIRECT && !S_ISREG(file->inode->mode) && !S_ISFIFO(file->inode->mode))
        return -EINVAL;
    if (flags & ~file->flags & changeable & O_ASYNC) {
        struct file_owner *owner = file_owner_get(file);
        if (!owner)
            return -ENOMEM;
        owner->fd = fd;
    }
    file->flags = (file->flags & ~changeable) | (flags & changeable);
    return 0;
}

static int set_owner(struct task *task, struct file *file, int id)
{
    if (id == INT_MIN)
        return -EINVAL;
    return file_owner_set(task, file,
                          (struct f_owner_ex){id < 0 ? F_OWNER_PGRP : F_OWNER_PID, id < 0 ? -id : id});
}

static int owner_id(const struct file *file)
{
    const struct file_owner *owner = file_owner_find(file);
    return !owner ? 0 : owner->target.type == F_OWNER_PGRP ? -owner->target.pid : owner->target.pid;
}

static long control_owner(struct task *task, struct file *file, int command, uint64_t argument)
{
    struct file_owner *owner = file_owner_get(file);
    struct f_owner_ex target;
    if (!owner)
        return -ENOMEM;
    switch (command) {
    case F_SETOWN:
        return set_owner(task, file, (int)argument);
    case F_GETOWN:
        /* As a result, a group with such a number would be taken for one of the sentry's own codes. */
        return owner_id(file) <= -ERESTARTSYS && owner_id(file) >= CALL_PASSED_ON ? -EOVERFLOW
                                                                                  : owner_id(file);
    case F_SETOWN_EX:
        return task_read(task, argument, &target, sizeof(target)) ? -EFAULT
                                                                  : file_owner_set(task, file, target);
    case F_GETOWN_EX:
        return task_write(task, argument, &owner->target, sizeof(target));
    case F_SETSIG:
        if ((unsigned)argument > SIGNAL_MAX)
            return -EINVAL;
        owner->signal = (int)argument;
        return 0;
    default:
        return owner->signal;
    }
}

static long duplicate_from(struct task *task, struct file *file, int minimum, bool close_on_exec)
{
    int fd = minimum < 0 || minimum >= task_fd_limit(task) ? -EINVAL : task_reserve_fd(task, minimum);
    if (fd >= 0)
        fd_table_set(task->files, fd, file, close_on_exec);
    return fd;
}

/* The commands that O_PATH files lack. */
static long control_file(struct task *task, struct file *file, int fd, int command, uint64_t argument)
{
    switch (command) {
    case F_SETFL:
        return set_status_flags(task, file, fd, (int)argument);
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return fcntl_lock(task, file, command, argument);
    case F_SETOWN:
    case F_GETOWN:
    case F_SETOWN_EX:
    case F_GETOWN_EX:
    case F_SETSIG:
    case F_GETSIG:
        return control_owner(task, file, command, argument);
    case F_NOTIFY:
        return dnotify_request(task, file, fd, (unsigned)argument);
    case F_SETLEASE:
        return lease_set(task, file, fd, (int)argument);
    case F_GETLEASE:
        return lease_get(file);
    case F_SETPIPE_SZ:
    case F_GETPIPE_SZ:
        return file->ops->control ? file->ops->control(&task->caller, file, command, argument) : -EBADF;
    case F_ADD_SEALS:
    case F_GET_SEALS:
        return file->ops->control ? file->ops->control(&task->caller, file, command, argument) : -EINVAL;
    default:
        return -EINVAL;
    }
}

long sys_fcntl(struct task *task, const struct call *call)
{
    int fd = call->arg[0], command = call->arg[1];
    struct file *file = task_any_file(task, fd);
    if (!file)
        return -EBADF;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return duplicate_from(task, file, (int)call->arg[2], command == F_DUPFD_CLOEXEC);
    case F_GETFD:
        return task->files->entries[fd].close_on_exec ? FD_CLOEXEC : 0;
    case F_SETFD:
        task->files->entries[fd].close_on_exec = call->arg[2] & FD_CLOEXEC;
        return 0;
    case F_GETFL:
        return file->flags;
    default:
        stub_cache_invalidate_all();
        return file->flags & O_PATH ? -EBADF : control_file(task, file, fd, command, call->arg[2]);
    }
}

static long switch_flag(struct task *task, struct file *file, int fd, int flag, guest_address argument)
{
    int on;
    if (task_read(task, argument, &on, sizeof(on)))
        return -EFAULT;
    return set_status_flags(task, file, fd, on ? file->flags | flag : file->flags & ~flag);
}

static long ioctl_owner(struct task *task, struct file *file, bool sets, guest_address argument)
{
    int id = owner_id(file);
    if (!S_ISSOCK(file->inode->mode))
        return -ENOTTY;
    if (!sets)
        return task_write(task, argument, &id, sizeof(id));
    return task_read(task, argument, &id, sizeof(id)) ? -EFAULT : set_owner(task, file, id);
}

static long ioctl_own(struct task *task, struct file *file, unsigned request, guest_address argument)
{
    if (request == FIONREAD && S_ISREG(file->inode->mode)) {
        int err = dentry_refresh(&task->caller, file->path.dentry);
        return err ? err
                   : task_write(task, argument, &(int){(int)(file->inode->size - file->offset)}, sizeof(int));
    }
    return file->ops->ioctl ? file->ops->ioctl(&task->caller, file, request, argument) : -ENOTTY;
}

long sys_ioctl(struct task *task, const struct call *call)
{
    int fd = call->arg[0];
    unsigned request = call->arg[1];
    struct file *file = task_file(task, fd);
    if (!file)
        return -EBADF;
    switch (request) {
    case FIOCLEX:
    case FIONCLEX:
        task->files->entries[fd].close_on_exec = request == FIOCLEX;
        return 0;
    case FIONBIO:
    case FIOASYNC:
        return switch_flag(task, file, fd, request == FIONBIO ? O_NONBLOCK : O_ASYNC, call->arg[2]);
    case FIOSETOWN:
    case SIOCSPGRP:
    case FIOGETOWN:
    case SIOCGPGRP:
        return ioctl_owner(task, file, request == FIOSETOWN || request == SIOCSPGRP, call->arg[2]);
    case FICLONE:
    case FICLONERANGE:
        return -EOPNOTSUPP;
    default:
        return ioctl_own(task, file, request, call->arg[2]);
    }
}
