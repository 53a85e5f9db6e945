/* Listing directories, and a task's root, working directory and umask. */
#include <dirent.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/access_time.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

#define MAX_LISTED_BYTES (64 * KIB)

struct records {
    struct dirent_sink sink;
    struct buffer bytes;
    bool old_layout; /* the type comes last, and not before the name */
    bool full;
    const struct denial_filter *filter;
    bool skipped; /* an entry was hidden */
};

static bool add_record(struct dirent_sink *sink, const char *name, uint64_t inode, unsigned char type,
                       off_t next)
{
    struct records *records = container_of(sink, struct records, sink);
    if (denial_filter_hides(records->filter, name)) {
        records->skipped = true;
        return true;
    }
    size_t name_bytes = strlen(name) + 1,
           size = ROUND_UP(offsetof(struct dirent64, d_name) + name_bytes, sizeof(uint64_t));
    char *record = buffer_extend(&records->bytes, size);
    records->full = !record;
    if (!record)
        return false;
    struct dirent64 header = {.d_ino = inode, .d_off = next, .d_reclen = (unsigned short)size};
    memcpy(record, &header, offsetof(struct dirent64, d_type));
    memcpy(record + offsetof(struct dirent64, d_name) - records->old_layout, name, name_bytes);
    record[records->old_layout ? size - 1 : offsetof(struct dirent64, d_type)] = (char)type;
    return true;
}

/*
 * Copies out the records that fit before a fault, and leaves the directory's position after the last of them.
 * Returns their size, or -EFAULT if there is none.
 */
static long put_records(struct task *task, struct file *file, guest_address to, const struct buffer *bytes)
{
    struct guest_range range = {to, bytes->size};
    struct io io = io_for_guest(task->caller.memory, &range, 1);
    if (!io_put_all(&io, bytes->data, bytes->size))
        return (long)bytes->size;
    size_t done = 0;
    while (done < bytes->size) {
        const struct dirent64 *record = (const void *)(bytes->data + done);
        if (io_put_all(&io, record, record->d_reclen))
            break;
        file->offset = record->d_off;
        done += record->d_reclen;
    }
    return done ? (long)done : -EFAULT;
}

static long list_directory(struct task *task, const struct call *call, bool old_layout)
{
    struct file *file = task_file(task, call->arg[0]);
    if (!file || !file->ops->list)
        return file ? -ENOTDIR : -EBADF;
    size_t room = MIN((size_t)MAX((int)call->arg[2], 0), MAX_LISTED_BYTES);
    AUTO_FREE struct denial_filter *filter = NULL;
    if (denial_filter_create(&file->path, &filter))
        return -ENOMEM;
    struct records records = {{room, add_record}, BUFFER_INIT(room), old_layout, .filter = filter};
    off_t start = file->offset;
    long result;
    /* A batch that holds only hidden entries must not look like the end. */
    do {
        records.skipped = false;
        result = file->ops->list(&task->caller, file, &records.sink);
    } while (!result && records.skipped && !records.bytes.size && !records.full);
    if (!result)
        result = records.full && !records.bytes.size ? -EINVAL
                                                     : put_records(task, file, call->arg[1], &records.bytes);
    if (result < 0) {
        file->offset = start;
    } else {
        access_time_touch_file(file);
        watch_report(file->path.dentry, IN_ACCESS);
    }
    buffer_free(&records.bytes);
    return result;
}

long sys_getdents(struct task *task, const struct call *call)
{
    return list_directory(task, call, true);
}

long sys_getdents64(struct task *task, const struct call *call)
{
    return list_directory(task, call, false);
}

long sys_getcwd(struct task *task, const struct call *call)
{
    static const char unreachable[] = "(unreachable)";
    const struct fs_context *fs = task->caller.fs;
    char text[sizeof(unreachable) + PATH_MAX], *path = stpcpy(text, unreachable);
    bool reachable;
    if (fs->cwd->path.dentry->unlinked)
        return -ENOENT;
    int length = path_format(&fs->cwd->path, &fs->root->path, path, &reachable);
    if (length < 0)
        return length;
    const char *shown = reachable ? path : text;
    size_t size = strlen(shown) + 1;
    return size > call->arg[1] ? -ERANGE : task_write(task, call->arg[0], shown, size) ? -EFAULT : (long)size;
}

static int check_directory(struct task *task, const struct path *path)
{
    return S_ISDIR(path->dentry->inode->mode) ? permission_check(&task->caller, path->dentry, X_OK)
                                              : -ENOTDIR;
}

static int replace_directory(struct task *task, struct file **slot, const struct path *path)
{
    struct file *directory;
    int err = vfs_open_path(&task->caller, path, O_PATH, &directory);
    if (err)
        return err;
    file_put(*slot);
    *slot = directory;
    return 0;
}

static int change_directory(struct task *task, const struct path *path)
{
    int err = check_directory(task, path);
    return err ? err : replace_directory(task, &task->caller.fs->cwd, path);
}

long sys_chdir(struct task *task, const struct call *call)
{
    AUTO_PATH struct path path = {0};
    int err = guest_path_find(task, AT_FDCWD, call->arg[0], 0, &path);
    return err ? err : change_directory(task, &path);
}

long sys_fchdir(struct task *task, const struct call *call)
{
    const struct file *file = task_any_file(task, call->arg[0]);
    return file ? change_directory(task, &file->path) : -EBADF;
}

long sys_chroot(struct task *task, const struct call *call)
{
    AUTO_PATH struct path path = {0};
    int err = guest_path_find(task, AT_FDCWD, call->arg[0], 0, &path);
    if (!err)
        err = check_directory(task, &path);
    if (!err && !creds_capable(&task->caller.creds, CAP_SYS_CHROOT))
        err = -EPERM;
    return err ? err : replace_directory(task, &task->caller.fs->root, &path);
}

long sys_umask(struct task *task, const struct call *call)
{
    mode_t before = task->caller.fs->umask;
    task->caller.fs->umask = call->arg[0] & ACCESSPERMS;
    return before;
}
