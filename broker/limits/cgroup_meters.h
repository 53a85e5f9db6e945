/* Reads a cgroup's usage, through descriptors that keep working once the host's /sys is no longer visible. */
#pragma once

#include "base/loop.h"

/* A descriptor is -1 where the cgroup lacks the controller, and its figure is then 0. */
struct cgroup_meters {
    int cpu, peak_memory, peak_with_swap, oom_counter, oom_signal;
    bool cpu_is_v2, memory_is_v2;
    bool limits_cpu; /* the cgroup enforces a quota itself */
    uint64_t oom_kills;
};

/*
 * The number that an open file of a cgroup starts with, or the one after `key`. "max" is UINT64_MAX, and none
 * at all is 0.
 */
uint64_t cgroup_number_at(int fd, const char *key);

void cgroup_meters_close(struct cgroup_meters *meters);

/* In nanoseconds and in bytes. */
uint64_t cgroup_meters_cpu_time(const struct cgroup_meters *meters);
uint64_t cgroup_meters_peak_memory(const struct cgroup_meters *meters);

/* Adds `watch` to the loop, whose callback must call cgroup_meters_ran_out(). Returns 0 or -errno. */
int cgroup_meters_watch_oom(const struct cgroup_meters *meters, struct loop_watch *watch);
/* Whether memory has run out since the last call: the cgroup's own, an ancestor's or the host's. */
bool cgroup_meters_ran_out(struct cgroup_meters *meters);
/* Whether the cgroup has ever come up against its own limit, which is `limit`. */
bool cgroup_meters_reached_limit(const struct cgroup_meters *meters, uint64_t limit);
