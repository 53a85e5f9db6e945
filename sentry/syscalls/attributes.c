/* Changing a file's mode, owner and times. */
#include "sentry/vfs/attributes.h"

#include <utime.h>

#include "sentry/syscalls/handlers.h"

static int find_target(struct task *task, int dirfd, guest_address text, int flags, struct path *out)
{
    return flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) ? -EINVAL
                                                          : guest_path_find(task, dirfd, text, flags, out);
}

static long chmod_at(struct task *task, int dirfd, guest_address text, mode_t mode, int flags)
{
    AUTO_PATH struct path path = {0};
    int err = find_target(task, dirfd, text, flags, &path);
    return err ? err : vfs_chmod(&task->caller, &path, mode);
}

long sys_chmod(struct task *task, const struct call *call)
{
    return chmod_at(task, AT_FDCWD, call->arg[0], call->arg[1], 0);
}

long sys_fchmodat(struct task *task, const struct call *call)
{
    return chmod_at(task, call->arg[0], call->arg[1], call->arg[2], 0);
}

long sys_fchmodat2(struct task *task, const struct call *call)
{
    return chmod_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}

long sys_fchmod(struct task *task, const struct call *call)
{
    const struct file *file = task_file(task, call->arg[0]);
    return file ? vfs_chmod(&task->caller, &file->path, call->arg[1]) : -EBADF;
}

static long chown_at(struct task *task, int dirfd, guest_address text, uid_t uid, gid_t gid, int flags)
{
    AUTO_PATH struct path path = {0};
    int err = find_target(task, dirfd, text, flags, &path);
    return err ? err : vfs_chown(&task->caller, &path, uid, gid);
}

long sys_chown(struct task *task, const struct call *call)
{
    return chown_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2], 0);
}

long sys_lchown(struct task *task, const struct call *call)
{
    return chown_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2], AT_SYMLINK_NOFOLLOW);
}

long sys_fchownat(struct task *task, const struct call *call)
{
    return chown_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3], call->arg[4]);
}

long sys_fchown(struct task *task, const struct call *call)
{
    const struct file *file = task_file(task, call->arg[0]);
    return file ? vfs_chown(&task->caller, &file->path, call->arg[1], call->arg[2]) : -EBADF;
}

static const struct timespec both_now[2] = {{0, UTIME_NOW}, {0, UTIME_NOW}};

/* Without a path it is about `dirfd` itself. */
static long set_times_at(struct task *task, int dirfd, guest_address text, const struct timespec times[2],
                         int flags)
{
    AUTO_PATH struct path path = {0};
    int err;
    if (text || dirfd == AT_FDCWD) {
        err = find_target(task, dirfd, text, flags, &path);
    } else {
        const struct file *file = task_file(task, dirfd);
        err = flags ? -EINVAL : file ? 0 : -EBADF;
        path = err ? path : path_get(&file->path);
    }
    return err ? err : vfs_set_times(&task->caller, &path, times);
}

long sys_utimensat(struct task *task, const struct call *call)
{
    struct timespec times[2] = {both_now[0], both_now[1]};
    if (call->arg[2] && task_read(task, call->arg[2], times, sizeof(times)))
        return -EFAULT;
    if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
        return 0;
    return set_times_at(task, call->arg[0], call->arg[1], times, call->arg[3]);
}

static long set_coarse_times_at(struct task *task, int dirfd, guest_address text, guest_address from)
{
    struct timeval coarse[2];
    struct timespec times[2];
    if (!from)
        return set_times_at(task, dirfd, text, both_now, 0);
    if (task_read(task, from, coarse, sizeof(coarse)))
        return -EFAULT;
    for (int i = 0; i < 2; i++) {
        if (coarse[i].tv_usec < 0 || coarse[i].tv_usec >= SECOND / MICROSECOND)
            return -EINVAL;
        times[i] = (struct timespec){coarse[i].tv_sec, coarse[i].tv_usec * MICROSECOND};
    }
    return set_times_at(task, dirfd, text, times, 0);
}

long sys_utimes(struct task *task, const struct call *call)
{
    return set_coarse_times_at(task, AT_FDCWD, call->arg[0], call->arg[1]);
}

long sys_futimesat(struct task *task, const struct call *call)
{
    return set_coarse_times_at(task, call->arg[0], call->arg[1], call->arg[2]);
}

long sys_utime(struct task *task, const struct call *call)
{
    struct utimbuf seconds = {0};
    if (call->arg[1] && task_read(task, call->arg[1], &seconds, sizeof(seconds)))
        return -EFAULT;
    const struct timespec times[2] = {{seconds.actime, 0}, {seconds.modtime, 0}};
    return set_times_at(task, AT_FDCWD, call->arg[0], call->arg[1] ? times : both_now, 0);
}
