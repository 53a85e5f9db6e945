/* The container's namespaces, which the broker lives in. */
#pragma once

#include "oci/config.h"
#include "runtime/cgroups/cgroups.h"

/*
 * Like fork(), but the child is in the cgroup and the config's namespaces, and always in a new mount
 * namespace and pid 1 of a new pid namespace. In a user namespace it is that namespace's root. It has the
 * config's sysctls and priorities, and its copy of `config` has the names of a UTS namespace that is not new.
 * The parent calls `meanwhile` while the namespaces are being made. Returns -errno on failure.
 */
pid_t namespaces_fork(struct oci_config *config, struct cgroups *cgroups, void (*meanwhile)(void),
                      struct error *error);

/* Does the config leave the container in the caller's namespace of this type, by naming that one or none? */
bool namespace_is_inherited(const struct oci_config *config, enum oci_namespace_type type);
