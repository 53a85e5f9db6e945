/* Copying a node of the overlay up: its attributes and its name. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "sentry/fs/changes/origins.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/fs/tmpfs/overlay.h"

/* An attribute that the host withholds is none that the job could see. A shortage must not pass for that. */
static int only_shortage(int err)
{
    return err == -ENOMEM || err == -ENFILE ? err : 0;
}

static int copy_xattrs(struct caller *caller, struct dentry *dentry, struct dentry *lower)
{
    const struct inode_ops *ops = lower->inode->ops;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX);
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    int err = only_shortage(ops->xattr_list(caller, lower, &names));
    for (size_t at = 0; !err && at < names.size; at += strlen(names.data + at) + 1) {
        buffer_truncate(&value, 0);
        err = ops->xattr_get(caller, lower, names.data + at, &value);
        err = err ? only_shortage(err)
                  : tmpfs_xattr_set(caller, dentry, names.data + at, buffer_text(&value), value.size, 0);
    }
    return err;
}

static int own_attributes(struct caller *caller, struct dentry *dentry)
{
    struct overlay_node *node = overlay_node(dentry);
    if (node->only_saved)
        inode_get(dentry->inode);
    node->only_saved = false;
    if (!node->mirrors_attributes)
        return 0;
    int err = overlay_refresh(caller, dentry);
    struct timespec changed = dentry->inode->changed;
    if (!err)
        err = copy_xattrs(caller, dentry, node->lower);
    if (!err && !dentry->parent)
        err = origins_note_change(caller, overlay_of(node)->origins, origin_key_of(node->lower), node->lower);
    if (err)
        return err;
    node->upper.linked_below = !S_ISDIR(dentry->inode->mode) && dentry->inode->links > 1;
    overlay_of(node)->had_linked_file |= node->upper.linked_below;
    /* Copying the extended attributes does not count as a change. */
    dentry->inode->changed = changed;
    node->upper.changed = false;
    node->mirrors_attributes = dentry->inode->host_checks_reads = false;
    if (dentry->inode->links)
        inode_get(dentry->inode);
    return 0;
}

static bool is_entered(const struct dentry *dentry)
{
    return !dentry->parent || dentry->unlinked || tmpfs_entry_find(tmpfs_node(dentry->parent), dentry->name);
}

/* Gives a name that has so far shown through from the snapshot or the lower directory an entry of its own. */
static int enter(struct caller *caller, struct dentry *dentry)
{
    struct overlay_node *node = overlay_node(dentry), *dir = overlay_node(dentry->parent);
    if (restore_has_name(dir, dentry->name))
        return restore_enter(dentry);
    struct origins *origins = dir->lower && node->lower ? overlay_of(node)->origins : NULL;
    int err = !origins ? 0
                       : origins_note_change(caller, origins,
                                             origin_key_below(origin_key_of(dir->lower), dentry->name),
                                             node->lower);
    return err ? err : tmpfs_entry_set(&dir->upper, dentry->name, &node->upper);
}

int overlay_copy_up(struct caller *caller, struct dentry *dentry)
{
    /* From the top down, so that a failure leaves no entry in a directory that could be dropped. */
    for (;;) {
        struct dentry *highest = dentry;
        while (!is_entered(highest) && !is_entered(highest->parent))
            highest = highest->parent;
        int err = own_attributes(caller, highest);
        if (err || is_entered(highest))
            return err;
        err = own_attributes(caller, highest->parent);
        if (!err)
            err = enter(caller, highest);
        if (err)
            return err;
        /*
         * The file's only name now has an entry. If the lower inode turns up again, the host has renamed or
         * reused it.
         */
        if (S_ISDIR(highest->inode->mode) || highest->inode->links == 1)
            overlay_leave_mirrors(overlay_node(highest));
    }
}
