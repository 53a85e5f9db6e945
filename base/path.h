/* Paths as text. Nothing here looks at a file. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Whether one of its names is "..". */
bool path_climbs(const char *path);
/* Drops the "." and empty names of an absolute path. */
void path_tidy(char *path);
/* The same, and takes each ".." to undo the name before it, as it does unless that is a symlink. */
void path_normalize(char *path);
/* What follows `directory` in `path`, so "" or absolute; NULL if it is not inside. Both are tidy. */
const char *path_within(const char *path, const char *directory);
/* Whether it matches one of the fnmatch(3) patterns. */
bool path_matches_any(const char *path, const char *const *patterns, size_t count, int flags);

/* Writes DIRECTORY/NAME to `out` and returns that. It is empty, and so names no file, if that is too long. */
char *path_join(const char *directory, const char *name, char out[PATH_MAX]);
/* The result lasts until the end of the enclosing block. */
#define PATH_JOIN(directory, name) path_join(directory, name, (char[PATH_MAX]){0})
