/*
 * The copies of /etc that jobs mount. Making one takes as long as many starts, so it is kept, in a private
 * directory that no guest sees, and used for as long as its stamps hold. A job never has the real /etc, so
 * not even a broken sentry can read what was left out.
 *
 * Each copy is a directory with "etc" and, once that is whole, "stamps". Every csbx that uses one holds a
 * shared flock on it. Whoever makes a new one holds the flock of the parent, and removes those that nobody
 * uses.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

/*
 * Gives the path of a copy that is probably up to date. `scratch` is the directory of --scratch, or NULL, and
 * has to stay valid. Returns 0 or -errno.
 */
int etc_cache_get(const char *scratch, char path[PATH_MAX], struct error *error);
/*
 * Call before that copy is used. It checks the stamps, which takes a stat(2) for each file, and if they do
 * not hold gives another path. The copy then stays until this process ends. Returns 0 or -errno.
 */
int etc_cache_confirm(char path[PATH_MAX], struct error *error);
