/*
 * A depth-first walk through the guests' tree, one entry at a time, with a caller's permissions and under the
 * path rules. It follows no symlink, and takes each directory's names in byte order, as they were when it
 * entered. A name that has gone since is passed over. The C library's counterpart is fts(3).
 */
#pragma once

#include "sentry/vfs/walk.h"

enum walker_event {
    WALKER_ENTRY,
    WALKER_LEAVE, /* the directory `current`, after all that is in it */
    WALKER_END,
};

/* Zeroed, it is at its end. */
struct walker {
    struct walker_level *level; /* the innermost directory that has been entered, or NULL */
    unsigned depth;             /* how many there are */
    struct path current;        /* empty if `err` is set */
    int err;                    /* of looking `current` up */
    struct buffer path;         /* of `current`, from the top */
    const char *name;           /* the last part of that */
};

/* Makes `top` the current entry, whose path is `prefix`. Returns 0 or -ENOMEM. */
int walker_begin(struct walker *walker, const struct path *top, const char *prefix);
void walker_end(struct walker *walker);

/* Has the walk go on inside the current entry, a directory. Returns 0 or -errno. */
int walker_enter(struct caller *caller, struct walker *walker);
/* Returns an enum walker_event, or -ENOMEM. */
int walker_next(struct caller *caller, struct walker *walker);
/* The current entry by its directory and name. Not for the top. */
struct location walker_location(const struct walker *walker);
