/*
 * The limits on the whole sandbox's memory, processors and tasks, which the runtime enforces. Guests read
 * them in /proc and /sys, and the sentry keeps its own allocations, the files in memory and the number of
 * tasks within them. Linux's counterpart is a cgroup's limits; rlimits.h has those of one process.
 */
#pragma once

#include <sched.h>

#include "protocol/resource_limits.h"

void resource_limits_init(const struct resource_limits_setup *setup);
/* Also to be called when the cpuset has changed. */
void resource_limits_update(const struct resource_limits *change);
const struct resource_limits *resource_limits_current(void);
struct shared_usage *resource_limits_shared_usage(void);
int resource_limits_meter(enum resource_meter meter);
int resource_limits_anonymous_tmpfs(void);

/* How many processors the sandbox can keep busy, by its affinity and its quota rounded up. No host call. */
unsigned resource_limits_cpu_count(void);
/* The same with the quota rounded down. */
unsigned resource_limits_whole_cpus(void);
/* Whether processor time is rationed, so that what the sentry spends is taken from the guests. */
bool resource_limits_has_cpu_quota(void);
/*
 * Under a quota, leaves the first resource_limits_cpu_count() of `cpus`: programs size their thread pools by
 * that.
 */
void resource_limits_narrow_cpus(cpu_set_t *cpus);
/* The sentry's own processors, narrowed. */
const cpu_set_t *resource_limits_cpus(void);

/* What the sentry may allocate for guests. */
size_t resource_limits_sentry_budget(void);
/*
 * How many more bytes files may keep in memory. Killing a process frees none of those, so they have to stop
 * short of the limit.
 */
uint64_t resource_limits_storage_room(void);
