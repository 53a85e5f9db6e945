/* Linux capability sets, and dropping this process's capabilities for good. */
#pragma once

#include <linux/capability.h>

#include "base/macros.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))
#define ALL_CAPABILITIES (CAPABILITY(CAP_LAST_CAP + 1) - 1)

/* Keeps only those in `keep`, and sets no_new_privs. Returns 0 or -errno. */
int capabilities_keep(uint64_t keep);
/* The same for the bounding set too, which takes a call for each capability. */
int capabilities_limit(uint64_t keep);
