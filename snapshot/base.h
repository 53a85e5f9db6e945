/*
 * A base: the root and the copy-on-write directories that a sandbox's files lie on. A snapshot has only what
 * differs from its base, so it is right on no other. A base is a list of a manifest's records
 * (snapshot/manifest.h), and so a manifest is one too.
 */
#pragma once

#include "base/error.h"
#include "policy/policy.h"
#include "snapshot/manifest.h"

/*
 * Returns 0 if the snapshot `name` fits a sandbox with this base, or else -EXDEV and what the sandbox lacks.
 * A sandbox may have more copy-on-write directories than the snapshot. A new one, whose policy is `start`,
 * may also lack some, if it mounts nothing in their places; their options are appended to `left_out`. Both
 * are NULL for a rollback.
 */
int base_check(const struct buffer *manifest, const char *name, const struct buffer *base,
               const struct policy *start, struct buffer *left_out, struct error *error);
/* Records the directories that a start from the snapshot has left out, so that rollbacks may lack them too.
 */
void base_note_left_out(struct buffer *base, const struct buffer *manifest);

/*
 * Adds a stamp for each of the base's directories on the host. A stamp sees a change to the names, sizes and
 * times at the directory's top, a commit or checkout by git, and a change to the packages of a root. It does
 * not see every change, since that would take a walk of the tree at each start.
 */
void base_add_stamps(struct buffer *manifest, const struct buffer *base);

/*
 * Appends a sentence that names those of the snapshot's directories whose stamps differ now, if any do. It
 * reads only paths that are in `base` too, so call it once base_check() has compared the roots.
 */
void base_describe_drift(const struct buffer *manifest, const char *name, const struct buffer *base,
                         struct buffer *text);

/* As people name it: "default", a directory, or "image DIGEST". */
void base_name_root(const struct buffer *base, char *out, size_t size);
