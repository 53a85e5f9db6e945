/*
 * A cache of lookups, positive and negative, for directories whose `version` operation shows that the host
 * has not changed them. It holds no attributes, since hard links and mappings can change those without
 * notice. It is active only while the sandbox makes many lookups, is bounded, and is emptied every second.
 * Linux's counterpart is the dcache, with d_revalidate.
 */
#pragma once

#include "sentry/vfs/dentry.h"

/* Which children may come from the cache. The others are looked up, which also fetches their attributes. */
enum name_cache_use {
    NAME_CACHE_NONE,
    NAME_CACHE_SYMLINKS,
    NAME_CACHE_ANY,
};

/* Like dentry_lookup(). A missing name can be remembered whatever the `use`. */
int name_cache_lookup(struct caller *caller, struct dentry *dir, const char *name, enum name_cache_use use,
                      struct dentry **out);
/* Like the link's `readlink` operation. */
int name_cache_readlink(struct caller *caller, struct dentry *link, char *target);
/* True for a directory whose mode and owner are up to date with no dentry_refresh(). */
bool name_cache_knows_mode(struct caller *caller, struct dentry *dentry);

/* Drop the entries that the sentry's own changes outdate. The caller must hold a reference to `dir`. */
void name_cache_forget(struct dentry *dir, const char *name);
void name_cache_forget_all_in(struct dentry *dir);
void name_cache_clear(void);
