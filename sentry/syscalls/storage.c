/* A file's size and its place on disk. */
#include <linux/falloc.h>
#include <unistd.h>

#include "sentry/fs/disk.h"
#include "sentry/fs/host_io.h"
#include "sentry/kernel/leases.h"
#include "sentry/kernel/worker.h"
#include "sentry/syscalls/transfer.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

#define MAX_ALLOCATED_PER_RUN ((off_t)(16 * MIB))

long sys_truncate(struct task *task, const struct call *call)
{
    AUTO_PATH struct path path = {0};
    off_t size = (off_t)call->arg[1];
    int err = size < 0 ? -EINVAL : guest_path_find(task, AT_FDCWD, call->arg[0], 0, &path);
    if (err)
        return err;
    if (!S_ISREG(path.dentry->inode->mode))
        return S_ISDIR(path.dentry->inode->mode) ? -EISDIR : -EINVAL;
    err = permission_check_path(&task->caller, &path, W_OK);
    if (!err)
        err = lease_break(path.dentry->inode, true) ?: vfs_truncate(&task->caller, &path, size);
    return err == -EAGAIN ? lease_wait(task) : err;
}

long sys_ftruncate(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    off_t size = (off_t)call->arg[1];
    if (size >= 0 && !file)
        return -EBADF;
    if (size < 0 || !S_ISREG(file->inode->mode) || !file_is_writable(file))
        return -EINVAL;
    return vfs_truncate(&task->caller, &file->path, size);
}

static int check_room(const struct file *file, off_t length)
{
    struct statfs status;
    int err = vfs_statfs(&file->path, &status);
    uint64_t room = status.f_bavail * (uint64_t)status.f_bsize + file->inode->blocks * 512;
    if (err || !status.f_blocks || (uint64_t)length <= room)
        return err;
    return disk_check_room(disk_pages_for((uint64_t)length)) ?: -ENOSPC;
}

/*
 * Memory is allocated a page at a time, so a large request is spread over many runs, and dies with its
 * caller.
 */
static long allocate(struct task *task, struct file *file, int mode, off_t offset, off_t length)
{
    if (file->inode->fs->host_backed || mode & ~FALLOC_FL_KEEP_SIZE)
        return file->ops->allocate(&task->caller, file, mode, offset, length);
    off_t done = (off_t)task->state.progress, step = MIN(length - done, MAX_ALLOCATED_PER_RUN);
    int err = (done ? 0 : check_room(file, length))
                  ?: file->ops->allocate(&task->caller, file, mode, offset + done, step);
    if (err || done + step == length)
        return err;
    task->state.progress += (size_t)step;
    task_retry_after(task, 0);
    return CALL_UNINTERRUPTIBLE;
}

long sys_fallocate(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    int mode = (int)call->arg[1];
    off_t offset = (off_t)call->arg[2], length = (off_t)call->arg[3];
    if (!file)
        return -EBADF;
    if (offset < 0 || length <= 0)
        return -EINVAL;
    if (!file_is_writable(file))
        return -EBADF;
    if (!file->ops->allocate)
        return S_ISFIFO(file->inode->mode) ? -ESPIPE : S_ISREG(file->inode->mode) ? -EOPNOTSUPP : -ENODEV;
    if (length > INT64_MAX - offset)
        return -EFBIG;
    int err = dentry_refresh(&task->caller, file->path.dentry);
    if (!err && !(mode & FALLOC_FL_KEEP_SIZE) && offset + length > file->inode->size)
        err = file_check_size_limit(&task->caller, offset + length);
    if (!err)
        err = vfs_drop_privileges(&task->caller, file->path.dentry);
    if (!err)
        err = (int)allocate(task, file, mode, offset, length);
    if (!err)
        watch_report(file->path.dentry, IN_MODIFY);
    return err;
}

long sys_fadvise64(struct task *task, const struct call *call)
{
    const struct file *file = task_file(task, call->arg[0]);
    if (!file)
        return -EBADF;
    if (S_ISFIFO(file->inode->mode))
        return -ESPIPE;
    return (off_t)call->arg[2] < 0 || (unsigned)call->arg[3] > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

long sys_readahead(struct task *task, const struct call *call)
{
    const struct file *file = task_file(task, call->arg[0]);
    if (!file || !file_is_readable(file))
        return -EBADF;
    return S_ISREG(file->inode->mode) ? 0 : -EINVAL;
}

long sys_fsync(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    return file ? transfer_sync(task, file, fsync) : -EBADF;
}

long sys_fdatasync(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    return file ? transfer_sync(task, file, fdatasync) : -EBADF;
}

long sys_sync_file_range(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    off_t offset = (off_t)call->arg[1], length = (off_t)call->arg[2];
    unsigned flags = (unsigned)call->arg[3];
    if (!file)
        return -EBADF;
    if (offset < 0 || length < 0 || length > INT64_MAX - offset ||
        flags & ~(SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER))
        return -EINVAL;
    if (!S_ISREG(file->inode->mode) && !S_ISDIR(file->inode->mode))
        return -ESPIPE;
    /*
     * Without this flag the call promises nothing. With it, flushing the whole file does more than it asks.
     */
    return flags & SYNC_FILE_RANGE_WAIT_AFTER ? transfer_sync(task, file, fdatasync) : 0;
}

long sys_syncfs(struct task *task, const struct call *call)
{
    struct file *file = task_file(task, call->arg[0]);
    return !file ? -EBADF : file->ops->sync_handle ? transfer_sync(task, file, syncfs) : 0;
}

/* One writable host mount at each run; `progress` is the id of the last. */
long sys_sync(struct task *task, const struct call *call)
{
    if (worker_was_submitted(task) && worker_result(task) == CALL_UNINTERRUPTIBLE)
        return CALL_UNINTERRUPTIBLE;
    list_for_each (mount, &mount_list, struct mount, link) {
        const struct inode *root = mount->root->inode;
        if ((size_t)mount->id <= task->state.progress || !root->fs->host_backed || mount->flags & MS_RDONLY ||
            !(S_ISDIR(root->mode) || S_ISREG(root->mode)))
            continue;
        task->state.progress = (size_t)mount->id;
        int fd = host_reopen(root->ops->host_handle(mount->root), O_RDONLY);
        if (fd >= 0 && worker_submit(task, syncfs, fd) == CALL_UNINTERRUPTIBLE)
            return CALL_UNINTERRUPTIBLE;
    }
    return 0;
}
