/*
 * Soft limits: memory and CPU limits that the broker enforces by polling, where the sandbox's cgroup lacks
 * the controller. It samples the processes (usage_sampler.h) more often the nearer they are to a limit, and
 * never while there is no limit.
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
    /* Called when the memory limit is exceeded. `largest` is the guest that uses the most, or 0. */
    void (*excess)(pid_t largest);
};

/*
 * Call before the sentry is started. Keeps the pointer to `limits`, and completes `shared`. Returns 0 or
 * -errno.
 */
int soft_limits_prepare(const struct soft_limits_config *config, const struct resource_limits *limits,
                        struct resource_limits_setup *shared, struct buffer *kept, struct error *error);

/* Call at the start, and whenever the limits have changed. */
void soft_limits_review(void);

/* In nanoseconds and bytes. Each is 0 unless the config asked for it to be counted. */
uint64_t soft_limits_cpu_time(void);
uint64_t soft_limits_peak_memory(void);
/* Counts the memory that is in use now, in bytes. */
uint64_t soft_limits_memory(void);
