/*
 * A file that is being made for a client. At a free name it is made in place. Where it is to replace a file,
 * it is made beside that and renamed over it once it is whole. Dropping it leaves the directory as it was.
 * All return 0 or -errno.
 */
#pragma once

#include "sentry/vfs/file.h"
#include "sentry/vfs/walk.h"

/* Zeroed, there is none. */
struct draft {
    struct path directory;
    char name[NAME_MAX + 1];
    char interim[NAME_MAX + 1]; /* the name that it is made at */
    bool made, replaces;
    struct file *file; /* of a regular file */
};

/*
 * Starts a file that is to have `name` in `directory`. Gives
 * -EISDIR if a directory has that. Whatever the result, the draft is then committed or dropped.
 */
int draft_begin(struct caller *caller, struct draft *draft, const struct path *directory, const char *name);
/* These make the file. `spec` is as for vfs_make(), and `out` may be NULL. */
int draft_make(struct caller *caller, struct draft *draft, struct inode_spec spec, struct path *out);
int draft_open(struct caller *caller, struct draft *draft, mode_t mode);
int draft_link(struct caller *caller, struct draft *draft, const struct path *existing);

/* Both leave the draft zeroed. */
int draft_commit(struct caller *caller, struct draft *draft);
void draft_drop(struct caller *caller, struct draft *draft);
