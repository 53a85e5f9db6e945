/* Opening a cgroup's meters, which broker/limits/cgroup_meters.h reads. */
#pragma once

#include "broker/limits/cgroup_meters.h"
#include "runtime/cgroups/cgroups.h"

/*
 * For cgroups_fork(). The first leaves `*out` alone unless the memory controller is version 1's, and the
 * second needs the cgroup to be made. Both return 0 or -errno.
 */
int cgroup_open_oom_signal(const struct cgroups *cgroups, int *out, struct error *error);
int cgroup_connect_oom_signal(const struct cgroups *cgroups, int signal, struct error *error);

/* Takes over the cgroup's `oom_signal`, if that is set. Returns 0 or -errno. */
int cgroup_meters_open(struct cgroup_meters *meters, const struct cgroups *cgroups, struct error *error);
