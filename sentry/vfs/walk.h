/*
 * Path resolution. Symlinks and ".." are resolved here, a component at a time, so the host never sees either.
 * Linux: link_path_walk() in fs/namei.c.
 */
#pragma once

#include <limits.h>

#include "protocol/audit_record.h"
#include "sentry/vfs/mount.h"

enum {
    WALK_FOLLOW = 1 << 0,    /* follow a final symlink */
    WALK_DIRECTORY = 1 << 1, /* the result must be a directory */
    WALK_EMPTY = 1 << 2,     /* an empty text means the start itself */
    /* openat2's restrictions */
    WALK_NO_SYMLINKS = 1 << 3,
    WALK_NO_MAGIC_LINKS = 1 << 4,
    WALK_NO_MOUNTS = 1 << 5,
    WALK_BENEATH = 1 << 6,
    WALK_IN_ROOT = 1 << 7,

    WALK_CREATES_FILE = 1 << 8, /* O_CREAT, for which a final slash is an error */
    WALK_TYPE_ONLY = 1 << 9,    /* the result's other attributes may be out of date */
    WALK_ATTRIBUTES = 1 << 10, /* the result may be denied by --deny-path: only its attributes will be read */
    WALK_CREATES_NAME = 1 << 11, /* the last name will be made by any other call */
    WALK_CREATES = WALK_CREATES_FILE | WALK_CREATES_NAME,
};

/* The flags also carry the `enum audit_action` with which a refusal is recorded. */
#define WALK_PURPOSE_SHIFT 16
#define WALK_TO(action) ((unsigned)(action) << WALK_PURPOSE_SHIFT)

/* A path name to resolve. It owns neither `start` nor `text`. */
struct location {
    const struct path *start; /* for a relative text; NULL for the working directory */
    const char *text;
    unsigned flags;
};

static inline struct location location_for(const struct location *location, enum audit_action purpose)
{
    return (struct location){location->start, location->text, location->flags | WALK_TO(purpose)};
}

enum last_kind {
    LAST_NAME,
    LAST_DOT,
    LAST_DOT_DOT,
    LAST_ROOT,
};

/* A last component and the directory that it is in. */
struct last_step {
    struct path dir;
    enum last_kind kind;
    bool trailing_slash;
    bool more_follows; /* of a missing name: it was not the last */
    char name[NAME_MAX + 1];
};

static inline void last_step_put(struct last_step *last)
{
    path_put(&last->dir);
}
#define AUTO_LAST_STEP CLEANUP(last_step_put)

/*
 * The caller owns `*out`. All return 0 or -errno, which is -EACCES for a denied place and -ENOENT for a
 * hidden one.
 */
int walk(struct caller *caller, const struct location *location, struct path *out);
/* Stops before the last component, having checked that its directory may be searched. */
int walk_to_parent(struct caller *caller, const struct location *location, struct last_step *out);
/* Like walk(), but when a name is missing, -ENOENT comes with that in `*missing`. */
int walk_for_create(struct caller *caller, const struct location *location, struct path *out,
                    struct last_step *missing);
