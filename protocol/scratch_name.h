/* The name of the directory that holds a user's scratch directories. No guest sees one, in any mount. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define SCRATCH_PREFIX ".csbx-scratch-"

static inline bool scratch_name_matches(const char *name)
{
    return !strncmp(name, SCRATCH_PREFIX, strlen(SCRATCH_PREFIX));
}
