/*
 * Pointing guests' mappings of one host file at another, for when the overlay copies a mapped file up.
 *
 * Shared mappings are replaced, and private ones in which the process has written no page. A process that has
 * the file mapped as code keeps its private mappings. Each keeps its address, offset, protection and advice.
 */
#pragma once

#include "base/macros.h"

/*
 * Stops every guest now, and lets them go on once the mappings have been replaced. So the caller need not
 * wait: no guest, not even the calling one, runs with a mapping of `old_fd` after this. `new_fd` must be
 * read-only, as the old mappings' descriptor was. Keeps neither descriptor. Returns 0, or -errno with nothing
 * changed.
 */
int remap_file(int old_fd, int new_fd);
