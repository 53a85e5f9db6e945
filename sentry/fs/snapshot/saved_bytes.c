/* Open files on the bytes that a snapshot holds. The overlay uses them as it does open lower files. */
#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/vfs/anonymous.h"

struct saved_file {
    int fd; /* of the object; -1 if the file is all zeroes */
    struct snapshot_contents contents;
};

static ssize_t read_packed(const struct saved_file *saved, struct io *io, size_t offset)
{
    size_t wanted = MIN(io->left, saved->contents.stored - offset), rest = io->left - wanted;
    io->left = wanted;
    ssize_t moved = host_read(saved->fd, io, (off_t)(saved->contents.offset + offset));
    io->left += rest;
    return moved || !wanted ? moved : -EIO;
}

static ssize_t saved_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    const struct saved_file *saved = file->data;
    if (saved->contents.storage == SNAPSHOT_WHOLE)
        return host_read(saved->fd, io, offset);
    if (offset >= file->inode->size)
        return 0;
    size_t from = (size_t)offset, stored = saved->fd < 0 ? 0 : saved->contents.stored;
    ssize_t moved = from < stored ? read_packed(saved, io, from) : 0;
    if (moved < 0 || from + (size_t)moved < stored)
        return moved;
    ssize_t zeroes = io_put_zeroes(io, (size_t)file->inode->size - from - (size_t)moved);
    return zeroes < 0 && moved ? moved : moved + zeroes;
}

static off_t saved_seek(struct file *file, off_t offset, int whence)
{
    const struct saved_file *saved = file->data;
    if (whence != SEEK_DATA && whence != SEEK_HOLE)
        return file_seek_plain(file, offset, whence);
    if (saved->contents.storage == SNAPSHOT_WHOLE)
        return errno_result(lseek(saved->fd, offset, whence));
    size_t stored = saved->fd < 0 ? 0 : saved->contents.stored;
    off_t hole = MIN((off_t)ROUND_UP(stored, PAGE_BYTES), file->inode->size);
    if (offset < 0 || offset >= (whence == SEEK_DATA ? hole : file->inode->size))
        return -ENXIO;
    return whence == SEEK_DATA ? offset : MAX(offset, hole);
}

static int saved_map(struct caller *caller, struct file *file, bool shared)
{
    const struct saved_file *saved = file->data;
    return saved->contents.storage == SNAPSHOT_WHOLE ? fd_result(fcntl(saved->fd, F_DUPFD_CLOEXEC, 0)) : -EIO;
}

static void saved_release(struct file *file)
{
    struct saved_file *saved = file->data;
    fd_close(&saved->fd);
    memory_free(saved);
}

int restore_open_bytes(const struct overlay_node *node, struct file **out)
{
    static const struct file_ops ops = {
        .read = saved_read,
        .seek = saved_seek,
        .map = saved_map,
        .release = saved_release,
    };
    struct snapshot_node record;
    int err = restore_read_record(node, &record);
    if (err || record.contents.storage == SNAPSHOT_BELOW)
        return err ? restore_result(err) : -ESTALE;
    bool has_object = record.contents.storage != SNAPSHOT_EMPTY;
    AUTO_CLOSE int fd = has_object ? snapshot_open_contents(snapshots.base, &record) : -1;
    if (has_object && fd < 0)
        return restore_result(fd);
    *out =
        anonymous_file_with_data(&(struct caller){0}, "snapshot", O_RDONLY, &ops, sizeof(struct saved_file));
    if (!*out)
        return -ENOMEM;
    *(struct saved_file *)(*out)->data = (struct saved_file){fd_take(&fd), record.contents};
    (*out)->inode->size = (off_t)record.size;
    return 0;
}
