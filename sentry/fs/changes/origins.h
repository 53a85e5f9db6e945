/*
 * An origin is the state of an overlay's lower file when the job saw it. The layer's manifest carries the
 * origins, so that applying the layer can tell whether the host has changed a file since.
 *
 * A file that the host has not touched since the job started is the one that the job saw, and is recorded
 * when the job first changes it. One that the host has touched counts as seen only if it was already in that
 * state when the job first read it. Otherwise the host and the job have raced, and applying reports a
 * conflict.
 */
#pragma once

#include "protocol/changes_layer.h"
#include "protocol/snapshot/reader.h"
#include "sentry/vfs/dentry.h"

/* A hash of a path from the root of the lower tree. The root's own key is zero. */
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
/*
 * As origins_note_change(), for a file that is being copied into the layer as it is now, whoever changed it
 * last.
 */
int origins_note_export(struct origins *origins, struct dentry *lower);

/*
 * Records that the job's changes were applied between `start` and now. Removing a name changes the ctime of
 * the file's other names, which is no change of the host's. Returns 0 or -ENOMEM.
 */
int origins_note_apply(struct timespec start);

/* The type of the file that was noted as changed at this path, or 0. */
mode_t origins_find(const struct origins *origins, struct origin_key key);
/* A number that differs for each state of the file that was noted at this path; 0 for none, or a race. */
uint64_t origins_identify(const struct origins *origins, struct origin_key key);
/*
 * Appends the origin's record to the manifest. `present` is what the lower tree has at the path now, or NULL.
 */
void origins_describe(const struct origins *origins, struct origin_key key, struct dentry *present,
                      const char *path, struct buffer *manifest);

/* Snapshots carry the origins along. */

/* What keys the hashes of paths and attributes. It may change only while no origin is noted. */
const uint64_t *origins_hash_key(void);
void origins_set_hash_key(const uint64_t key[2]);
/* Forgets all origins, and takes those of the tree, if `reader` is not NULL. Keeps the pointers. */
void origins_restore(struct origins *origins, struct snapshot_reader *reader,
                     const struct snapshot_tree *tree);
/* Returns 0 or -errno. */
int origins_save(const struct origins *origins,
                 void (*save)(void *context, const struct snapshot_origin *origin), void *context);

/*
 * An image has no lower tree, so its file's own `dentry` is noted before the first change. `contents` is its
 * hash. Returns 0 or -errno.
 */
int origins_note_image_file(struct origins *origins, struct dentry *dentry, uint64_t contents);
/* Whether the origin at this path is an image's file, and with `inode` not NULL, that very one. */
bool origins_is_image_file(const struct origins *origins, struct origin_key key, const struct inode *inode);
