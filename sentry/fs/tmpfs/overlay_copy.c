/* Copying a node of the overlay up: its attributes and its name, and later its bytes. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "sentry/fs/changes/origins.h"
#include "sentry/fs/tmpfs/overlay.h"

static int copy_xattrs(struct dentry *dentry, struct dentry *lower)
{
    const struct inode_ops *ops = lower->inode->ops;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX);
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    int err = 0;
    ops->xattr_list(lower, &names);
    for (size_t at = 0; !err && at < names.size; at += strlen(names.data + at) + 1) {
        buffer_truncate(&value, 0);
        if (!ops->xattr_get(lower, names.data + at, &value))
            err = tmpfs_xattr_set(dentry, names.data + at, buffer_text(&value), value.size, 0);
    }
    return err;
}

static int own_attributes(struct dentry *dentry)
{
    struct overlay_node *node = overlay_node(dentry);
    if (!node->mirrors_attributes)
        return 0;
    int err = overlay_refresh(dentry);
    struct timespec changed = dentry->inode->changed;
    if (!err)
        err = copy_xattrs(dentry, node->lower);
    if (!err && !dentry->parent)
        err = origins_note_change(overlay_of(node)->origins, origin_key_of(node->lower), node->lower);
    if (err)
        return err;
    node->upper.linked_below = !S_ISDIR(dentry->inode->mode) && dentry->inode->links > 1;
    dentry->inode->changed = changed;
    node->mirrors_attributes = false;
    if (dentry->inode->links)
        inode_get(dentry->inode);
    return 0;
}

static bool is_entered(const struct dentry *dentry)
{
    return !dentry->parent || dentry->unlinked || tmpfs_entry_find(tmpfs_node(dentry->parent), dentry->name);
}

/* Gives a name that has so far shown through from the lower directory an entry of its own. */
static int enter(struct dentry *dentry)
{
    struct overlay_node *node = overlay_node(dentry), *dir = overlay_node(dentry->parent);
    struct origins *origins = overlay_of(node)->origins;
    int err = !origins ? 0
                       : origins_note_change(
                             origins, origin_key_below(origin_key_of(dir->lower), dentry->name), node->lower);
    return err ? err : tmpfs_entry_set(&dir->upper, dentry->name, &node->upper);
}

int overlay_copy_up(struct dentry *dentry)
{
    /* From the top down, so that a failure leaves no entry in a folder that could be dropped. */
    for (;;) {
        struct dentry *highest = dentry;
        while (!is_entered(highest) && !is_entered(highest->parent))
            highest = highest->parent;
        int err = own_attributes(highest);
        if (err || is_entered(highest))
            return err;
        err = own_attributes(highest->parent);
        if (!err)
            err = enter(highest);
        if (err)
            return err;
        /* Its only name is entered. If the lower inode turns up again, the host has renamed or reused it. */
        if (S_ISDIR(highest->inode->mode) || highest->inode->links == 1)
            overlay_leave_mirrors(overlay_node(highest));
    }
}

static ssize_t move_into_upper(struct io *io, enum guest_direction direction, struct iovec local)
{
    struct io source = io_for_local(local.iov_base, local.iov_len);
    return tmpfs_write(io->context, &source, (off_t)io->done);
}

/* Copies the first `size` bytes, and leaves the holes among them. */
static int copy_bytes(struct overlay_node *node, off_t size)
{
    AUTO_FILE struct file *file = NULL;
    int err = size ? overlay_open_lower(node, &file) : 0;
    for (off_t at = 0; !err && at < size;) {
        at = file->ops->seek(file, at, SEEK_DATA);
        off_t end = at < 0 ? at : file->ops->seek(file, at, SEEK_HOLE);
        if (end < 0 || at >= size)
            return end < 0 && end != -ENXIO ? (int)end : 0;
        struct io io = {.move = move_into_upper, .context = &node->upper, .done = (size_t)at};
        io.left = (size_t)(MIN(end, size) - at);
        ssize_t moved = file->ops->read(NULL, file, &io, at);
        if (moved <= 0)
            return (int)moved;
        at += moved;
    }
    return err;
}

int overlay_copy_up_with_bytes(struct dentry *dentry, off_t keep)
{
    struct overlay_node *node = overlay_node(dentry);
    int err = overlay_copy_up(dentry);
    if (err || !node->mirrors_bytes)
        return err;
    off_t old_size = dentry->inode->size, size = dentry->inode->size = MIN(old_size, keep);
    blkcnt_t old_blocks = dentry->inode->blocks;
    dentry->inode->blocks = 0;
    err = copy_bytes(node, size);
    if (err) {
        tmpfs_free_contents(&node->upper);
        dentry->inode->size = old_size;
        dentry->inode->blocks = old_blocks;
    } else {
        node->mirrors_bytes = false;
    }
    return err;
}
