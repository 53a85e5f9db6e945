/* The archive of an exported snapshot (export_format.h). */
#pragma once

#include "base/error.h"
#include "snapshot/stored.h"

/* Writes it to `fd`, which `target` names. Warns of what only an import restores. Returns 0 or -errno. */
int export_image_write(const struct stored_snapshot *snapshot, const char *name, int fd, const char *target,
                       struct error *error);
