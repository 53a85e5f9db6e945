#include "sentry/vfs/cacheability.h"

struct cache_state cache_state;

bool cacheability_holds(struct dentry *dentry, enum aspect aspect)
{
    const struct inode_ops *ops = dentry->inode->ops;
    return ops->cacheability && ops->cacheability(dentry, aspect) == CACHEABLE;
}

void cacheability_depend_on(struct dentry *dentry, enum aspect aspect)
{
    if (cache_state.answer != UNCACHEABLE && !cacheability_holds(dentry, aspect))
        cacheability_spoil_answer();
}

void cacheability_note_change(void)
{
    cacheability_spoil_answer();
    cache_state.changes++;
    if (cache_state.changed)
        cache_state.changed();
}
