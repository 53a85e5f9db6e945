/* The overlay's open files. */
#include <fcntl.h>

#include "sentry/fs/changes/origins.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/vfs/open.h"

int overlay_open_lower(const struct overlay_node *node, struct file **out)
{
    return vfs_open_path(NULL, &(struct path){mount_internal(), node->lower}, O_RDONLY, out);
}

/* A file opened for reading has the lower file as `data`, and turns to the copy as soon as there is one. */
static struct file *reader_source(struct file *file, const struct file_ops **ops)
{
    struct file *lower = overlay_node(file->path.dentry)->mirrors_bytes ? file->data : NULL;
    *ops = lower ? lower->ops : &tmpfs_file_ops;
    if (lower)
        lower->offset = file->offset;
    return lower ? lower : file;
}

static ssize_t reader_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    const struct file_ops *ops;
    file = reader_source(file, &ops);
    return ops->read(caller, file, io, offset);
}

static off_t reader_seek(struct file *file, off_t offset, int whence)
{
    const struct file_ops *ops;
    file = reader_source(file, &ops);
    return ops->seek(file, offset, whence);
}

static int reader_map(struct file *file, bool shared)
{
    const struct file_ops *ops;
    file = reader_source(file, &ops);
    return ops->map(file, shared);
}

static void reader_release(struct file *file)
{
    file_put(file->data);
}

int overlay_open(struct caller *caller, struct file *file)
{
    static const struct file_ops reader_ops = {
        .read = reader_read,
        .seek = reader_seek,
        .map = reader_map,
        .release = reader_release,
    };
    struct dentry *dentry = file->path.dentry;
    struct overlay_node *node = overlay_node(dentry);
    if (node->mirrors_bytes && node->mirrors_attributes && !(file->flags & O_TRUNC))
        origins_note_read(overlay_of(node)->origins, node->lower);
    if (overlay_node(dentry)->mirrors_bytes && !file_is_writable(file)) {
        struct file *lower;
        int err = overlay_open_lower(overlay_node(dentry), &lower);
        if (!err) {
            file->data = lower;
            file->ops = &reader_ops;
        }
        return err;
    }
    int err = file_is_writable(file)
                  ? overlay_copy_up_with_bytes(dentry, file->flags & O_TRUNC ? 0 : INT64_MAX)
                  : 0;
    return err ? err : tmpfs_open(caller, file);
}
