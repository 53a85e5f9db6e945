/* tmpfs's nodes and directories. */
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/listing.h"

/* Few files on disk take an inode of the host's, so the sentry's memory is what bounds their number. */
#define INODES_ON_DISK (1U << 24)

static uint64_t entry_hash(const struct tmpfs_node *dir, const char *name)
{
    return hash_bytes((uintptr_t)dir, name, strlen(name));
}

struct tmpfs_entry *tmpfs_entry_find(const struct tmpfs_node *dir, const char *name)
{
    map_for_each_match (entry, &tmpfs_of(dir)->entries, entry_hash(dir, name), struct tmpfs_entry, node)
        if (entry->dir == dir && !strcmp(entry->name, name))
            return entry;
    return NULL;
}

static void entry_point_at(struct tmpfs_entry *entry, struct tmpfs_node *child)
{
    struct tmpfs_node *before = entry->child;
    entry->child = child;
    if (child)
        inode_get(&child->inode);
    if (before)
        inode_put(&before->inode);
}

int tmpfs_entry_set(struct tmpfs_node *dir, const char *name, struct tmpfs_node *child)
{
    struct tmpfs_entry *entry = tmpfs_entry_find(dir, name);
    if (!entry) {
        size_t length = strlen(name) + 1;
        entry = memory_alloc(sizeof(*entry) + length);
        if (!entry)
            return -ENOSPC;
        memcpy(entry->name, name, length);
        entry->dir = dir;
        map_insert(&tmpfs_of(dir)->entries, &entry->node, entry_hash(dir, name));
        list_append(&dir->entries, &entry->link);
        dir->inode.size += TMPFS_ENTRY_SIZE;
    }
    entry_point_at(entry, child);
    return 0;
}

static void entry_destroy(struct tmpfs_entry *entry)
{
    entry->dir->inode.size -= TMPFS_ENTRY_SIZE;
    map_remove(&tmpfs_of(entry->dir)->entries, &entry->node);
    list_remove(&entry->link);
    memory_free(entry);
}

void tmpfs_entry_destroy(struct tmpfs_entry *entry)
{
    entry_point_at(entry, NULL);
    entry_destroy(entry);
}

static struct tmpfs_entry *entry_of(const struct dentry *dentry)
{
    return tmpfs_entry_find(tmpfs_node(dentry->parent), dentry->name);
}

static void entry_remove(struct tmpfs_entry *entry)
{
    entry_point_at(entry, NULL);
    if (!entry->dir->keeps_whiteouts)
        entry_destroy(entry);
}

struct tmpfs_node *tmpfs_node_create(struct tmpfs *fs, const struct inode_spec *spec)
{
    struct tmpfs_node *node = memory_alloc(fs->node_bytes);
    if (!node)
        return NULL;
    inode_init(&node->inode, &fs->fs, fs->ops, spec);
    if (S_ISDIR(spec->mode)) {
        list_init(&node->entries);
        node->inode.size = TMPFS_EMPTY_DIRECTORY_SIZE;
    } else if (spec->target) {
        node->target = memory_string(spec->target);
        node->inode.size = (off_t)strlen(spec->target);
        if (!node->target) {
            memory_free(node);
            return NULL;
        }
    }
    fs->inodes++;
    return node;
}

static void tmpfs_release(struct inode *inode)
{
    struct tmpfs_node *node = container_of(inode, struct tmpfs_node, inode);
    if (S_ISDIR(inode->mode))
        list_for_each_safe (whiteout, &node->entries, struct tmpfs_entry, link)
            entry_destroy(whiteout);
    else if (S_ISLNK(inode->mode))
        memory_free(node->target);
    else
        tmpfs_free_contents(node);
    tmpfs_free_xattrs(node);
    tmpfs_of(node)->inodes--;
    memory_free(node);
}

static int tmpfs_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    const struct tmpfs_entry *entry = tmpfs_entry_find(tmpfs_node(dir), name);
    if (!entry || !entry->child)
        return -ENOENT;
    *out = inode_get(&entry->child->inode);
    return 0;
}

static int tmpfs_list(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    list_for_each (entry, &tmpfs_node(dir)->entries, struct tmpfs_entry, link)
        if (entry->child)
            listing_add(listing, entry->name, entry->child->inode.number, IFTODT(entry->child->inode.mode));
    return 0;
}

/*
 * Records that a child has entered (1) or left (-1) a directory, whose link count includes its
 * subdirectories.
 */
static void note_child(struct inode *dir, const struct inode *child, int change)
{
    /* An overlay's directory may come from a file system that does not count them. */
    if (S_ISDIR(child->mode) && (change > 0 || dir->links > 2))
        dir->links += (uint32_t)change;
    inode_touch_modified(dir);
}

/*
 * New files leave some of the memory budget free, or the next path walk could fail, even one to remove a
 * file.
 */
static bool has_room_for_node(const struct tmpfs *fs)
{
    return fs->inodes < fs->max_inodes && memory_fits(64 * KIB);
}

static int tmpfs_create_node(struct caller *caller, struct dentry *dir, const char *name,
                             const struct inode_spec *spec, struct inode **out)
{
    struct tmpfs *fs = tmpfs_of(tmpfs_node(dir));
    struct tmpfs_node *node = has_room_for_node(fs) ? tmpfs_node_create(fs, spec) : NULL;
    if (!node)
        return -ENOSPC;
    if (!name) {
        node->inode.links = 0;
    } else if (tmpfs_entry_set(tmpfs_node(dir), name, node)) {
        inode_put(&node->inode);
        return -ENOSPC;
    } else {
        inode_get(&node->inode);
        tmpfs_note_change(node);
        note_child(dir->inode, &node->inode, 1);
    }
    *out = &node->inode;
    return 0;
}

static int tmpfs_link(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name)
{
    int err = tmpfs_entry_set(tmpfs_node(dir), name, tmpfs_node(from));
    if (err)
        return err;
    if (!from->inode->links++)
        inode_get(from->inode);
    from->inode->changed = inode_now();
    tmpfs_note_change(tmpfs_node(from));
    note_child(dir->inode, from->inode, 1);
    return 0;
}

static bool has_children(const struct dentry *dentry)
{
    if (S_ISDIR(dentry->inode->mode))
        list_for_each (entry, &tmpfs_node(dentry)->entries, struct tmpfs_entry, link)
            if (entry->child)
                return true;
    return false;
}

static void drop_link(struct dentry *victim)
{
    struct inode *inode = victim->inode;
    note_child(victim->parent->inode, inode, -1);
    inode->changed = inode_now();
    /* An overlay's file can have gained names from outside since its links were counted. */
    if (!inode->links)
        return;
    inode->links = S_ISDIR(inode->mode) ? 0 : inode->links - 1;
    if (!inode->links)
        inode_put(inode);
}

static int tmpfs_remove(struct caller *caller, struct dentry *victim)
{
    if (has_children(victim))
        return -ENOTEMPTY;
    entry_remove(entry_of(victim));
    drop_link(victim);
    return 0;
}

static void note_move(struct dentry *moved, struct dentry *to)
{
    note_child(to->inode, moved->inode, 1);
    note_child(moved->parent->inode, moved->inode, -1);
    moved->inode->changed = inode_now();
    tmpfs_note_change(tmpfs_node(moved));
}

static int tmpfs_rename(struct caller *caller, struct dentry *from, struct dentry *dir, const char *name,
                        struct dentry *replaced, unsigned flags)
{
    bool exchange = flags & RENAME_EXCHANGE;
    if (replaced && !exchange && has_children(replaced))
        return -ENOTEMPTY;
    int err = tmpfs_entry_set(tmpfs_node(dir), name, tmpfs_node(from));
    if (err)
        return err;
    note_move(from, dir);
    if (replaced && exchange) {
        entry_point_at(entry_of(from), tmpfs_node(replaced));
        note_move(replaced, from->parent);
        return 0;
    }
    entry_remove(entry_of(from));
    if (replaced)
        drop_link(replaced);
    return 0;
}

static int tmpfs_readlink(struct caller *caller, struct dentry *link, char *target)
{
    memcpy(target, tmpfs_node(link)->target, (size_t)link->inode->size + 1);
    return 0;
}

static int tmpfs_change(struct caller *caller, struct dentry *dentry, const struct inode_change *change)
{
    /* An earlier write through a mapping must not undo the new times. */
    int err = change->what & CHANGE_TIMES ? dentry->inode->ops->refresh(caller, dentry) : 0;
    if (!err && change->what & CHANGE_SIZE)
        err = tmpfs_resize(tmpfs_node(dentry), change->size);
    if (!err && change->what & (CHANGE_UID | CHANGE_GID | CHANGE_SIZE))
        tmpfs_drop_capabilities(tmpfs_node(dentry));
    if (err)
        return err;
    if (change->what & CHANGE_MODE)
        tmpfs_update_acl(tmpfs_node(dentry), change->mode);
    tmpfs_note_change(tmpfs_node(dentry));
    return inode_change_attributes(caller, dentry, change);
}

static bool tmpfs_stores_access_time(const struct dentry *dentry)
{
    return true;
}

const struct inode_ops tmpfs_inode_ops = {
    .lookup = tmpfs_lookup,
    .list = tmpfs_list,
    .create = tmpfs_create_node,
    .link = tmpfs_link,
    .remove = tmpfs_remove,
    .rename = tmpfs_rename,
    .readlink = tmpfs_readlink,
    .open = tmpfs_open,
    .refresh = tmpfs_refresh,
    .cacheability = tmpfs_cacheability,
    .stores_access_time = tmpfs_stores_access_time,
    .change = tmpfs_change,
    .xattr_get = tmpfs_xattr_get,
    .xattr_list = tmpfs_xattr_list,
    .xattr_set = tmpfs_xattr_set,
    .release = tmpfs_release,
};

static int tmpfs_statfs(struct dentry *dentry, struct statfs *out)
{
    const struct tmpfs *fs = tmpfs_of(tmpfs_node(dentry));
    if (fs->backing < 0)
        return 0;
    if (fstatfs(fs->backing, out))
        return -errno;
    if (fs->scratch)
        disk_hide_reserve(out);
    else if (fs->max_pages || !disk_has_ceiling())
        out->f_bavail = out->f_bfree -= MIN(out->f_bfree, fs->small_pages);
    disk_limit_statfs(out);
    out->f_files = fs->max_inodes;
    out->f_ffree = fs->max_inodes - MIN(fs->inodes, fs->max_inodes);
    return 0;
}

int tmpfs_init(struct tmpfs *fs, const struct tmpfs_options *options)
{
    struct statfs backing = {0};
    if (options->backing >= 0 && fstatfs(options->backing, &backing))
        return -errno;
    filesystem_init(&fs->fs, "tmpfs", TMPFS_MAGIC);
    fs->fs.statfs = tmpfs_statfs;
    fs->ops = &tmpfs_inode_ops;
    fs->node_bytes = sizeof(struct tmpfs_node);
    fs->backing = options->backing;
    fs->scratch = options->scratch;
    fs->on_disk = options->scratch && backing.f_type != TMPFS_MAGIC;
    fs->max_pages = options->shares_backing ? 0 : backing.f_blocks;
    list_init(&fs->small_files);
    fs->max_inodes = options->max_inodes ? options->max_inodes
                     : fs->on_disk       ? INODES_ON_DISK
                                         : backing.f_files;
    return 0;
}

int tmpfs_create(const struct tmpfs_options *options, struct dentry **root)
{
    struct tmpfs *fs = memory_alloc(sizeof(*fs));
    int err = fs ? tmpfs_init(fs, options) : -ENOMEM;
    struct inode_spec spec = {.mode = S_IFDIR | options->mode, .uid = options->uid, .gid = options->gid};
    struct tmpfs_node *node = err ? NULL : tmpfs_node_create(fs, &spec);
    if (!node) {
        memory_free(fs);
        return err ? err : -ENOMEM;
    }
    *root = dentry_create(NULL, "", &node->inode);
    return *root ? 0 : -ENOMEM;
}
