/*
 * Writes what the guests have changed in the tracked overlays and tmpfs mounts
 * as a layer (protocol/changes_layer.h). The layer holds what the upper directory of Linux's overlayfs would.
 * --changes does so once they have exited, and live.h while they run.
 */
#pragma once

#include "oci/mounts.h"
#include "protocol/changes_layer.h"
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
/* The same while guests exist, within the sentry's memory budget. Logs nothing. Returns 0 or -errno. */
int changes_write(int pipe, uint64_t room);

/* Whether a guest may be changing a tracked file through a mapping, which the sentry does not see. */
bool changes_may_be_mapped(void);
/*
 * Appends a reference, as a `struct dentry *`, to each file that would be in the layer and that still shows
 * something of a lower file. Returns 0 or -ENOMEM.
 */
int changes_find_borrowers(struct buffer *dentries);
/*
 * Call only while there are no borrowers. A moved directory then shows its lower one no more, which applying
 * may fill with other files. Returns 0 or -ENOMEM.
 */
int changes_forget_lower(void);
/* Keeps a CHANGES_APPLIED record for all later layers (applied.h). Returns 0 or -ENOMEM. */
int changes_note_applied(struct changes_record record);
