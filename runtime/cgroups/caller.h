/*
 * The version 2 cgroup that csbx was started in. While it has processes its children can have no limits of
 * their own, and a cgroup beside it is free of its limits. Each function takes its directory.
 */
#pragma once

#include "base/macros.h"

/* Where cgroup_caller_vacate_scope() leaves csbx, below the scope. */
#define CGROUP_CALLER_LEAF "/csbx/caller"

/* Whether a process would shed some limit by going to a cgroup beside this one. */
bool cgroup_caller_is_limited(const char *directory);

/*
 * If this is a scope of systemd's that holds nothing but csbx, moves that to CGROUP_CALLER_LEAF. A cgroup
 * beside that is within the scope's limits and can have its own. systemd removes both with the scope.
 */
bool cgroup_caller_vacate_scope(const char *directory);
