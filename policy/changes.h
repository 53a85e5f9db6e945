/*
 * The file of a job's changes: an OCI layer, whose paths are the guest's. Unless it is empty, the broker puts
 * a comment before it: a line with CHANGES_VERSION, and then for each copy-on-write folder a line with its
 * path on the host, a tab, and its path in the sandbox.
 */
#pragma once

#define CHANGES_FORMAT "csbx changes "
#define CHANGES_VERSION CHANGES_FORMAT "1"

/* An entry with this before its name says that the name is gone. */
#define CHANGES_WHITEOUT ".wh."
/* An entry of this name says that all that was in its folder before is gone. */
#define CHANGES_OPAQUE ".wh..wh..opq"

/* The sentry sends this byte after the layer's last block, so that a stream that broke off cannot pass. */
#define CHANGES_COMPLETE '.'
