/* Reads a tree of the host's as records. It follows no symlink, and opens only directories and regular files.
 */
#pragma once

#include "runtime/sandbox/copy/host_place.h"
#include "runtime/sandbox/files/tree.h"

/* `shown` is the top's name in messages. What cannot be read below the top becomes a record's `error`. */
int host_tree_read(const struct host_place *top, const char *shown, struct tree_sink *sink,
                   struct error *error);
