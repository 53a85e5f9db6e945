/*
 * --changes: once the guests have exited, writes what they changed in the tracked overlays and tmpfs mounts
 * as a layer (protocol/changes_layer.h). The layer holds what the upper directory of Linux's overlayfs would.
 */
#pragma once

#include "oci/mounts.h"
#include "sentry/vfs/mount.h"

/*
 * Includes a new mount of a tmpfs or an overlay in the export. Keeps the pointer `destination`. Returns 0 or
 * -ENOMEM.
 */
int changes_track(struct mount *mount, const char *destination);
/*
 * Starts recording changes, once the mounts are set up. The root's /tmp and the `generated` files are never
 * exported. Keeps the pointer.
 */
void changes_begin(const struct oci_files *generated);

/*
 * Writes the layer to a blocking pipe, once no guest is left. `room` is as in `struct changes_channel`. Logs
 * a failure, which the reader notices.
 */
void changes_send(int pipe, uint64_t room);
