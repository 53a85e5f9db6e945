/*
 * Steadiness: for how long the answer to the present call will stay true, so that the fast path can give it
 * again without asking. Each thing that the call consults can only shorten that, and any change ends it for
 * all answers at once.
 */
#pragma once

#include "sentry/vfs/dentry.h"

struct steady {
    enum steadiness answer; /* STEADY_NOT unless somebody wants to know, which can cost a watch on the host */
    uint64_t changes;
    void (*changed)(void);
    /* Asks the host what has changed. Set while an answer rests on a watch there. */
    void (*take_notices)(void);
};
extern struct steady steady;

/* Call before reading that aspect of it. */
void steady_consult(struct dentry *dentry, enum aspect aspect);

static inline void steady_spoil_answer(void)
{
    steady.answer = STEADY_NOT;
}

/* A name, an attribute or a file's bytes may be different from now on. */
void steady_note_change(void);
/* Call before a guest is told anything: it may conclude from it that something outside has changed. */
void steady_catch_up(void);
