/* The history of what each sandbox uses, for E2B's metrics. It is kept in memory, for the last ten minutes.
 */
#pragma once

#include "api/serve/instance.h"

struct usage_sample {
    int64_t time; /* on CLOCK_REALTIME */
    struct sandbox_usage usage;
    double busy_cpus; /* on average since the sample before */
};

/* Whether it is time for its next sample. `now` is on CLOCK_REALTIME. */
bool usage_is_due(const struct instance *instance, int64_t now);
/* Opens the sandbox, and adds a sample if one is due or it has none. Returns 0 or -errno, as instance_open().
 */
int usage_sample(struct instance *instance, struct error *error);
/* Zeroed but for its creation time, if it has none. */
struct usage_sample usage_latest(const struct instance *instance);
