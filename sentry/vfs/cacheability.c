#include "sentry/vfs/cacheability.h"

struct steady steady;

bool steady_holds(struct dentry *dentry, enum aspect aspect)
{
    const struct inode_ops *ops = dentry->inode->ops;
    return ops->steadiness && ops->steadiness(dentry, aspect) == STEADY_LASTING;
}

void steady_consult(struct dentry *dentry, enum aspect aspect)
{
    if (steady.answer != STEADY_NOT && !steady_holds(dentry, aspect))
        steady_spoil_answer();
}

void steady_note_change(void)
{
    steady_spoil_answer();
    steady.changes++;
    if (steady.changed)
        steady.changed();
}
