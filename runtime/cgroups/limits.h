/* From a config's resources and a policy's ceilings to a cgroup's files; for runtime/cgroups/ alone. */
#pragma once

#include "runtime/cgroups/cgroups.h"

/* csbx's own tasks in the cgroup, with room to spare: pids.max is this much above the guests' limit. */
#define CGROUP_OWN_TASKS 32

/*
 * `given`, held within the ceilings. `present` is as for cgroups_update(), or NULL at creation, when a
 * ceiling also stands in for a limit that is not given. The caller frees `out`. Returns 0 or -errno.
 */
int cgroup_limits_tighten(const struct oci_resources *given, const struct policy_ceilings *ceilings,
                          const struct resource_limits *present, struct oci_resources *out);

/* A bit for each controller that these limits need. */
unsigned cgroup_limits_controllers(const struct oci_resources *resources,
                                   const struct policy_ceilings *ceilings);

/* Whether one of the settings would be refused without its controller. */
bool cgroup_limits_need_controller(const struct oci_resources *resources);

/* Sets a new cgroup's limits. Refuses what neither a controller nor the sandbox enforces. */
int cgroup_limits_set(const struct cgroups *cgroups, const struct oci_resources *given, struct error *error);

/* Enters a setting in `sandbox_limits`, if that has a field for it. */
void cgroup_set_limits(struct resource_limits *sandbox_limits, const struct oci_setting *setting);

/* Version 2's weight for version 1's shares. */
uint64_t cgroup_weight_of_shares(int64_t shares);
