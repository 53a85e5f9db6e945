/* What the VFS has to tell the audit. Without a log that costs one branch. */
#pragma once

#include "protocol/audit_record.h"
#include "sentry/vfs/walk.h"

struct trail {
    bool logging;
    void (*send)(const struct caller *caller, struct audit_record record);
    /* A regular file's bytes may change from now on. NULL if nobody asks. */
    void (*rewritten)(const struct inode *inode);
};
/* Set before any guest runs. */
extern struct trail trail;

/* A path, or with `name` the entry of that name in it. */
struct place {
    const struct path *path;
    const char *name;
};

#define PLACE_MOST_BYTES MIB

/* Replaces the contents of `out` with the place's name from the real root, whatever the caller's root is. */
void place_format(struct place place, struct buffer *out);

/* Call these three only if `trail.logging`. `result` is 0 or -errno. */
void trail_open(const struct caller *caller, enum audit_action access, const struct path *path);
/* For an open or exec that failed, perhaps before its path was resolved. */
void trail_failure(const struct caller *caller, enum audit_event event, enum audit_action access,
                   const struct location *location, int result);
/* `target` is the new name of a rename, the old one of a link, or only a `name`: the text of a symlink. */
void trail_record_change(const struct caller *caller, enum audit_action action, struct place place,
                         struct place target, int result);

/* These two return `result`. */
static inline int trail_change(const struct caller *caller, enum audit_action action, struct place place,
                               struct place target, int result)
{
    if (trail.logging)
        trail_record_change(caller, action, place, target, result);
    return result;
}

static inline int trail_attribute(const struct caller *caller, enum audit_action action,
                                  const struct path *path, int result)
{
    return trail_change(caller, action, (struct place){path, NULL}, (struct place){0}, result);
}

static inline void trail_rewritten(const struct inode *inode)
{
    if (trail.rewritten)
        trail.rewritten(inode);
}
