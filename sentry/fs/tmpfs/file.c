/* tmpfs's open files. */
#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/access_time.h"
#include "sentry/vfs/listing.h"

static struct tmpfs_node *node_of(const struct file *file)
{
    return tmpfs_node(file->path.dentry);
}

static ssize_t file_write_contents(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    ssize_t moved = tmpfs_write(node_of(file), io, offset);
    if (moved > 0)
        tmpfs_note_modified(node_of(file));
    return moved;
}

static size_t file_credit(const struct file *file)
{
    return file->offset <= file->inode->size ? tmpfs_credit(node_of(file)) : 0;
}

static ssize_t file_read_contents(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    access_time_touch_file(file);
    return tmpfs_read(node_of(file), io, offset);
}

static off_t file_seek_contents(struct file *file, off_t offset, int whence)
{
    return whence == SEEK_DATA || whence == SEEK_HOLE ? tmpfs_seek_data_or_hole(node_of(file), offset, whence)
                                                      : file_seek_plain(file, offset, whence);
}

static int file_allocate(struct caller *caller, struct file *file, int mode, off_t offset, off_t length)
{
    struct tmpfs_node *node = node_of(file);
    int err = tmpfs_allocate(node, mode, offset, length);
    if (err)
        return err;
    tmpfs_note_modified(node);
    return tmpfs_refresh(caller, file->path.dentry);
}

static int file_map(struct caller *caller, struct file *file, bool shared)
{
    int for_guest = tmpfs_open_for_mapping(node_of(file), file->flags & O_ACCMODE);
    if (for_guest >= 0 && file_is_writable(file))
        tmpfs_note_change(node_of(file));
    return for_guest;
}

static long file_control(struct caller *caller, struct file *file, int command, uint64_t argument)
{
    int memfd = tmpfs_memfd_of(node_of(file));
    if (command != F_GET_SEALS && command != F_ADD_SEALS)
        return -EBADF;
    if (command == F_ADD_SEALS && !file_is_writable(file))
        return -EPERM;
    if (memfd >= 0)
        return errno_result(fcntl(memfd, command, (int)argument));
    return command == F_GET_SEALS ? F_SEAL_SEAL : -EPERM;
}

const struct file_ops tmpfs_file_ops = {
    .read = file_read_contents,
    .write = file_write_contents,
    .credit = file_credit,
    .seek = file_seek_contents,
    .control = file_control,
    .allocate = file_allocate,
    .map = file_map,
};

int tmpfs_open(struct caller *caller, struct file *file)
{
    file->ops = S_ISDIR(file->inode->mode) ? &listing_file_ops : &tmpfs_file_ops;
    return 0;
}
