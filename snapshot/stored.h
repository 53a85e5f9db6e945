/*
 * The snapshots in a store (runtime/container/store.h). Each is a directory that never changes, with the
 * files of protocol/snapshot/format.h and a manifest:
 *
 *   snapshots/NAME   one that a user has named
 *   images/HEX       an unpacked image, whose name is the digest of its config, "sha256:HEX"
 *   unnamed/RANDOM   a draft (snapshot/draft.h), or a deleted one that a sandbox still uses
 *
 * A directory gains and loses its name by one rename, so no lock orders the commands. Whoever uses a snapshot
 * holds a read lock (F_OFD_SETLK) on its index, and an unnamed one without such a lock is removed by the next
 * sweep. The lock is no flock, because a sentry could make that exclusive and keep others from starting.
 *
 * `store` is a descriptor of the store, or -1 if there is none yet. Functions return 0 or -errno.
 */
#pragma once

#include "base/error.h"
#include "protocol/snapshot/reader.h"
#include "snapshot/manifest.h"

#define STORED_NAME_BYTES 129
#define STORED_IMAGE_PREFIX "sha256:"
#define STORED_SNAPSHOTS "snapshots"
#define STORED_IMAGES "images"
#define STORED_UNNAMED "unnamed"

struct stored_snapshot {
    struct snapshot_reader *reader; /* holds the lock */
    struct buffer manifest;
};

#define STORED_SNAPSHOT_INIT ((struct stored_snapshot){NULL, BUFFER_INIT(MANIFEST_MAX_BYTES)})

void stored_close(struct stored_snapshot *snapshot);
#define AUTO_STORED CLEANUP(stored_close)

/* Accepts the names that a user may give, which an image's is not. */
int stored_check_name(const char *name, struct error *error);
bool stored_is_image_name(const char *name);

/* Where a valid name is in the store. */
struct stored_path {
    char text[sizeof(STORED_SNAPSHOTS "/") + STORED_NAME_BYTES];
};
struct stored_path stored_path(const char *name);

/* Opens and locks a snapshot or an image, and checks its manifest. Either way the caller closes it. */
int stored_open(struct stored_snapshot *snapshot, int store, const char *name, struct error *error);
/* Returns the directory of the one with this id, even a deleted one that is in use, or -errno. It takes no
 * lock. */
int stored_open_id(int store, const struct snapshot_id *id);

/* Records a failure of the snapshot's reader, with the way out if it is damage. Returns -code. */
int stored_fail(const char *name, int code, struct error *error);

/* Appends the names of the snapshots, or of the images, each with its NUL. */
int stored_list(int store, bool images, struct buffer *names, struct error *error);

/* Takes the name away, durably, and sweeps. */
int stored_delete(int store, const char *name, struct error *error);

/* Removes what is unnamed and unused. What it cannot remove is left for the next time. */
void stored_sweep(int store);

/* Opens one of the three directories, which `make` makes if it is missing. Returns it or -errno. */
int stored_open_area(int store, const char *area, bool make);
