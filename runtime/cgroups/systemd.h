/*
 * A cgroup from systemd: a transient scope that it delegates. The container is in a cgroup below the scope,
 * whose files systemd leaves alone, so limits are set as they are without it and a reload undoes none.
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
/* systemd also stops an empty scope by itself, so a failure does not matter. */
void systemd_stop(const struct cgroups *cgroups);
