/* A rule of --allow-exec that names a place: whatever file is at a path that its GLOB matches may run. */
#pragma once

#include <string.h>

#define PROGRAM_PLACE_PREFIX "at:"

/* The pattern (policy/path_glob.h), or NULL for a rule that names a file. */
static inline const char *program_place_of(const char *rule)
{
    return strncmp(rule, PROGRAM_PLACE_PREFIX, strlen(PROGRAM_PLACE_PREFIX))
               ? NULL
               : rule + strlen(PROGRAM_PLACE_PREFIX);
}
