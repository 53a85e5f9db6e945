#include "sentry/fs/snapshot/reset.h"

#include <errno.h>

#include "sentry/fs/snapshot/restore.h"

static bool is_pinned(const struct dentry *dentry)
{
    return overlay_node(dentry)->pinned;
}

void reset_dentries(struct overlay *overlay)
{
    dentry_unlink_all(&overlay->upper.fs, is_pinned);
}

static void empty_node(struct overlay_node *node)
{
    struct tmpfs_node *upper = &node->upper;
    struct inode *inode = &upper->inode;
    if (S_ISDIR(inode->mode))
        list_for_each_safe (entry, &upper->entries, struct tmpfs_entry, link)
            tmpfs_entry_destroy(entry);
    if (inode->links && !node->mirrors_attributes && !node->only_saved)
        inode_put(inode);
    inode->links = 0;
    overlay_leave_mirrors(node);
    restore_forget(node);
    tmpfs_free_xattrs(upper);
    upper->changed = upper->linked_below = false;
    if (S_ISREG(inode->mode)) {
        tmpfs_free_contents(upper);
        inode->size = 0;
    }
    /* A symlink's target may be the lower one's. */
    struct dentry *lower = S_ISLNK(inode->mode) ? node->lower : NULL;
    if (!lower)
        dentry_put(node->lower);
    *node =
        (struct overlay_node){.upper = *upper, .link = node->link, .lower = lower, .pinned = node->pinned};
}

/* Each node is held meanwhile, so that none is freed before its turn, and no deep tree by recursion. */
void reset_nodes(struct overlay *overlay)
{
    list_for_each (node, &overlay->nodes, struct overlay_node, link)
        inode_get(&node->upper.inode);
    list_for_each (node, &overlay->nodes, struct overlay_node, link)
        empty_node(node);
    list_for_each_safe (node, &overlay->nodes, struct overlay_node, link)
        inode_put(&node->upper.inode);
    overlay->had_writable_mapping = overlay->had_linked_file = false;
}

/* Makes an emptied node what csbx would have created. */
static void generate(struct dentry *dentry, const struct inode_spec *spec)
{
    struct overlay_node *node = overlay_node(dentry);
    struct inode *inode = &node->upper.inode, fresh;
    inode_init(&fresh, inode->fs, inode->ops, spec);
    inode->device = fresh.device;
    inode->mode = fresh.mode;
    inode->uid = fresh.uid;
    inode->gid = fresh.gid;
    inode->links = fresh.links;
    inode->modified = fresh.modified;
    inode->size = S_ISDIR(inode->mode) ? TMPFS_EMPTY_DIRECTORY_SIZE : 0;
    inode->blocks = 0;
    overlay_mark_generated(node, dentry->parent ? overlay_node(dentry->parent) : NULL, dentry->name);
    inode_get(inode);
}

int reset_root(struct snapshot_mount *mount)
{
    struct overlay_node *root = overlay_node(mount->mount->root);
    struct snapshot_node record;
    int err = mount->tree.root ? snapshot_read_node(snapshots.base, mount->tree.root, &record) : 0;
    /* The wrong type is reported at the end of the set-up. */
    if (!err && mount->tree.root && !((record.mode ^ mount->initial.mode) & S_IFMT)) {
        err = restore_into(root, &record, NULL, NULL);
        if (!err)
            return overlay_copy_up(NULL, mount->mount->root);
    }
    if (mount->overlay->lower_root)
        overlay_start_mirroring(root, mount->overlay->lower_root);
    else
        generate(mount->mount->root, &mount->initial);
    return err;
}

/* Returns whether the snapshot or the lower tree has a directory for this emptied one. */
static bool find_directory(struct dentry *dentry, int *err)
{
    struct overlay_node *node = overlay_node(dentry), *dir = overlay_node(dentry->parent);
    struct snapshot_name name;
    struct snapshot_node record;
    AUTO_DENTRY struct dentry *lower = NULL;
    int found = restore_find_name(dir, dentry->name, &name);
    if (found == -ENOENT) {
        if (!dir->lower || dentry_lookup(NULL, dir->lower, dentry->name, &lower) ||
            !S_ISDIR(lower->inode->mode))
            return false;
        overlay_start_mirroring(node, lower);
        return true;
    }
    *err = found || !name.child ? found : snapshot_read_child(snapshots.base, &name, &record);
    if (*err || !name.child || !S_ISDIR(record.mode))
        return false;
    *err = restore_into(node, &record, dentry->parent, dentry->name);
    return !*err;
}

/* The parent has been filled. */
static int fill(struct dentry *dentry)
{
    struct overlay_node *node = overlay_node(dentry), *dir = overlay_node(dentry->parent);
    mode_t type = dentry->inode->mode & S_IFMT;
    int err = 0;
    if (type == S_IFDIR && find_directory(dentry, &err))
        return 0;
    generate(dentry, &(struct inode_spec){.mode = type | (type == S_IFDIR ? 0755 : 0644)});
    node->awaits_attributes = true;
    err = overlay_copy_up(NULL, dentry->parent) ?: tmpfs_entry_set(&dir->upper, dentry->name, &node->upper) ?: err;
    dir->upper.inode.links += type == S_IFDIR;
    return err;
}

int reset_path(struct dentry *dentry)
{
    if (!dentry || !overlay_node_or_null(dentry) || !overlay_of(overlay_node(dentry))->snapshots)
        return 0;
    int err = 0;
    while (!dentry->inode->links && dentry->parent) {
        struct dentry *highest = dentry;
        while (!highest->parent->inode->links && highest->parent->parent)
            highest = highest->parent;
        err = fill(highest) ?: err;
        /* A directory that the host is removing has no links. */
        if (!highest->inode->links)
            return -ESTALE;
    }
    return err;
}
