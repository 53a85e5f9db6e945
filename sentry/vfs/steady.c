#include "sentry/vfs/steady.h"

struct steady steady;

void steady_consult(struct dentry *dentry, enum aspect aspect)
{
    if (steady.answer == STEADY_NOT)
        return;
    const struct inode_ops *ops = dentry->inode->ops;
    enum steadiness own = ops->steadiness ? ops->steadiness(dentry, aspect) : STEADY_NOT;
    steady.answer = MIN(steady.answer, own);
}

void steady_note_change(void)
{
    steady_spoil_answer();
    steady.take_notices = NULL;
    steady.changes++;
    if (steady.changed)
        steady.changed();
}

void steady_catch_up(void)
{
    if (steady.take_notices)
        steady.take_notices();
}
