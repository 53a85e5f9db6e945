#include "sentry/vfs/dentry.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/name_cache.h"
#include "sentry/vfs/watch.h"

/* Every dentry that has a parent and is not unlinked, by parent and name. */
static struct map names;

uint64_t dentry_name_hash(const struct dentry *dir, const char *name)
{
    return hash_bytes((uintptr_t)dir, name, strlen(name));
}

static struct dentry *find_child(const struct dentry *dir, const char *name, uint64_t hash)
{
    map_for_each_match (dentry, &names, hash, struct dentry, node)
        if (dentry->parent == dir && !strcmp(dentry->name, name))
            return dentry;
    return NULL;
}

static void link_name(struct dentry *dentry, uint64_t hash)
{
    name_cache_forget(dentry->parent, dentry->name);
    map_insert(&names, &dentry->node, hash);
    dentry->unlinked = false;
}

static void unlink_name(struct dentry *dentry)
{
    if (dentry->parent && !dentry->unlinked) {
        map_remove(&names, &dentry->node);
        dentry->unlinked = true;
    }
}

struct dentry *dentry_create(struct dentry *parent, const char *name, struct inode *inode)
{
    struct dentry *dentry = memory_alloc_raw(sizeof(*dentry));
    char *copy = memory_string(name);
    if (!dentry || !copy) {
        memory_free(dentry);
        memory_free(copy);
        inode_put(inode);
        return NULL;
    }
    *dentry = (struct dentry){.inode = inode, .name = copy, .references = 1};
    list_init(&dentry->cached_names);
    if (parent) {
        dentry->parent = dentry_get(parent);
        dentry->unlinked = true;
    }
    if (S_ISDIR(inode->mode) && !inode->dentry)
        inode->dentry = dentry;
    return dentry;
}

struct dentry *dentry_get(struct dentry *dentry)
{
    dentry->references++;
    return dentry;
}

void dentry_put(struct dentry *dentry)
{
    while (dentry && !--dentry->references) {
        struct dentry *parent = dentry->parent;
        unlink_name(dentry);
        if (dentry->inode->dentry == dentry)
            dentry->inode->dentry = NULL;
        watch_report_released(dentry->inode);
        inode_put(dentry->inode);
        memory_free(dentry->name);
        memory_free(dentry);
        dentry = parent;
    }
}

void dentry_unlink(struct dentry *dentry)
{
    if (!dentry->parent || dentry->unlinked)
        return;
    AUTO_DENTRY struct dentry *held = dentry_get(dentry);
    name_cache_forget(held->parent, held->name);
    name_cache_forget_all_in(held);
    unlink_name(held);
}

void dentry_unlink_all(const struct filesystem *fs, bool (*is_kept)(const struct dentry *dentry))
{
    name_cache_clear();
    struct map old = names;
    names = (struct map){0};
    for (struct map_node *node = map_next(&old, NULL), *next; node; node = next) {
        struct dentry *dentry = container_of(node, struct dentry, node);
        next = map_next(&old, node);
        dentry->unlinked = dentry->inode->fs == fs && !is_kept(dentry);
        if (!dentry->unlinked)
            map_insert(&names, node, node->hash);
    }
    map_destroy(&old);
}

void dentry_move(struct dentry *dentry, struct dentry *dir, char *name)
{
    struct dentry *old_parent = dentry->parent;
    dentry_unlink(dentry);
    memory_free(dentry->name);
    dentry->name = name;
    dentry->parent = dentry_get(dir);
    link_name(dentry, dentry_name_hash(dir, name));
    dentry_put(old_parent);
}

bool dentry_is_under(const struct dentry *dentry, const struct dentry *ancestor)
{
    while (dentry && dentry != ancestor)
        dentry = dentry->parent;
    return dentry;
}

/* `known` is the dentry that has the name now, if any. */
static int adopt(struct dentry *dir, const char *name, uint64_t hash, struct dentry *known,
                 struct inode *inode, struct dentry **out)
{
    if (known && known->inode == inode) {
        inode_put(inode);
        *out = dentry_get(known);
        return 0;
    }
    if (known)
        dentry_unlink(known);

    /* A directory that was renamed from outside takes its users along, unless that would make a loop. */
    struct dentry *moved = inode->dentry;
    if (moved && moved->parent && !dentry_is_under(dir, moved)) {
        inode_put(inode);
        char *copy = memory_string(name);
        if (!copy)
            return -ENOMEM;
        *out = dentry_get(moved);
        dentry_move(moved, dir, copy);
        return 0;
    }

    *out = dentry_create(dir, name, inode);
    if (!*out)
        return -ENOMEM;
    link_name(*out, hash);
    return 0;
}

int dentry_for_child(struct dentry *dir, const char *name, struct inode *inode, struct dentry **out)
{
    uint64_t hash = dentry_name_hash(dir, name);
    return adopt(dir, name, hash, find_child(dir, name, hash), inode, out);
}

int dentry_lookup(struct caller *caller, struct dentry *dir, const char *name, struct dentry **out)
{
    uint64_t hash = dentry_name_hash(dir, name);
    struct dentry *known = find_child(dir, name, hash);
    /* A mount, above all one that hides something, stays whatever happens to the file under it. */
    if (known && known->mounted_on) {
        *out = dentry_get(known);
        return 0;
    }

    AUTO_DENTRY struct dentry *held = known ? dentry_get(known) : NULL;
    struct inode *inode;
    int err = dir->inode->ops->lookup ? dir->inode->ops->lookup(caller, dir, name, &inode) : -ENOENT;
    if (err == -ENOENT && held)
        dentry_unlink(held);
    return err ? err : adopt(dir, name, hash, held, inode, out);
}

int dentry_refresh(struct caller *caller, struct dentry *dentry)
{
    cacheability_depend_on(caller, dentry, ASPECT_CONTENTS);
    return dentry->inode->ops->refresh ? dentry->inode->ops->refresh(caller, dentry) : 0;
}

uint64_t dentry_version(struct caller *caller, struct dentry *dir)
{
    return dir->inode->ops->version ? dir->inode->ops->version(caller, dir) : 0;
}
