/*
 * A depth-first walk for the export, through an overlay and its lower tree side by side. It keeps its levels
 * on the heap, since a guest's tree can be deeper than the stack.
 */
#pragma once

#include "sentry/fs/changes/origins.h"

/* A path on the way down from where the walk started. */
struct tree_level {
    struct tree_level *parent, *child;
    struct dentry *dentry; /* what the job has at this path, or NULL */
    struct dentry *lower;  /* what the lower tree has there now, or NULL */
    const char *name;
    int err; /* of the lookups, but for -ENOENT */
    struct origin_key key;
    size_t length; /* of its path */

    /*
     * Set by the visitor. To descend into a directory, it appends the names to visit there, each with its
     * NUL.
     */
    struct buffer names;
    bool whole, written;

    size_t next_name;
};

struct tree_walk {
    struct buffer path; /* of the level that is being visited */
    void (*visit)(struct tree_walk *walk, struct tree_level *level);
};

/* Visits `path` and what lies below it. Either dentry may be NULL. Returns 0 or -ENOMEM. */
int tree_walk(struct tree_walk *walk, const char *path, struct dentry *dentry, struct dentry *lower,
              struct origin_key key);
