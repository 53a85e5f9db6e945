/* The PATH that csbx was started with. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Takes the first directory off `*list`, which may be NULL. Returns false at the end. */
bool host_path_next(const char **list, char directory[PATH_MAX]);
/* Where the caller's shell would find `program`. */
bool host_path_find(const char *program, char out[PATH_MAX]);
bool host_path_has(const char *directory);
