/*
 * E2B's templates and snapshots, as snapshots in the store. The template "base" is the operator's own root.
 * Each snapshot that the operator has made or imported is a template of its name, which clients can only use.
 * A client's snapshot NAME:TAG is "e2b.NAME.TAG" in the store. An id is never taken as a path.
 *
 * Functions return 0 or -errno.
 */
#pragma once

#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/snapshot.h"

/* Gives the snapshot to start from, which is empty for "base". -ENOENT means that there is no such template.
 */
int templates_find(const char *id, char snapshot[SNAPSHOT_NAME_BYTES], struct error *error);

/* Gives the store's name for a client's [TEAM/]NAME[:TAG]. Returns false if it can have none. */
bool templates_client_name(const char *id, char snapshot[SNAPSHOT_NAME_BYTES]);
/* The reverse. Returns false if the snapshot is not a client's. */
bool templates_client_id(const char *snapshot, char id[SNAPSHOT_NAME_BYTES]);
/* Whether `id`, without its tag, is "base" or one of the operator's. */
bool templates_is_operators(const char *id);

/* A snapshot that is needed only during one request, and is no template. */
int templates_take_temporary(struct sandbox *sandbox, char snapshot[SNAPSHOT_NAME_BYTES],
                             struct error *error);
void templates_drop_temporary(const char *snapshot);
/* Deletes those that an earlier server on this address has left. Call it after registry_restore(). */
void templates_sweep(void);
