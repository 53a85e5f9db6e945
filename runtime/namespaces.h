/* The container's namespaces, which the broker lives in. */
#pragma once

#include "oci/config.h"

/*
 * Like fork(), but the child is in the config's namespaces, and always in a new mount namespace and pid 1 of
 * a new pid namespace. In a user namespace it is that namespace's root. Returns -errno on failure.
 */
pid_t namespaces_fork(const struct oci_config *config, struct error *error);

/* fork() with further CLONE_ flags. The child must not depend on the C library's record of its thread id. */
pid_t fork_with(unsigned long flags);

/* Describes a failure to make a user namespace, with the settings that usually forbid it. Returns -code. */
int error_user_namespace(struct error *error, int code);
