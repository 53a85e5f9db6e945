/*
 * Steadiness: whether the answer to the present call stays true until the sentry itself changes something, so
 * that the fast path can give it again without asking. Any such change ends that for all answers at once.
 *
 * Nothing that the host can change is steady. Its notices miss writes through a mapping or another hard link,
 * and reach the sentry only after a guest can have heard of the change some other way.
 */
#pragma once

#include "sentry/vfs/dentry.h"

struct cache_state {
    enum cacheability answer; /* UNCACHEABLE unless somebody wants to know */
    uint64_t changes;
    void (*changed)(void);
};
extern struct cache_state cache_state;

bool cacheability_holds(struct dentry *dentry, enum aspect aspect);
/* Records that the present call's result depends on that aspect of the dentry. */
void cacheability_depend_on(struct dentry *dentry, enum aspect aspect);

static inline void cacheability_spoil_answer(void)
{
    cache_state.answer = UNCACHEABLE;
}

/* A name, an attribute or a file's bytes may be different from now on. */
void cacheability_note_change(void);
