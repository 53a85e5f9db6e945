/*
 * What each lower file of an overlay was when the job saw it. The layer's manifest carries this, so that
 * applying it can tell whether the host has changed the file since.
 *
 * A file that the host has not touched since the job started is the one that the job saw, and is recorded
 * when the job first changes it. One that the host has touched counts as seen only if it was already like
 * that when the job first read it. Otherwise the two have raced, and applying reports a conflict.
 */
#pragma once

#include "protocol/changes_layer.h"
#include "sentry/vfs/dentry.h"

/* A hash of a path from the top of the lower tree. Zeroed, it is that top's. */
struct origin_key {
    uint64_t hash, depth;
};

struct origin_key origin_key_below(struct origin_key directory, const char *name);
struct origin_key origin_key_of(const struct dentry *lower);

/* Call before the job starts. NULL without memory. The next two functions take NULL, and then do nothing. */
struct origins *origins_create(void);

void origins_note_read(struct caller *caller, struct origins *origins, struct dentry *lower);
/* The job is about to change, move or remove `lower`, by the path of `key`. Returns 0 or -errno. */
int origins_note_change(struct caller *caller, struct origins *origins, struct origin_key key,
                        struct dentry *lower);
/* The same for a file that is being copied into the layer as it is now, whoever has changed it last. */
int origins_note_export(struct origins *origins, struct dentry *lower);

/* The type of the file that was noted as changed at this path, or 0. */
mode_t origins_find(const struct origins *origins, struct origin_key key);
/* Appends its record. `present` is what the lower tree has there now, or NULL. */
void origins_describe(const struct origins *origins, struct origin_key key, struct dentry *present,
                      const char *path, struct buffer *manifest);
