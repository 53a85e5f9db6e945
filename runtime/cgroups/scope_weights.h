/*
 * Weights and memory protection count only against a cgroup's siblings, and a container in a scope has none.
 * So the scope gets them too, as properties that systemd writes and keeps across a reload.
 */
#pragma once

#include "runtime/cgroups/cgroups.h"

/* Gives the scope those of `settings`, as the container's cgroup now has them. Returns 0 or -errno. */
int scope_weights_copy(const struct cgroups *cgroups, const struct oci_resources *settings,
                       struct error *error);
