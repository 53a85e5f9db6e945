#include "sentry/fs/notify/inotify.h"

#include <sys/inotify.h>

#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/permission.h"

#define WATCH_BITS \
    (IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW | \
     IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ISDIR | IN_ONESHOT)

static long make_inotify(struct task *task, int flags)
{
    struct file *file;
    int err = flags & ~(IN_CLOEXEC | IN_NONBLOCK)
                  ? -EINVAL
                  : inotify_file_create(&task->caller, flags & IN_NONBLOCK, &file);
    return err ? err : task_install_new(task, file, flags & IN_CLOEXEC);
}

long sys_inotify_init(struct task *task, const struct call *call)
{
    return make_inotify(task, 0);
}

long sys_inotify_init1(struct task *task, const struct call *call)
{
    return make_inotify(task, call->arg[0]);
}

long sys_inotify_add_watch(struct task *task, const struct call *call)
{
    uint32_t mask = call->arg[2];
    struct file *file = task_file(task, call->arg[0]);
    if (!mask || mask & ~WATCH_BITS)
        return -EINVAL;
    if (!file)
        return -EBADF;
    if (!file_is_inotify(file) || (mask & IN_MASK_ADD && mask & IN_MASK_CREATE))
        return -EINVAL;
    AUTO_PATH struct path path = {0};
    int err =
        guest_path_find(task, AT_FDCWD, call->arg[1], mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &path);
    if (!err && mask & IN_ONLYDIR && !S_ISDIR(path.dentry->inode->mode))
        err = -ENOTDIR;
    if (!err)
        err = permission_check(&task->caller, path.dentry, R_OK);
    return err ? err : inotify_watch(file, &path, mask);
}

long sys_inotify_rm_watch(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    return !file ? -EBADF : file_is_inotify(file) ? inotify_unwatch(file, call->arg[1]) : -EINVAL;
}
