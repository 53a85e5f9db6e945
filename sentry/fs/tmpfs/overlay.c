/* The overlay's nodes, and its operations on names and attributes. */
#include "sentry/fs/tmpfs/overlay.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/vfs/listing.h"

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

struct overlay_node *overlay_node_create(struct overlay *overlay, const struct inode_spec *spec)
{
    struct tmpfs_node *upper = tmpfs_node_create(&overlay->upper, spec);
    if (!upper)
        return NULL;
    struct overlay_node *node = container_of(upper, struct overlay_node, upper);
    list_append(&overlay->nodes, &node->link);
    return node;
}

void overlay_mark_generated(struct overlay_node *node, struct overlay_node *dir, const char *name)
{
    const uint64_t range = FIRST_OWN_NUMBER / 2;
    uint64_t hash = siphash((const uint64_t[2]){0}, dir ? dir->upper.inode.number : 0, name, strlen(name));
    node->upper.inode.number = range + hash % range;
    node->generated = node->derived_number = true;
    if (dir)
        dir->has_generated_child = true;
}

static void set_lower(struct overlay_node *node, struct dentry *lower)
{
    dentry_get(lower);
    dentry_put(node->lower);
    node->lower = lower;
    mirror_attributes(node);
}

void overlay_start_mirroring(struct overlay_node *node, struct dentry *lower)
{
    node->mirrors_attributes = node->derived_number = node->in_mirrors = true;
    node->mirrors_bytes = S_ISREG(lower->inode->mode);
    map_insert(&overlay_of(node)->mirrors, &node->node, hash_number((uintptr_t)lower->inode));
    set_lower(node, lower);
}

static int node_for_lower(struct overlay *overlay, struct dentry *lower, struct inode **out)
{
    struct overlay_node *node =
        map_first(&overlay->mirrors, hash_number((uintptr_t)lower->inode), struct overlay_node, node);
    if (node) {
        inode_get(&node->upper.inode);
        set_lower(node, lower);
    } else {
        node = overlay_node_create(overlay, &(struct inode_spec){.mode = lower->inode->mode});
        if (!node)
            return -ENOMEM;
        overlay_start_mirroring(node, lower);
    }
    *out = &node->upper.inode;
    return 0;
}

void overlay_leave_mirrors(struct overlay_node *node)
{
    if (node->in_mirrors)
        map_remove(&overlay_of(node)->mirrors, &node->node);
    node->in_mirrors = false;
}

static void overlay_release(struct inode *inode)
{
    struct overlay_node *node = container_of(inode, struct overlay_node, upper.inode);
    overlay_leave_mirrors(node);
    restore_forget(node);
    if (node->link.next)
        list_remove(&node->link);
    dentry_put(node->lower);
    tmpfs_inode_ops.release(inode);
}

int overlay_refresh(struct caller *caller, struct dentry *dentry)
{
    struct overlay_node *node = overlay_node(dentry);
    if (!node->mirrors_attributes && !node->mirrors_bytes)
        return node->saved_bytes ? 0 : tmpfs_refresh(caller, dentry);
    int err = dentry_refresh(caller, node->lower);
    mirror_attributes(node);
    return err;
}

static uint64_t overlay_version(struct caller *caller, struct dentry *dir)
{
    struct overlay_node *node = overlay_node(dir);
    /* A snapshot cannot change, so any constant will do. */
    if (!node->lower)
        return node->saved.number;
    uint64_t version = dentry_version(caller, node->lower);
    if (version)
        mirror_attributes(node);
    return version;
}

static enum cacheability overlay_cacheability(struct dentry *dentry, enum aspect aspect)
{
    struct overlay_node *node = overlay_node(dentry);
    bool shows_lower =
        aspect == ASPECT_NAMES ? !!node->lower : node->mirrors_attributes || node->mirrors_bytes;
    return shows_lower ? UNCACHEABLE : tmpfs_cacheability(dentry, aspect);
}

/* As in Linux, a file keeps the access time that it has in a lower layer until it is copied up. */
static bool overlay_stores_access_time(const struct dentry *dentry)
{
    const struct overlay_node *node = overlay_node(dentry);
    return !node->mirrors_attributes && !node->only_saved;
}

static struct dentry *overlay_followed(struct inode *inode, const char *name)
{
    struct overlay_node *node = container_of(inode, struct overlay_node, upper.inode), *subject = node;
    const struct tmpfs_entry *entry = name ? tmpfs_entry_find(&node->upper, name) : NULL;
    if (entry && !entry->child)
        return NULL;
    if (name && !entry && restore_hides_lower(node, name))
        return NULL;
    if (entry)
        subject = container_of(entry->child, struct overlay_node, upper);
    bool moved_here = entry && subject->lower &&
                      (subject->lower->parent != node->lower || strcmp(subject->lower->name, name) != 0);
    bool follows =
        (name && !entry) || (!moved_here && (subject->mirrors_attributes || subject->mirrors_bytes));
    return follows ? node->lower : NULL;
}

static int overlay_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    struct overlay_node *node = overlay_node(dir);
    if ((!node->lower && !node->saved.number) || !dir->inode->links || tmpfs_entry_find(&node->upper, name))
        return tmpfs_inode_ops.lookup(caller, dir, name, out);
    int err = restore_lookup(caller, dir, name, out);
    if (err != RESTORE_NOT_SAVED || !node->lower)
        return err == RESTORE_NOT_SAVED ? -ENOENT : err;
    AUTO_DENTRY struct dentry *lower = NULL;
    err = dentry_lookup(caller, node->lower, name, &lower) ?: restore_lookup_link(caller, dir, lower, out);
    return err == RESTORE_NOT_SAVED ? node_for_lower(overlay_of(node), lower, out) : err;
}

struct lower_names {
    struct dirent_sink sink;
    struct overlay_node *dir;
    struct listing *listing; /* NULL to count them only */
    size_t seen, showing;
};

static bool add_lower_name(struct dirent_sink *sink, const char *name, uint64_t inode, unsigned char type,
                           off_t next)
{
    struct lower_names *names = container_of(sink, struct lower_names, sink);
    names->seen++;
    if (!strcmp(name, ".") || !strcmp(name, "..") || tmpfs_entry_find(&names->dir->upper, name) ||
        restore_has_name(names->dir, name))
        return true;
    names->showing++;
    if (names->listing)
        listing_add(names->listing, name, inode, type);
    return true;
}

/*
 * Lists the snapshot's and the lower names that show through. Returns how many (without a listing, maybe not
 * all) or -errno.
 */
static long list_lower(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    struct overlay_node *node = overlay_node(dir);
    long saved = restore_list(node, listing);
    if (saved < 0 || !node->lower || !S_ISDIR(dir->inode->mode))
        return saved;
    struct lower_names names = {{SIZE_MAX, add_lower_name}, node, listing, 0, (size_t)saved};
    AUTO_FILE struct file *file = NULL;
    int err = overlay_open_lower(caller, node, &file);
    for (size_t before = SIZE_MAX; !err && names.seen != before && (listing || !names.showing);) {
        before = names.seen;
        err = file->ops->list(NULL, file, &names.sink);
    }
    return err && err != -ENOENT ? err : (long)names.showing;
}

static int overlay_list(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    long count = list_lower(caller, dir, listing);
    return count < 0 ? (int)count : tmpfs_inode_ops.list(caller, dir, listing);
}

static int overlay_create_node(struct caller *caller, struct dentry *dir, const char *name,
                               const struct inode_spec *spec, struct inode **out)
{
    int err = overlay_copy_up(caller, dir);
    if (!err)
        err = tmpfs_inode_ops.create(caller, dir, name, spec, out);
    if (err)
        return err;
    struct overlay_node *node = container_of(*out, struct overlay_node, upper.inode);
    struct overlay *overlay = overlay_of(node);
    list_append(&overlay->nodes, &node->link);
    (*out)->number += overlay->first_own_number;
    if (name && overlay->snapshots && !overlay->upper.tracks_changes)
        overlay_mark_generated(node, overlay_node(dir), name);
    return 0;
}

static int overlay_link(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name)
{
    int err = overlay_copy_up(caller, from);
    if (!err)
        err = overlay_copy_up(caller, dir);
    return err ? err : tmpfs_inode_ops.link(caller, from, dir, name);
}

static int prepare_removal(struct caller *caller, struct dentry *victim)
{
    long showing = list_lower(caller, victim, NULL);
    return showing < 0 ? (int)showing : showing ? -ENOTEMPTY : overlay_copy_up(caller, victim);
}

/* The name is about to go. It leaves a whiteout if it could otherwise come back. */
static void choose_whiteout(const struct dentry *leaving)
{
    struct overlay_node *dir = overlay_node(leaving->parent);
    dir->upper.keeps_whiteouts =
        dir->lower || overlay_node(leaving)->generated || restore_has_name(dir, leaving->name);
}

static int overlay_remove(struct caller *caller, struct dentry *victim)
{
    int err = prepare_removal(caller, victim);
    choose_whiteout(victim);
    return err ? err : tmpfs_inode_ops.remove(caller, victim);
}

static int overlay_rename(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name,
                          struct dentry *replaced, unsigned flags)
{
    if (overlay_node(from)->pinned || (replaced && overlay_node(replaced)->pinned))
        return -EBUSY;
    int err = !replaced                 ? overlay_copy_up(caller, dir)
              : flags & RENAME_EXCHANGE ? overlay_copy_up(caller, replaced)
                                        : prepare_removal(caller, replaced);
    if (!err)
        err = overlay_copy_up(caller, from);
    if (err)
        return err;
    choose_whiteout(from);
    overlay_node(from)->renamed = true;
    if (replaced)
        overlay_node(replaced)->renamed = true;
    return tmpfs_inode_ops.rename(caller, from, dir, name, replaced, flags);
}

static int overlay_readlink(struct caller *caller, struct dentry *link, char *target)
{
    struct dentry *lower = tmpfs_node(link)->target ? NULL : overlay_node(link)->lower;
    return lower ? lower->inode->ops->readlink(caller, lower, target)
                 : tmpfs_inode_ops.readlink(caller, link, target);
}

static int overlay_change(struct caller *caller, struct dentry *dentry, const struct inode_change *change)
{
    int err = change->what & CHANGE_SIZE ? overlay_copy_up_with_bytes(caller, dentry, change->size)
                                         : overlay_copy_up(caller, dentry);
    return err ? err : tmpfs_inode_ops.change(caller, dentry, change);
}

/* The dentry that has the extended attributes, and in `*ops` the operations for it. */
static struct dentry *xattr_holder(struct dentry *dentry, const struct inode_ops **ops)
{
    const struct overlay_node *node = overlay_node(dentry);
    *ops = node->mirrors_attributes ? node->lower->inode->ops : &tmpfs_inode_ops;
    return node->mirrors_attributes ? node->lower : dentry;
}

static int overlay_xattr_get(struct caller *caller, struct dentry *dentry, const char *name,
                             struct buffer *out)
{
    const struct inode_ops *ops;
    dentry = xattr_holder(dentry, &ops);
    return ops->xattr_get(caller, dentry, name, out);
}

static int overlay_xattr_list(struct caller *caller, struct dentry *dentry, struct buffer *out)
{
    const struct inode_ops *ops;
    dentry = xattr_holder(dentry, &ops);
    return ops->xattr_list(caller, dentry, out);
}

static int overlay_xattr_set(struct caller *caller, struct dentry *dentry, const char *name,
                             const void *value, size_t size, int flags)
{
    int err = overlay_copy_up(caller, dentry);
    return err ? err : tmpfs_xattr_set(caller, dentry, name, value, size, flags);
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
    .cacheability = overlay_cacheability,
    .followed = overlay_followed,
    .stores_access_time = overlay_stores_access_time,
    .change = overlay_change,
    .xattr_get = overlay_xattr_get,
    .xattr_list = overlay_xattr_list,
    .xattr_set = overlay_xattr_set,
    .release = overlay_release,
};

struct overlay_node *overlay_node_or_null(const struct dentry *dentry)
{
    return dentry->inode->ops == &overlay_ops ? overlay_node(dentry) : NULL;
}

static int create_empty_root(struct overlay *overlay, const struct tmpfs_options *options, struct inode **out)
{
    const struct inode_spec spec = {
        .mode = S_IFDIR | options->mode, .uid = options->uid, .gid = options->gid};
    struct overlay_node *node = overlay_node_create(overlay, &spec);
    if (!node)
        return -ENOMEM;
    overlay_mark_generated(node, NULL, "");
    *out = inode_get(&node->upper.inode);
    return 0;
}

int overlay_create(const struct tmpfs_options *options, struct dentry *lower, struct dentry **root)
{
    struct overlay *overlay = memory_alloc(sizeof(*overlay));
    struct inode *inode;
    int err = overlay ? tmpfs_init(&overlay->upper, options) : -ENOMEM;
    if (!err) {
        overlay->upper.ops = &overlay_ops;
        overlay->upper.node_bytes = sizeof(struct overlay_node);
        list_init(&overlay->nodes);
    }
    if (!err && lower) {
        overlay->upper.fs.type = "overlay";
        overlay->upper.fs.magic = OVERLAYFS_SUPER_MAGIC;
        overlay->first_own_number = FIRST_OWN_NUMBER;
        overlay->lower_root = lower;
        overlay->lower_device = lower->inode->device;
    }
    if (!err)
        err = lower ? node_for_lower(overlay, lower, &inode) : create_empty_root(overlay, options, &inode);
    if (err) {
        memory_free(overlay);
        return err;
    }
    *root = dentry_create(NULL, "", inode);
    return *root ? 0 : -ENOMEM;
}
