/* What a cgroup has used, through descriptors that go on working once the host's /sys is out of view. */
#pragma once

#include "base/loop.h"
#include "runtime/cgroups/cgroups.h"

/* A descriptor is -1 where the cgroup lacks the controller, and its figure is then 0. */
struct cgroup_meters {
    int cpu, peak_memory, peak_with_swap, oom_counter, oom_signal;
    bool cpu_is_v2, memory_is_v2;
    bool limits_cpu; /* the cgroup enforces a quota itself */
    uint64_t oom_kills;
};

/*
 * For cgroups_fork(). The first leaves `*out` alone unless the memory controller is version 1's, and the
 * second needs the cgroup to be made. Both return 0 or -errno.
 */
int cgroup_open_oom_signal(const struct cgroups *cgroups, int *out, struct error *error);
int cgroup_connect_oom_signal(const struct cgroups *cgroups, int signal, struct error *error);

/* Takes over the cgroup's `oom_signal`, if that is set. Returns 0 or -errno. */
int cgroup_meters_open(struct cgroup_meters *meters, const struct cgroups *cgroups, struct error *error);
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
