/*
 * What the whole sandbox may use of the host, as the runtime has it enforced. Guests read it in /proc and
 * /sys, and the sentry keeps its own allocations and the number of tasks within it.
 */
#pragma once

#include "base/macros.h"

#define ALLOTMENT_UNLIMITED UINT64_MAX
#define ALLOTMENT_USUAL_PERIOD 100000

/* A zero leaves that amount as it is. At first there is no limit. */
struct allotment {
    uint64_t memory, memory_and_swap; /* bytes */
    uint64_t tasks;
    uint64_t cpu_quota, cpu_period; /* microseconds */
    uint64_t cpu_weight;
};

/* The cgroup's files that tell what is in use, open for reading. Without a cgroup they are -1. */
enum allotment_meter {
    METER_MEMORY,      /* memory.current or memory.usage_in_bytes */
    METER_MEMORY_STAT, /* memory.stat */
    METER_CPU,         /* cpu.stat or cpuacct.usage */
    METER_COUNT,
};

void allotment_init(const struct allotment *initial, const int meters[METER_COUNT]);
/* Also to be called when the cpuset has changed. */
void allotment_update(const struct allotment *change);
const struct allotment *allotment_current(void);

/* How many processors the sandbox can keep busy, by its affinity and its quota rounded up. No host call. */
unsigned allotment_cpu_count(void);
/* Whether processor time is rationed, so that what the sentry spends is taken from the guests. */
bool allotment_has_cpu_quota(void);
