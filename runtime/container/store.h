/*
 * The store: a user's private directory for what has to survive a restart of the host. It holds snapshots/,
 * images/ and sandboxes/ (see durable.h). No guest can reach it, whatever is mounted.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

/*
 * $XDG_DATA_HOME/csbx, or ~/.local/share/csbx. For a user without a home it is /var/tmp/csbx-UID. It makes
 * nothing.
 */
void store_find(char path[PATH_MAX]);

/*
 * Opens the directory `name` in the store, or with "." the store, for reading. With `make` it first makes
 * what is missing. Returns a descriptor, -ENOENT, -EPERM if the store is not the caller's alone, or another
 * -errno.
 */
int store_open(const char *store, const char *name, bool make, struct error *error);
