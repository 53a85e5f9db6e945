/*
 * What names led to, or that they were missing, in directories whose `version` operation vouches that nothing
 * has changed from outside. It holds no attributes, which hard links and mappings change unseen.
 *
 * It works only while a sandbox looks up a lot, is bounded, and is emptied every second.
 */
#pragma once

#include "sentry/vfs/dentry.h"

/* For which children a remembered answer will do. The others are looked up, which fetches their attributes.
 */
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

/* For the sentry's own changes. The caller must hold a reference to `dir`. */
void name_cache_forget(struct dentry *dir, const char *name);
void name_cache_forget_all_in(struct dentry *dir);
