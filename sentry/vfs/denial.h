/*
 * --deny-path. A place is judged by its names from the real root: its own, and those that it has through
 * other mounts of the same host folder. No walk ends at or leads through a denied place, so no guest holds
 * one, and no rename takes anything into or out of a rule's reach.
 */
#pragma once

#include "base/error.h"
#include "sentry/vfs/trail.h"

extern size_t denial_count;

/* Whether any path is denied. It does not change once guests run. */
static inline bool denial_is_active(void)
{
    return denial_count;
}

/* Denies `pattern`. Refusals name `rule`, which has to last. Returns 0 or -errno. */
int denial_add(const char *pattern, const char *rule, struct error *error);
/* The root of the mount `inner` is also the entry `between`, a relative path, of `outer`. 0 or -ENOMEM. */
int denial_add_overlap(const struct path *outer, const char *between, const struct path *inner);

/* Whether a rule denies or hides `place`. It records nothing. */
bool denial_covers(struct place place);

/* Both record the refusal. */
bool denial_refuses(const struct caller *caller, struct place place, enum audit_action action);
/* For a folder whose old and new places are not denied themselves. */
bool denial_refuses_move(const struct caller *caller, struct place from, struct place to);
