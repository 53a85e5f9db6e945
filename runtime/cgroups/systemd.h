/*
 * A cgroup from systemd: a transient scope that it delegates. The container is in a cgroup below the scope,
 * whose files systemd leaves alone, so limits are set as they are without it and a reload undoes none.
 * Weights are the exception: see scope_weights.h.
 */
#pragma once

#include <limits.h>

#include "runtime/cgroups/cgroups.h"

/*
 * Sets the unit, the slice and the manager from `given`, which is "slice:prefix:name" or else empty and
 * stands for `name`. `path` gets the container's cgroup. Returns 0 or -errno.
 */
int systemd_plan(struct cgroups *cgroups, const char *given, const char *name, char path[PATH_MAX],
                 struct error *error);

/* Returns once the process is in the scope: 0 or -errno. */
int systemd_start(const struct cgroups *cgroups, pid_t pid, struct error *error);
/* A property of the scope. With a `device`, "MAJOR:MINOR", it is an item of a list of devices. */
struct systemd_property {
    const char *name;
    uint64_t value;
    char device[24];
};
/* Sets them until the scope ends. Returns 0 or -errno. */
int systemd_set_properties(const struct cgroups *cgroups, const struct systemd_property *properties,
                           size_t count, struct error *error);

/* systemd also stops an empty scope by itself, so a failure does not matter. */
void systemd_stop(const struct cgroups *cgroups);
