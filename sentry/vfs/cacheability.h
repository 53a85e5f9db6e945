/*
 * Cacheability: whether a call's result stays true until the sentry itself changes something, so that the
 * stub may repeat it without asking. Linux has no counterpart. sentry/kernel/cache_policy.h decides what is
 * cached.
 *
 * A call that is worth caching starts as cacheable, and stops being so when it depends on anything that is
 * not. Any change to any file starts a new generation, which invalidates all cached results at once.
 *
 * Nothing that the host can change is cacheable. The host's change notifications miss writes through a
 * mapping or another hard link, and may reach the sentry after a guest has learnt of the change in some other
 * way.
 */
#pragma once

#include "sentry/vfs/dentry.h"

/* Whether every change to that aspect of the dentry, from now on, leads to cacheability_note_change(). */
bool cacheability_holds(struct dentry *dentry, enum aspect aspect);

/* Starts tracking what the caller's result depends on. */
void cacheability_begin(struct caller *caller);
/* Records that the result depends on this dentry's attributes or children. `caller` may be NULL. */
void cacheability_depend_on(struct caller *caller, struct dentry *dentry, enum aspect aspect);
/* Stops tracking. True if the result depends only on cacheable things, and no file has changed meanwhile. */
bool cacheability_end(struct caller *caller);

/* Records that the result depends on something whose changes are not tracked. */
static inline void cacheability_forbid(struct caller *caller)
{
    caller->call.cacheable = false;
}

/* Starts a new generation, because a name, an attribute or a file's bytes may differ from now on. */
void cacheability_note_change(void);
uint64_t cacheability_generation(void);
