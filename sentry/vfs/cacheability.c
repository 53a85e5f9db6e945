#include "sentry/vfs/cacheability.h"

#include "sentry/vfs/callbacks.h"

static uint64_t generation;

bool cacheability_holds(struct dentry *dentry, enum aspect aspect)
{
    const struct inode_ops *ops = dentry->inode->ops;
    return ops->cacheability && ops->cacheability(dentry, aspect) == CACHEABLE;
}

void cacheability_begin(struct caller *caller)
{
    caller->call.cacheable = true;
    caller->call.generation = generation;
}

void cacheability_depend_on(struct caller *caller, struct dentry *dentry, enum aspect aspect)
{
    if (caller && caller->call.cacheable && !cacheability_holds(dentry, aspect))
        cacheability_forbid(caller);
}

bool cacheability_end(struct caller *caller)
{
    bool cacheable = caller->call.cacheable && caller->call.generation == generation;
    cacheability_forbid(caller);
    return cacheable;
}

void cacheability_note_change(void)
{
    generation++;
    if (vfs_callbacks->invalidate_caches)
        vfs_callbacks->invalidate_caches();
}

uint64_t cacheability_generation(void)
{
    return generation;
}
