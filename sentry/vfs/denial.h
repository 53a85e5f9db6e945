/*
 * The path rules of --deny-path and --hide. A rule "covers" the paths that it matches and all below them.
 * Linux's nearest counterpart is a path-based security module, such as AppArmor.
 *
 * A file is matched by all its names from the real root: its own, and those that it has through other mounts
 * of the same host directory. No walk passes through a covered path, and a walk ends on one only to read the
 * attributes of a denied file. So no guest holds a covered file open, and no rename moves anything into or
 * out of a rule's reach.
 */
#pragma once

#include "base/error.h"
#include "sentry/vfs/audit.h"

extern size_t denial_count;

/* Whether any path is denied or hidden. It does not change while guests run. */
static inline bool denial_is_active(void)
{
    return denial_count;
}

/*
 * Adds a rule. `kind` is AUDIT_DENY_PATH or AUDIT_HIDE. Refusals quote `rule`, which must stay valid. Returns
 * 0 or -errno.
 */
int denial_add(enum audit_rule kind, const char *pattern, const char *rule, struct error *error);
/* Makes the rules that are added from now on match without regard to case. */
void denial_ignore_case(void);
/*
 * Records that the root of the mount `inner` is also at the relative path `between` in the mount `outer`.
 * Returns 0 or -ENOMEM.
 */
int denial_add_overlap(const struct path *outer, const char *between, const struct path *inner);

/* Lifts all rules while the sentry sets up files with no guest running, or puts them back in force. */
void denial_suspend(bool suspended);

/* Whether a rule denies or hides `place`. It records nothing. */
bool denial_covers(struct place place);

/*
 * Whether a walk may reach `place`: 0, -ENOENT if it is hidden, or -EACCES, which is recorded. Of
 * `walk_flags` it reads the purpose, WALK_ATTRIBUTES and WALK_CREATES. The outermost covered place decides,
 * so the answer says nothing of what exists below that.
 */
int denial_check(const struct caller *caller, struct place place, unsigned walk_flags);
/*
 * Whether renaming a directory would move something into or out of a rule's reach. Its old and new paths must
 * not be covered themselves. Records the refusal.
 */
bool denial_refuses_move(const struct caller *caller, struct place from, struct place to);
/* The same, without a record. `from` may name several components. */
bool denial_separates(struct place from, struct place to);

/*
 * Tells which entries of one directory are hidden. It holds no reference, and stays true if that is renamed.
 */
struct denial_filter;
/* `*out` is NULL if nothing is hidden, and is freed with memory_free(). Returns 0 or -ENOMEM. */
int denial_filter_create(const struct path *directory, struct denial_filter **out);
/* `filter` and `name` may be NULL. */
bool denial_filter_hides(const struct denial_filter *filter, const char *name);
