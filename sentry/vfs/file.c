#include "sentry/vfs/file.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/memory.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/callbacks.h"
#include "sentry/vfs/lock.h"
#include "sentry/vfs/long_transfer.h"
#include "sentry/vfs/watch.h"

struct wait_queue file_busy_queue = WAIT_QUEUE_INIT(file_busy_queue);

uint64_t file_next_id(void)
{
    static uint64_t last_id;
    return ++last_id;
}

struct file *file_create(const struct path *path, int flags)
{
    struct file *file = memory_alloc(sizeof(*file));
    if (!file)
        return NULL;
    file->path = path_get(path);
    file->inode = path->dentry->inode;
    file->flags = flags;
    file->references = 1;
    file->id = file_next_id();
    list_init(&file->dependents);
    file->inode->open_files += !(flags & O_PATH);
    return file;
}

struct file *file_get(struct file *file)
{
    file->references++;
    return file;
}

void file_put(struct file *file)
{
    if (!file || --file->references)
        return;
    for (struct file_dependent *first; (first = list_first(&file->dependents, struct file_dependent, link));)
        first->file_closed(first);
    lock_release_all(file->inode, file);
    if (file->ops && !(file->flags & O_PATH))
        watch_report(file->path.dentry, file_is_writable(file) ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
    if (file->ops && file->ops->release)
        file->ops->release(file);
    if (file->counted_as_writer)
        file->inode->writers--;
    file->inode->open_files -= !(file->flags & O_PATH);
    path_put(&file->path);
    memory_free(file);
}

struct file_dependent *file_find_dependent(const struct file *file,
                                           void (*file_closed)(struct file_dependent *))
{
    list_for_each (dependent, &file->dependents, struct file_dependent, link)
        if (dependent->file_closed == file_closed)
            return dependent;
    return NULL;
}

bool file_is_readable(const struct file *file)
{
    int mode = file->flags & (O_ACCMODE | O_PATH);
    return mode == O_RDONLY || mode == O_RDWR;
}

bool file_is_writable(const struct file *file)
{
    int mode = file->flags & (O_ACCMODE | O_PATH);
    return mode == O_WRONLY || mode == O_RDWR;
}

static int check_range(off_t offset, size_t size)
{
    return offset < 0 || size > (uint64_t)(INT64_MAX - offset) ? -EINVAL : 0;
}

/* Devices that can seek do not move by reading or writing. */
static void advance(const struct file *file, off_t *position, off_t to)
{
    if (file->ops->seek && file->ops->seek != file_seek_nowhere)
        *position = to;
}

ssize_t file_read(struct caller *caller, struct file *file, struct io *io, off_t *position)
{
    if (!file_is_readable(file))
        return -EBADF;
    if (!file->ops->read)
        return S_ISDIR(file->inode->mode) ? -EISDIR : -EINVAL;
    if (!position && long_transfer_holds_position(caller, file))
        return FILE_BUSY;
    position = position ? position : &file->offset;
    off_t offset = *position;
    int err = check_range(offset, io->left);
    if (err)
        return err;

    io->nonblocking |= file->flags & O_NONBLOCK;
    ssize_t moved = file->ops->read(caller, file, io, offset);
    caller->counts->reads += moved >= 0;
    if (moved > 0) {
        caller->counts->bytes_read += (size_t)moved;
        advance(file, position, offset + moved);
        watch_report(file->path.dentry, IN_ACCESS);
    }
    return moved;
}

static uint64_t size_limit(const struct caller *caller)
{
    return caller->limits ? caller->limits[RLIMIT_FSIZE].rlim_cur : RLIM_INFINITY;
}

int file_check_size_limit(struct caller *caller, off_t size)
{
    if ((uint64_t)size <= size_limit(caller))
        return 0;
    vfs_callbacks->raise(caller, SIGXFSZ);
    return -EFBIG;
}

/* Works out where a write to stored contents starts, and shortens it to the caller's limit. */
static int prepare_stored_write(struct caller *caller, struct file *file, struct io *io, off_t *offset)
{
    cacheability_note_change();
    int err = io->append ? dentry_refresh(caller, file->path.dentry) : 0;
    if (err)
        return err;
    if (io->append)
        *offset = file->inode->size;
    if (*offset == INT64_MAX || (io->continues && (uint64_t)*offset >= size_limit(caller)))
        return -EFBIG;
    err = file_check_size_limit(caller, *offset + 1);
    if (err)
        return err;
    uint64_t end = MIN(size_limit(caller), (uint64_t)INT64_MAX);
    io->left = MIN(io->left, end - (uint64_t)*offset);
    return vfs_drop_privileges(caller, file->path.dentry);
}

ssize_t file_write(struct caller *caller, struct file *file, struct io *io, off_t *position)
{
    if (!file_is_writable(file))
        return -EBADF;
    if (!file->ops->write)
        return -EINVAL;
    if (long_transfer_holds_inode(caller, file->inode) ||
        (!position && long_transfer_holds_position(caller, file)))
        return FILE_BUSY;
    position = position ? position : &file->offset;
    off_t offset = *position;
    io->nonblocking |= file->flags & O_NONBLOCK;
    io->append |= file->flags & O_APPEND;

    int err = check_range(offset, io->left);
    if (!err && file->ops->allocate && io->left)
        err = prepare_stored_write(caller, file, io, &offset);
    if (err)
        return err;

    ssize_t moved = file->ops->write(caller, file, io, offset);
    caller->counts->writes += moved >= 0;
    if (moved > 0) {
        caller->counts->bytes_written += (size_t)moved;
        advance(file, position, offset + moved);
        watch_report(file->path.dentry, IN_MODIFY);
    }
    return moved;
}

uint32_t file_poll(struct caller *caller, struct file *file)
{
    return file->ops->poll ? file->ops->poll(caller, file) : EVENTS_READABLE | EVENTS_WRITABLE;
}

void file_revoke_credits(void)
{
    if (vfs_callbacks->revoke_credits)
        vfs_callbacks->revoke_credits();
}

off_t file_seek_plain(struct file *file, off_t offset, int whence)
{
    off_t size = file->inode->size;
    if (whence == SEEK_DATA || whence == SEEK_HOLE) {
        if (offset < 0 || offset >= size)
            return -ENXIO;
        return whence == SEEK_DATA ? offset : size;
    }
    off_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->offset : size;
    off_t position;
    return __builtin_add_overflow(base, offset, &position) || position < 0 ? -EINVAL : position;
}

off_t file_seek_nowhere(struct file *file, off_t offset, int whence)
{
    return 0;
}
