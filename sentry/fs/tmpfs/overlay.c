/*
 * The overlay: a tmpfs whose nodes can stand for files of a lower tree, which is never written.
 *
 * A node for a lower file mirrors it, and lives only while it is in use. Before any change it is copied up:
 * it takes the attributes for its own, enters its folder (and so on to the root), and from then on is an
 * ordinary tmpfs node. Its bytes follow only when they are about to change. A folder keeps its lower folder
 * for the names that it has no entry for, so it can be renamed whole, and a removed name leaves a whiteout
 * entry.
 */
#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/listing.h"
#include "sentry/vfs/open.h"

/* Numbers of new files start here: above those of real disks, and still exact as JavaScript numbers. */
#define FIRST_OWN_NUMBER (UINT64_C(1) << 48)

struct overlay {
    struct tmpfs upper;
    struct map mirrors; /* by lower inode, so that hard links stay one file */
    uint32_t lower_device;
};

struct overlay_node {
    struct tmpfs_node upper;
    struct dentry *lower; /* NULL for a file made here */
    struct map_node node;
    bool in_mirrors;
    bool mirrors_attributes, mirrors_bytes;
};

static struct overlay_node *node_of(const struct dentry *dentry)
{
    return container_of(tmpfs_node(dentry), struct overlay_node, upper);
}

static struct overlay *overlay_of(const struct overlay_node *node)
{
    return container_of(tmpfs_of(&node->upper), struct overlay, upper);
}

static void mirror_attributes(struct overlay_node *node)
{
    struct inode *inode = &node->upper.inode, own = *inode;
    const struct inode *lower = node->lower->inode;
    if (node->mirrors_attributes) {
        *inode = *lower;
        inode->ops = own.ops;
        inode->fs = own.fs;
        inode->attachments = own.attachments;
        inode->dentry = own.dentry;
        inode->references = own.references;
        inode->open_files = own.open_files;
        inode->writers = own.writers;
        if (lower->device == overlay_of(node)->lower_device)
            inode->device = own.fs->device;
    } else if (node->mirrors_bytes) {
        inode->size = lower->size;
        inode->blocks = lower->blocks;
    }
}

static int node_for_lower(struct overlay *overlay, struct dentry *lower, struct inode **out)
{
    uint64_t hash = hash_number((uintptr_t)lower->inode);
    struct overlay_node *node = map_first(&overlay->mirrors, hash, struct overlay_node, node);
    if (node) {
        inode_get(&node->upper.inode);
    } else {
        struct tmpfs_node *upper =
            tmpfs_node_create(&overlay->upper, &(struct inode_spec){.mode = lower->inode->mode});
        if (!upper)
            return -ENOMEM;
        node = container_of(upper, struct overlay_node, upper);
        node->mirrors_attributes = true;
        node->mirrors_bytes = S_ISREG(lower->inode->mode);
        if (S_ISDIR(lower->inode->mode))
            upper->keeps_whiteouts = true;
        node->in_mirrors = true;
        map_insert(&overlay->mirrors, &node->node, hash);
    }
    dentry_get(lower);
    dentry_put(node->lower);
    node->lower = lower;
    mirror_attributes(node);
    *out = &node->upper.inode;
    return 0;
}

static void leave_mirrors(struct overlay_node *node)
{
    if (node->in_mirrors)
        map_remove(&overlay_of(node)->mirrors, &node->node);
    node->in_mirrors = false;
}

static void overlay_release(struct inode *inode)
{
    struct overlay_node *node = container_of(inode, struct overlay_node, upper.inode);
    leave_mirrors(node);
    dentry_put(node->lower);
    tmpfs_inode_ops.release(inode);
}

static int overlay_refresh(struct dentry *dentry)
{
    struct overlay_node *node = node_of(dentry);
    if (!node->mirrors_attributes && !node->mirrors_bytes)
        return tmpfs_refresh(dentry);
    int err = dentry_refresh(node->lower);
    mirror_attributes(node);
    return err;
}

static uint64_t overlay_version(struct dentry *dir)
{
    struct overlay_node *node = node_of(dir);
    uint64_t version = node->lower ? dentry_version(node->lower) : 0;
    if (version)
        mirror_attributes(node);
    return version;
}

static enum steadiness overlay_steadiness(struct dentry *dentry, enum aspect aspect)
{
    struct overlay_node *node = node_of(dentry);
    bool shows_lower =
        aspect == ASPECT_NAMES ? !!node->lower : node->mirrors_attributes || node->mirrors_bytes;
    return shows_lower ? node->lower->inode->ops->steadiness(node->lower, aspect)
                       : tmpfs_steadiness(dentry, aspect);
}

static int overlay_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    struct overlay_node *node = node_of(dir);
    if (!node->lower || !dir->inode->links || tmpfs_entry_find(&node->upper, name))
        return tmpfs_inode_ops.lookup(caller, dir, name, out);
    AUTO_DENTRY struct dentry *lower = NULL;
    int err = dentry_lookup(caller, node->lower, name, &lower);
    return err ? err : node_for_lower(overlay_of(node), lower, out);
}

struct lower_names {
    struct dirent_sink sink;
    struct tmpfs_node *dir;
    struct listing *listing; /* NULL to count them only */
    size_t seen, showing;
};

static bool add_lower_name(struct dirent_sink *sink, const char *name, uint64_t inode, unsigned char type,
                           off_t next)
{
    struct lower_names *names = container_of(sink, struct lower_names, sink);
    names->seen++;
    if (!strcmp(name, ".") || !strcmp(name, "..") || tmpfs_entry_find(names->dir, name))
        return true;
    names->showing++;
    if (names->listing)
        listing_add(names->listing, name, inode, type);
    return true;
}

static int open_lower(const struct overlay_node *node, struct file **out)
{
    return vfs_open_path(NULL, &(struct path){mount_internal(), node->lower}, O_RDONLY, out);
}

/* Lists the lower names that show through. Returns how many (without a listing, maybe not all) or -errno. */
static long list_lower(struct dentry *dir, struct listing *listing)
{
    struct overlay_node *node = node_of(dir);
    if (!node->lower || !S_ISDIR(dir->inode->mode))
        return 0;
    struct lower_names names = {{SIZE_MAX, add_lower_name}, &node->upper, listing, 0, 0};
    AUTO_FILE struct file *file = NULL;
    int err = open_lower(node, &file);
    for (size_t before = SIZE_MAX; !err && names.seen != before && (listing || !names.showing);) {
        before = names.seen;
        err = file->ops->list(NULL, file, &names.sink);
    }
    return err && err != -ENOENT ? err : (long)names.showing;
}

static int overlay_list(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    long count = list_lower(dir, listing);
    return count < 0 ? (int)count : tmpfs_inode_ops.list(caller, dir, listing);
}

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
    struct overlay_node *node = node_of(dentry);
    if (!node->mirrors_attributes)
        return 0;
    int err = overlay_refresh(dentry);
    struct timespec changed = dentry->inode->changed;
    if (!err)
        err = copy_xattrs(dentry, node->lower);
    if (err)
        return err;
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

static int copy_up(struct dentry *dentry)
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
            err = tmpfs_entry_set(tmpfs_node(highest->parent), highest->name, tmpfs_node(highest));
        if (err)
            return err;
        /* Its only name is entered. If the lower inode turns up again, the host has renamed or reused it. */
        if (S_ISDIR(highest->inode->mode) || highest->inode->links == 1)
            leave_mirrors(node_of(highest));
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
    int err = size ? open_lower(node, &file) : 0;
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

/* `keep` is how many of the bytes are still wanted. */
static int copy_up_with_bytes(struct dentry *dentry, off_t keep)
{
    struct overlay_node *node = node_of(dentry);
    int err = copy_up(dentry);
    if (err || !node->mirrors_bytes)
        return err;
    off_t size = dentry->inode->size = MIN(dentry->inode->size, keep);
    dentry->inode->blocks = 0;
    err = copy_bytes(node, size);
    if (err)
        tmpfs_free_contents(&node->upper);
    else
        node->mirrors_bytes = false;
    return err;
}

static int overlay_create_node(struct dentry *dir, const char *name, const struct inode_spec *spec,
                               struct inode **out)
{
    int err = copy_up(dir);
    if (!err)
        err = tmpfs_inode_ops.create(dir, name, spec, out);
    if (!err)
        (*out)->number += FIRST_OWN_NUMBER;
    return err;
}

static int overlay_link(struct dentry *from, struct dentry *dir, const char *name)
{
    int err = copy_up(from);
    if (!err)
        err = copy_up(dir);
    return err ? err : tmpfs_inode_ops.link(from, dir, name);
}

static int prepare_removal(struct dentry *victim)
{
    long showing = list_lower(victim, NULL);
    return showing < 0 ? (int)showing : showing ? -ENOTEMPTY : copy_up(victim);
}

static int overlay_remove(struct dentry *victim)
{
    int err = prepare_removal(victim);
    return err ? err : tmpfs_inode_ops.remove(victim);
}

static int overlay_rename(struct dentry *from, struct dentry *dir, const char *name, struct dentry *replaced,
                          unsigned flags)
{
    int err = !replaced                 ? copy_up(dir)
              : flags & RENAME_EXCHANGE ? copy_up(replaced)
                                        : prepare_removal(replaced);
    if (!err)
        err = copy_up(from);
    return err ? err : tmpfs_inode_ops.rename(from, dir, name, replaced, flags);
}

static int overlay_readlink(struct caller *caller, struct dentry *link, char *target)
{
    struct dentry *lower = node_of(link)->lower;
    return lower ? lower->inode->ops->readlink(caller, lower, target)
                 : tmpfs_inode_ops.readlink(caller, link, target);
}

static int overlay_change(struct dentry *dentry, const struct inode_change *change)
{
    int err = change->what & CHANGE_SIZE ? copy_up_with_bytes(dentry, change->size) : copy_up(dentry);
    return err ? err : tmpfs_inode_ops.change(dentry, change);
}

/* The dentry that has the extended attributes, and in `*ops` the operations for it. */
static struct dentry *xattr_holder(struct dentry *dentry, const struct inode_ops **ops)
{
    const struct overlay_node *node = node_of(dentry);
    *ops = node->mirrors_attributes ? node->lower->inode->ops : &tmpfs_inode_ops;
    return node->mirrors_attributes ? node->lower : dentry;
}

static int overlay_xattr_get(struct dentry *dentry, const char *name, struct buffer *out)
{
    const struct inode_ops *ops;
    dentry = xattr_holder(dentry, &ops);
    return ops->xattr_get(dentry, name, out);
}

static int overlay_xattr_list(struct dentry *dentry, struct buffer *out)
{
    const struct inode_ops *ops;
    dentry = xattr_holder(dentry, &ops);
    return ops->xattr_list(dentry, out);
}

static int overlay_xattr_set(struct dentry *dentry, const char *name, const void *value, size_t size,
                             int flags)
{
    int err = copy_up(dentry);
    return err ? err : tmpfs_xattr_set(dentry, name, value, size, flags);
}

/* A file opened for reading has the lower file as `data`, and turns to the copy as soon as there is one. */
static struct file *reader_source(struct file *file, const struct file_ops **ops)
{
    struct file *lower = node_of(file->path.dentry)->mirrors_bytes ? file->data : NULL;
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

static int overlay_open(struct caller *caller, struct file *file)
{
    static const struct file_ops reader_ops = {
        .read = reader_read,
        .seek = reader_seek,
        .map = reader_map,
        .release = reader_release,
    };
    struct dentry *dentry = file->path.dentry;
    if (node_of(dentry)->mirrors_bytes && !file_is_writable(file)) {
        struct file *lower;
        int err = open_lower(node_of(dentry), &lower);
        if (!err) {
            file->data = lower;
            file->ops = &reader_ops;
        }
        return err;
    }
    int err = file_is_writable(file) ? copy_up_with_bytes(dentry, file->flags & O_TRUNC ? 0 : INT64_MAX) : 0;
    return err ? err : tmpfs_open(caller, file);
}

static const struct inode_ops overlay_ops = {
    .lookup = overlay_lookup,
    .list = overlay_list,
    .create = overlay_create_node,
    .link = overlay_link,
    .remove = overlay_remove,
    .rename = overlay_rename,
    .readlink = overlay_readlink,
    .open = overlay_open,
    .refresh = overlay_refresh,
    .version = overlay_version,
    .steadiness = overlay_steadiness,
    .change = overlay_change,
    .xattr_get = overlay_xattr_get,
    .xattr_list = overlay_xattr_list,
    .xattr_set = overlay_xattr_set,
    .release = overlay_release,
};

struct dentry *overlay_lower(const struct dentry *dentry)
{
    return dentry->inode->ops == &overlay_ops ? node_of(dentry)->lower : NULL;
}

int overlay_create(const struct tmpfs_options *options, struct dentry *lower, struct dentry **root)
{
    struct overlay *overlay = memory_alloc(sizeof(*overlay));
    struct inode *inode;
    int err = overlay ? tmpfs_init(&overlay->upper, options) : -ENOMEM;
    if (!err) {
        overlay->upper.fs.type = "overlay";
        overlay->upper.fs.magic = OVERLAYFS_SUPER_MAGIC;
        overlay->upper.ops = &overlay_ops;
        overlay->upper.node_bytes = sizeof(struct overlay_node);
        overlay->lower_device = lower->inode->device;
        err = node_for_lower(overlay, lower, &inode);
    }
    if (err) {
        memory_free(overlay);
        return err;
    }
    *root = dentry_create(NULL, "", inode);
    return *root ? 0 : -ENOMEM;
}
