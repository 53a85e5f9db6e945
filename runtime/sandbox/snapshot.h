/*
 * Snapshots: all of a sandbox's files at one instant, kept in the user's store under a name. They hold no
 * processes, and no grant: a sandbox that starts from one (`--from NAME`) gets only what its own options
 * give.
 *
 * A snapshot is immutable and durable once snapshot_create() has returned. It lies on a base, the root and
 * the copy-on-write directories of the sandbox that it was taken from, and is refused on any other.
 *
 * The calls follow the rules of runtime/sandbox/sandbox.h, and return 0 or -errno with `error` filled in:
 * -EINVAL for a malformed name, -ENOENT for an unknown one, -EEXIST for one that is taken, and -EBADMSG for a
 * damaged snapshot. A failure, or the caller's death, leaves nothing half made.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct sandbox;
struct sandbox_place;

/* With the NUL. A name has letters, digits, '_', '.' and '-', and starts with a letter or a digit. */
#define SNAPSHOT_NAME_BYTES 129

struct snapshot_info {
    char name[SNAPSHOT_NAME_BYTES];
    char sandbox[256]; /* that it was taken from; empty if it was imported */
    char root[256];    /* for people: "default", the directory of --rootfs, or "image DIGEST" */
    int64_t created;   /* nanoseconds since 1970 */
    uint64_t files;    /* inodes of all types */
    uint64_t bytes;    /* of its data, some of which other snapshots may share */
    bool damaged;      /* only from snapshot_list(), and then only `name` is set */
};

int snapshot_check_name(const char *name, struct error *error);

/*
 * Takes a snapshot of a running or paused sandbox, whose processes go on. `info` may be NULL. Also returns
 * -ESRCH if the sandbox has stopped, -EBUSY if other snapshots keep it busy, and -ENOSPC if the store's disk
 * has no room.
 */
int snapshot_create(struct sandbox *sandbox, const char *name, struct snapshot_info *info,
                    struct error *error);
/* The same, and by the step that names it, deletes a snapshot that has the name. */
int snapshot_replace(struct sandbox *sandbox, const char *name, struct snapshot_info *info,
                     struct error *error);

/* Appends a `struct snapshot_info` for each snapshot, the oldest first. */
int snapshot_list(const struct sandbox_place *place, struct buffer *infos, struct error *error);
/* The same for the images that --image has unpacked. Their names are digests, which the next three take too.
 */
int snapshot_list_images(const struct sandbox_place *place, struct buffer *infos, struct error *error);
int snapshot_describe(const struct sandbox_place *place, const char *name, struct snapshot_info *info,
                      struct error *error);

/*
 * Frees the name at once. Sandboxes that use the snapshot go on, and its space comes back after the last of
 * them has ended.
 */
int snapshot_delete(const struct sandbox_place *place, const char *name, struct error *error);

/*
 * A sandbox with this label owns the snapshots whose names start with its own name and a dot, and
 * sandbox_down() deletes them with it.
 */
#define SNAPSHOT_OWNER_LABEL "csbx.owns-snapshots"
bool snapshot_is_owned(const struct sandbox *sandbox, const char *name);
/* The caller holds the sandbox's lock. */
int snapshot_delete_owned(const struct sandbox *sandbox, struct error *error);

/*
 * Ends all processes of a running sandbox, and gives it the snapshot's files. Its name, rules, ports and
 * deadline stay. The snapshot may be another sandbox's. Also returns -EXDEV if it lies on another base, and
 * -ESRCH if the sandbox has stopped, and -EBUSY if it is paused.
 */
int sandbox_rollback(struct sandbox *sandbox, const char *name, struct error *error);

/*
 * For after a rollback to it: appends a sentence for people, if the host's directories under the snapshot are
 * seen to have changed since it was taken (snapshot/base.h).
 */
void snapshot_describe_drift(const struct sandbox_place *place, const char *name, struct buffer *text);
