/*
 * Dentries: names that are in use. They provide "..", the path of an open file across renames, and a place to
 * mount on. Unlike Linux's (fs/dcache.c) they are no cache: a dentry lives only while something refers to it
 * (a walk, an open file, a mount, a child, the name cache), and dentry_lookup() always asks the file system.
 */
#pragma once

#include "base/map.h"
#include "sentry/vfs/inode.h"

struct dentry {
    struct inode *inode;
    struct dentry *parent; /* NULL for a root and for an anonymous file */
    char *name;
    struct map_node node;
    struct list cached_names; /* the name cache's entries in this directory */
    unsigned references;
    bool unlinked; /* the name is gone, or leads elsewhere now */
    bool mounted_on;
    bool may_be_named; /* made by O_TMPFILE without O_EXCL */
};

/* Takes over the reference to `inode`, also when it returns NULL. A dentry with a parent starts unlinked. */
struct dentry *dentry_create(struct dentry *parent, const char *name, struct inode *inode);
struct dentry *dentry_get(struct dentry *dentry);
/* Accepts NULL. */
void dentry_put(struct dentry *dentry);

static inline void dentry_put_variable(struct dentry **dentry)
{
    dentry_put(*dentry);
}
#define AUTO_DENTRY CLEANUP(dentry_put_variable)

uint64_t dentry_name_hash(const struct dentry *dir, const char *name);
/* Finds a child, without checking permissions or crossing mounts. The caller owns `*out`. */
int dentry_lookup(struct caller *caller, struct dentry *dir, const char *name, struct dentry **out);
/* The dentry for `inode`, which has just been found or made at this name. Takes over the reference. */
int dentry_for_child(struct dentry *dir, const char *name, struct inode *inode, struct dentry **out);

void dentry_unlink(struct dentry *dentry);
/* Unlinks every dentry of `fs` but those that `is_kept`, for a file system that loses all names at once. */
void dentry_unlink_all(const struct filesystem *fs, bool (*is_kept)(const struct dentry *dentry));
/* Takes over `name`, an allocated string, so that it cannot fail once the file system has renamed. */
void dentry_move(struct dentry *dentry, struct dentry *dir, char *name);
/* Whether `dentry` is `ancestor` or lies below it. */
bool dentry_is_under(const struct dentry *dentry, const struct dentry *ancestor);

/* Updates the inode's attributes, unless they were fetched during this call. `caller` may be NULL. */
int dentry_refresh(struct caller *caller, struct dentry *dentry);
/* Calls the directory's `version` operation. Zero if it has none. */
uint64_t dentry_version(struct caller *caller, struct dentry *dir);
