/* tmpfs's extended attributes: a short list on each node. */
#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include <linux/xattr.h>

#include "base/acl.h"
#include "base/memory.h"
#include "protocol/snapshot/format.h"
#include "sentry/fs/tmpfs/node.h"

#define MAX_PER_NODE 1024

struct tmpfs_xattr {
    struct tmpfs_xattr *next;
    size_t size;
    char *value;
    char name[]; /* and then the value */
};

/* The link that points at the attribute, or the null one at the end. */
static struct tmpfs_xattr **find(struct tmpfs_node *node, const char *name, size_t *position)
{
    struct tmpfs_xattr **link = &node->xattrs;
    for (*position = 0; *link && strcmp((*link)->name, name) != 0; ++*position)
        link = &(*link)->next;
    return link;
}

static void remove_at(struct tmpfs_xattr **link)
{
    struct tmpfs_xattr *removed = *link;
    if (removed)
        *link = removed->next;
    memory_free(removed);
}

static struct tmpfs_xattr *create(const char *name, const void *value, size_t size)
{
    size_t name_bytes = strlen(name) + 1;
    struct tmpfs_xattr *xattr = memory_alloc(sizeof(*xattr) + name_bytes + size);
    if (xattr) {
        xattr->value = mempcpy(xattr->name, name, name_bytes);
        memcpy(xattr->value, value, size);
        xattr->size = size;
    }
    return xattr;
}

int tmpfs_xattr_get(struct caller *caller, struct dentry *dentry, const char *name, struct buffer *out)
{
    size_t position;
    const struct tmpfs_xattr *xattr = *find(tmpfs_node(dentry), name, &position);
    if (!xattr)
        return -ENODATA;
    buffer_append(out, xattr->value, xattr->size);
    return 0;
}

int tmpfs_xattr_list(struct caller *caller, struct dentry *dentry, struct buffer *out)
{
    for (const struct tmpfs_xattr *xattr = tmpfs_node(dentry)->xattrs; xattr; xattr = xattr->next)
        buffer_append(out, xattr->name, strlen(xattr->name) + 1);
    return 0;
}

int tmpfs_xattr_set(struct caller *caller, struct dentry *dentry, const char *name, const void *value,
                    size_t size, int flags)
{
    size_t position;
    struct tmpfs_xattr **link = find(tmpfs_node(dentry), name, &position);
    if (*link && flags & XATTR_CREATE)
        return -EEXIST;
    if (!*link && (!value || flags & XATTR_REPLACE))
        return -ENODATA;

    struct tmpfs_xattr *added = NULL;
    if (value && (position == MAX_PER_NODE || !(added = create(name, value, size))))
        return -ENOSPC;
    remove_at(link);
    if (added) {
        added->next = *link;
        *link = added;
    }
    dentry->inode->changed = inode_now();
    tmpfs_note_change(tmpfs_node(dentry));
    return 0;
}

void tmpfs_save_xattrs(const struct tmpfs_node *node, struct buffer *out)
{
    for (const struct tmpfs_xattr *xattr = node->xattrs; xattr; xattr = xattr->next)
        snapshot_append_xattr(out, (struct snapshot_xattr){xattr->name, xattr->value, xattr->size});
}

int tmpfs_restore_xattrs(struct tmpfs_node *node, struct reader records)
{
    struct tmpfs_xattr **end = &node->xattrs;
    struct snapshot_xattr saved;
    for (size_t count = 0; snapshot_next_xattr(&records, &saved); count++, end = &(*end)->next) {
        if (count == MAX_PER_NODE)
            return -EBADMSG;
        if (!(*end = create(saved.name, saved.value, saved.size)))
            return -ENOMEM;
    }
    return records.failed ? -EBADMSG : 0;
}

void tmpfs_drop_capabilities(struct tmpfs_node *node)
{
    size_t position;
    remove_at(find(node, XATTR_NAME_CAPS, &position));
}

void tmpfs_update_acl(struct tmpfs_node *node, mode_t mode)
{
    size_t position;
    struct tmpfs_xattr *xattr = *find(node, ACL_ACCESS_NAME, &position);
    struct acl acl;
    if (xattr && !acl_view(xattr->value, xattr->size, &acl))
        acl_set_mode(acl, mode);
}

void tmpfs_free_xattrs(struct tmpfs_node *node)
{
    while (node->xattrs)
        remove_at(&node->xattrs);
}
