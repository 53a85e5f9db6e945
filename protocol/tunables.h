/*
 * The sysctls that the sentry honours. The runtime sets them before it makes the plan
 * (runtime/container/namespaces/sysctls.h), and they never change. A path is as under /proc/sys.
 */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"

/* Linux's default for kernel.shmmax and kernel.shmall. It leaves the limit to the room for files. */
#define SHM_UNLIMITED (UINT64_MAX - (UINT64_C(1) << 24))
#define SEGMENTS_MAX 4096
/* The most that the settings for message queues, System V's and POSIX's, can allow. */
#define MAX_MESSAGE_BYTES (16 * MIB)
#define MAX_MESSAGE_QUEUES 32000
#define MAX_MQUEUES 4096
#define MAX_MQUEUE_MESSAGES 65536

struct tunables {
    uint64_t max_backlog;
    uint64_t local_ports[2], ping_groups[2]; /* the first and the last */
    uint64_t keepalive_idle, keepalive_interval, keepalive_count;
    uint64_t v6_only;
    uint64_t max_segment_bytes, max_segments;
    uint64_t max_message_bytes, max_queue_bytes, max_message_queues;
    struct {
        uint64_t max_queues, max_messages, max_message_bytes, default_messages, default_message_bytes;
    } mqueue;
    /* Set in the network namespace, where they count for the broker's sockets. The sentry only shows them. */
    struct oci_pairs passed_on;
};
extern struct tunables tunables;

/* Their paths in turn, then those in `passed_on`, and NULL after the last. */
const char *tunable_path(size_t index);

/* Takes as much of a value as the sentry can. Returns 0, -EINVAL, or -ENOENT if `path` is none of them. */
int tunable_set(const char *path, const char *text);

/*
 * Appends the line of any of them, or of one in `passed_on`. Returns false if `path` is neither. `out` may be
 * NULL.
 */
bool tunable_show(const char *path, struct buffer *out);
