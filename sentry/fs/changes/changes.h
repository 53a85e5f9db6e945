/* What guests have changed in the overlays, as a layer (protocol/changes_layer.h). */
#pragma once

#include "oci/mounts.h"
#include "sentry/vfs/mount.h"

/* Adds a new mount of a tmpfs or an overlay. `destination` must last. Returns 0 or -ENOMEM. */
int changes_track(struct mount *mount, const char *destination);
/* What was done so far is no change, and neither is what happens to /tmp or to `made_up`, which must last. */
void changes_begin(const struct oci_files *generated);

/*
 * Writes the layer to a blocking pipe, once no guest is left. `room` is as in `struct changes_channel`. Logs
 * a failure, which the reader notices.
 */
void changes_send(int pipe, uint64_t room);
