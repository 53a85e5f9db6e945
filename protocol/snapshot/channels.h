/*
 * The protocols of CHANNEL_SNAPSHOT and CHANNEL_ROLLBACK (protocol/channel.h), both over SOCK_SEQPACKET.
 *
 * In a capture the sentry fixes all names and attributes at one instant, as a table, and then sends the bytes
 * while the guests run on. Only the client writes the snapshot, into files that the sentry never had.
 *
 *   client                  sentry
 *   CAPTURE_ASK
 *                           CAPTURE_PARENTS
 *   CAPTURE_BEGIN
 *                           CAPTURE_TABLE
 *                           CAPTURE_BYTES or CAPTURE_FILE, for each TABLE_SENT node
 *   CAPTURE_SAVED, for each CAPTURE_FILE
 *                           CAPTURE_END
 *   CAPTURE_COMMIT
 *
 * The sentry may send CAPTURE_FAILED at any point, and closes the channel if the client makes no progress for
 * CAPTURE_TIMEOUT before CAPTURE_END.
 *
 * For a rollback the client sends one byte with the snapshot's read-only mount attached. The sentry answers
 * with a `struct error`, whose code is 0 on success.
 */
#pragma once

#include "base/clock.h"
#include "protocol/snapshot/format.h"

#define SNAPSHOT_CHANNEL_VERSION 1
#define ROLLBACK_CHANNEL_VERSION 1

#define CAPTURE_TIMEOUT (20 * SECOND)

enum capture_message_type {
    CAPTURE_ASK,
    /* `base` is what the sandbox lies on, with its mount attached; `latest` is its last capture since. */
    CAPTURE_PARENTS,
    CAPTURE_BEGIN,    /* `number` is 1 if the client still has `latest` */
    CAPTURE_TABLE,    /* a file is attached, of `size` bytes and `number` nodes */
    CAPTURE_BYTES,    /* the node `number` has `size`; its first bytes follow, and the rest is a hole */
    CAPTURE_FILE,     /* the same with a host file attached, which stays as it is until CAPTURE_SAVED */
    CAPTURE_PROGRESS, /* the client is still copying that file */
    CAPTURE_SAVED,
    CAPTURE_END,
    CAPTURE_COMMIT, /* the capture has become the snapshot `latest`, with the table's node numbers */
    CAPTURE_FAILED, /* `number` is an errno */
};

struct capture_message {
    uint32_t type, number;
    uint64_t size, blocks;
    struct snapshot_id base, latest;
};

/* The table is a `struct snapshot_lineage`, and then records that each start with one of these, a uint32_t.
 */
enum table_record_type {
    TABLE_NODE,   /* a struct table_node; then its target, lower path and attributes, by its spans' sizes */
    TABLE_ENTRY,  /* a struct snapshot_entry, and then the name */
    TABLE_ORIGIN, /* a struct snapshot_origin */
    TABLE_TREE,   /* a struct snapshot_tree, and then the place; it follows its origins */
    /* Files of the base are left out by the rules on paths, so no pack of the base may be shared. */
    TABLE_WITHHELD,
};

/* Where a node's bytes are. */
enum table_source {
    TABLE_NO_BYTES,
    TABLE_SENT,
    TABLE_IN_BASE,
    TABLE_IN_LATEST,
};

/* Nodes are numbered in the order in which they come, from 1. */
struct table_node {
    uint32_t source;
    uint32_t source_node; /* in the base or the latest snapshot */
    struct snapshot_node node;
};
