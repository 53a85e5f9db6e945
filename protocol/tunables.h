/*
 * The sysctls that the sentry honours. The runtime sets them before it makes the plan
 * (runtime/container/namespaces/sysctls.h), and they never change. A path is as under /proc/sys.
 */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"

/* The bounds on System V shared memory, which kernel.shmmax and kernel.shmmni can lower. */
#define SEGMENT_MAX_BYTES (UINT64_C(1) << 46)
#define SEGMENTS_MAX 4096

struct tunables {
    uint64_t max_backlog;
    uint64_t local_ports[2], ping_groups[2]; /* the first and the last */
    uint64_t keepalive_idle, keepalive_interval, keepalive_count;
    uint64_t v6_only;
    uint64_t max_segment_bytes, max_segments;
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
