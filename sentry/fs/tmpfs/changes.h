/* What guests have changed in the overlays, as a layer (policy/changes.h). */
#pragma once

#include "oci/mounts.h"
#include "sentry/vfs/dentry.h"

/* Adds a tmpfs or an overlay that guests see at `destination`, which must last. Returns 0 or -ENOMEM. */
int changes_track(struct dentry *root, const char *destination);
/* What was done so far is no change, and neither is what happens to /tmp or to `made_up`, which must last. */
void changes_begin(const struct oci_files *made_up);

/* Writes the layer to a blocking pipe, once no guest is left. Logs a failure, which the reader notices. */
void changes_send(int pipe);
