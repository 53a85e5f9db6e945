/*
 * The overlay's open files. Until a file's contents are copied up, its `data` is the open lower file; it
 * switches to the copy as soon as there is one. Opening copies nothing: the first change does.
 */
#include <fcntl.h>

#include "sentry/fs/changes/origins.h"
#include "sentry/fs/snapshot/capture.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/vfs/access_time.h"
#include "sentry/vfs/open.h"

int overlay_open_lower(struct caller *caller, const struct overlay_node *node, struct file **out)
{
    if (node->saved_bytes)
        return restore_open_bytes(node, out);
    return vfs_open_path(caller, &(struct path){mount_internal(), node->lower}, O_RDONLY, out);
}

/* The lower file, or NULL if the bytes have been copied. */
static struct file *lower_of(const struct file *file)
{
    return overlay_borrows_bytes(overlay_node(file->path.dentry)) ? file->data : NULL;
}

static int copy_up(struct caller *caller, const struct file *file)
{
    return lower_of(file) ? overlay_copy_up_with_bytes(caller, file->path.dentry, INT64_MAX)
                          : capture_before_write(overlay_node(file->path.dentry));
}

static ssize_t mirror_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct file *lower = lower_of(file);
    if (!lower)
        return tmpfs_file_ops.read(caller, file, io, offset);
    access_time_touch_file(file);
    return lower->ops->read(caller, lower, io, offset);
}

static ssize_t mirror_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    return !io->left ? 0 : copy_up(caller, file) ?: tmpfs_file_ops.write(caller, file, io, offset);
}

static size_t mirror_credit(const struct file *file)
{
    return lower_of(file) || overlay_node(file->path.dentry)->unsent ? 0 : tmpfs_file_ops.credit(file);
}

static off_t mirror_seek(struct file *file, off_t offset, int whence)
{
    struct file *lower = lower_of(file);
    if (!lower)
        return tmpfs_file_ops.seek(file, offset, whence);
    lower->offset = file->offset;
    return lower->ops->seek(lower, offset, whence);
}

static long mirror_control(struct caller *caller, struct file *file, int command, uint64_t argument)
{
    return tmpfs_file_ops.control(caller, file, command, argument);
}

static int mirror_allocate(struct caller *caller, struct file *file, int mode, off_t offset, off_t length)
{
    return copy_up(caller, file) ?: tmpfs_file_ops.allocate(caller, file, mode, offset, length);
}

/*
 * mprotect can make a shared mapping writable without the sentry seeing it, so such a mapping counts as the
 * first change. A file in a snapshot's pack is copied for any mapping, since the pack has other files too.
 */
static bool mirror_maps_lower(const struct file *file, bool shared)
{
    const struct overlay_node *node = overlay_node(file->path.dentry);
    return lower_of(file) && (node->mirrors_bytes || node->saved_whole) &&
           !(shared && file_is_writable(file));
}

/* In memory, even reading a hole through a mapping fills it. */
static bool mapping_may_change(const struct file *file)
{
    return file_is_writable(file) || (!tmpfs_of(tmpfs_node(file->path.dentry))->on_disk &&
                                      file->inode->blocks * 512 < (uint64_t)file->inode->size);
}

static int mirror_map(struct caller *caller, struct file *file, bool shared)
{
    struct overlay_node *node = overlay_node(file->path.dentry);
    if (!mirror_maps_lower(file, shared)) {
        int err = lower_of(file) || mapping_may_change(file) ? copy_up(caller, file) : 0;
        overlay_of(node)->had_writable_mapping |= file_is_writable(file);
        return err ? err : tmpfs_file_ops.map(caller, file, shared);
    }
    struct file *lower = file->data;
    overlay_note_mapped(node);
    return lower->ops->map(caller, lower, shared);
}

static uint64_t mirror_map_id(const struct file *file, bool shared)
{
    return mirror_maps_lower(file, shared) ? lower_of(file)->id : file->id;
}

static void mirror_release(struct file *file)
{
    file_put(file->data);
}

int overlay_open(struct caller *caller, struct file *file)
{
    static const struct file_ops mirror_ops = {
        .read = mirror_read,
        .write = mirror_write,
        .credit = mirror_credit,
        .seek = mirror_seek,
        .control = mirror_control,
        .allocate = mirror_allocate,
        .map = mirror_map,
        .map_id = mirror_map_id,
        .release = mirror_release,
    };
    struct overlay_node *node = overlay_node(file->path.dentry);
    int err = overlay_borrows_bytes(node) && file->flags & O_TRUNC
                  ? overlay_copy_up_with_bytes(caller, file->path.dentry, 0)
                  : 0;
    if (err)
        return err;
    if (!overlay_borrows_bytes(node)) {
        tmpfs_open(caller, file);
        /* A capture has to see each write coming. */
        if (overlay_of(node)->snapshots && S_ISREG(file->inode->mode))
            file->ops = &mirror_ops;
        return 0;
    }
    if (node->mirrors_attributes)
        origins_note_read(caller, overlay_of(node)->origins, node->lower);
    struct file *lower;
    err = overlay_open_lower(caller, node, &lower);
    if (!err) {
        file->data = lower;
        file->ops = &mirror_ops;
    }
    return err;
}
