/*
 * The instant of a capture: one walk over the names and attributes of all mounts, which merges the overlays'
 * entries with those of the base into a table (protocol/snapshot/channels.h). It reads no file's bytes.
 */
#pragma once

#include "sentry/fs/tmpfs/overlay.h"

struct table_request {
    uint32_t capture; /* the serial number of this one, from 1 */
    uint32_t latest;  /* that of the last one that was committed, or 0 */
    bool client_has_latest;
    /* Called for each file whose bytes have to be sent. Its `last_capture` has its number. */
    void (*send_later)(struct overlay_node *node);
};

struct table {
    int fd; /* of a file without a name, which the caller owns */
    uint64_t bytes;
    uint32_t node_count;
};

/* Returns 0 or -errno. */
int table_write(const struct table_request *request, struct table *out);
