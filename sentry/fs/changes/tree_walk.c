#include "sentry/fs/changes/tree_walk.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

static int look_up(struct dentry *dir, const char *name, struct dentry **out)
{
    int err = dir && S_ISDIR(dir->inode->mode) ? dentry_lookup(NULL, dir, name, out) : 0;
    return err == -ENOENT ? 0 : err;
}

static struct tree_level *go_down(struct tree_walk *walk, struct tree_level *parent)
{
    struct tree_level *level = memory_alloc(sizeof(*level));
    if (!level)
        return NULL;
    const char *name = parent->names.data + parent->next_name;
    parent->next_name += strlen(name) + 1;
    buffer_truncate(&walk->path, parent->length);
    buffer_printf(&walk->path, "%s%s", parent->length ? "/" : "", name);
    *level = (struct tree_level){parent, .name = name, .key = origin_key_below(parent->key, name),
                                 .length = walk->path.size, .names = BUFFER_INIT(GIB)};
    level->err = look_up(parent->dentry, name, &level->dentry);
    /* A failed lookup in the lower tree matters only if the job has no file of its own there. */
    int err = look_up(parent->lower, name, &level->lower);
    if (!level->err && !level->dentry)
        level->err = err;
    parent->child = level;
    return level;
}

static struct tree_level *go_up(struct tree_level *level)
{
    struct tree_level *parent = level->parent;
    buffer_free(&level->names);
    if (parent) {
        dentry_put(level->dentry);
        dentry_put(level->lower);
        memory_free(level);
    }
    return parent;
}

int tree_walk(struct tree_walk *walk, const char *path, struct dentry *dentry, struct dentry *lower,
              struct origin_key key)
{
    walk->path = BUFFER_INIT(GIB);
    buffer_printf(&walk->path, "%s", path);
    struct tree_level top = {
        .dentry = dentry, .lower = lower, .key = key, .length = walk->path.size, .names = BUFFER_INIT(GIB)};
    bool failed = walk->path.failed;
    if (!failed)
        walk->visit(walk, &top);
    for (struct tree_level *level = &top; level;) {
        failed |= level->names.failed;
        if (failed || level->next_name == level->names.size) {
            level = go_up(level);
            continue;
        }
        struct tree_level *child = go_down(walk, level);
        failed = !child || walk->path.failed;
        level = child ? child : level;
        if (!failed)
            walk->visit(walk, level);
    }
    buffer_free(&walk->path);
    return failed ? -ENOMEM : 0;
}
