/*
 * A verified layer, placed on the host's paths: what each part of `csbx changes` works on.
 *
 *   layer.c      reads and verifies the file
 *   changeset.c  builds the tree
 *   live.c       takes account of earlier applies from a running sandbox
 *   holds.c      decides which changes are left out, with git_guard.c
 *   plan.c       compares the rest with the host, and finds the actions and the conflicts
 *   apply.c      carries a plan out, with draft.c and journal.c
 *   list.c, json.c and diff.c show the tree
 */
#pragma once

#include "rootfs-tools/changes/tree.h"

struct changes_options {
    const char *directory; /* of --apply */
    const char *from;
    const char *sandbox;
    int exporter;                /* with `sandbox`: see live.h */
    struct buffer only, exclude; /* of `char *` */
    bool all, diff, json, dry_run, force, git_hooks, keep_owners;
};

struct changeset {
    const struct changes_options *options;
    struct layer layer;
    struct tree tree;
    /* The directory of --apply. Without one, the lowest that holds every --cow directory. */
    struct node *top;
    bool stands_in; /* `top` is not the directory that the job's files came from */

    bool resuming;   /* an earlier apply of this layer was interrupted while it renamed its drafts */
    bool into_empty; /* `top` stands in and was empty, so a file's absence is no change of the host's */
    size_t conflicts, unforceable;
    size_t dropped_set_id, dropped_xattrs, reduced_acls;
};

/* Borrows `fd`. Returns 0 or -errno. Either way the caller closes `set`. */
int changeset_load(struct changeset *set, int fd, const struct changes_options *options, struct error *error);
void changeset_close(struct changeset *set);

/* The next node of both trees, with the host's first. NULL gives the first. */
struct node *changeset_next(const struct changeset *set, const struct node *node);
#define changeset_for_each(item, set) for (struct node *item = NULL; (item = changeset_next(set, item));)

/* The path that messages give: the host's, as the user would type it, or else the sandbox's. */
void changeset_append_name(struct buffer *out, const struct changeset *set, const struct node *node);
/* The same as escaped text, in the arena. A very long one loses its middle. */
const char *changeset_name(const struct changeset *set, const struct node *node);
