/*
 * Stands in for the controllers that the sandbox's cgroup lacks. It takes a census of the processes from time
 * to time, more often the nearer they are to a limit, and never while there is no limit to keep.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "protocol/resource_limits.h"

struct soft_limits_config {
    bool memory, cpu_quota; /* to be enforced, whenever there is such a limit */
    bool cpu_time, peak;    /* to be counted */
    bool updatable;         /* a limit may come later */
    /* The memory limit has been passed. `largest` is a guest, or 0. */
    void (*excess)(pid_t largest);
};

/* Call before the sentry is forked. Keeps the pointer to `limits`, and completes `shared`. Returns 0 or
 * -errno. */
int soft_limits_prepare(const struct soft_limits_config *config, const struct resource_limits *limits,
                        struct resource_limits_setup *shared, struct buffer *kept, struct error *error);

/* Call at the start, and whenever the limits have changed. */
void soft_limits_review(void);

/* In nanoseconds and bytes. They are 0 unless it is a duty to count them. */
uint64_t soft_limits_cpu_time(void);
uint64_t soft_limits_peak_memory(void);
