/* Paths as text. Nothing here looks at a file. */
#pragma once

#include <stdbool.h>

/* Whether one of its names is "..". */
bool path_climbs(const char *path);
/* Drops the "." and empty names of an absolute path. */
void path_tidy(char *path);
/* What follows `folder` in `path`, so "" or absolute; NULL if it is not inside. Both are tidy. */
const char *path_within(const char *path, const char *folder);
