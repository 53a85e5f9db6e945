/* Compiles linux.seccomp and the policy's denied calls into the profile (protocol/profile.h). */
#pragma once

#include "oci/seccomp.h"
#include "policy/policy.h"

/*
 * Also adapts the table of calls, so it must come before the guests' filter is compiled. A process calls it
 * once. Returns 0 or -errno.
 */
int seccomp_profile_compile(const struct oci_seccomp *seccomp, const struct policy_list *denied,
                            struct error *error);
