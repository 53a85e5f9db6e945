/*
 * The client's side of a capture and of a rollback (channels.h). The sentry is hostile: whatever it sends,
 * the result is an error or a well-formed snapshot, made only of what the sandbox could read.
 *
 * `channel` comes from channel_connect() with SOCK_SEQPACKET, and stays the caller's. Both calls block, and
 * return 0 or -errno with `error` filled in.
 */
#pragma once

#include "base/error.h"
#include "protocol/snapshot/format.h"

struct capture_target {
    int directory; /* empty, and open for reading */
    /*
     * Opens the directory of the snapshot or image with this id, even a deleted one that is still in use, so
     * that its objects can be shared. Returns the descriptor, or a negative number, and then bytes are
     * copied.
     */
    int (*open_parent)(void *context, const struct snapshot_id *id);
    /* Asked before each write, if it is not NULL. Returns 0, or -errno to fail the capture. */
    int (*reserve)(void *context, uint64_t bytes);
    void *context;
    /* The most that the sandbox can have of bytes, and of names and attributes, beyond those of its parents.
     * A zero for the second leaves only the format's bound. */
    uint64_t max_bytes, max_table_bytes;
};

/* Fills and syncs the target's directory. `out` gets the new snapshot's header. */
int snapshot_capture(int channel, const struct capture_target *target, struct snapshot_header *out,
                     struct error *error);

/* `mount` is the snapshot's directory as a read-only detached mount. */
int snapshot_request_rollback(int channel, int mount, struct error *error);
