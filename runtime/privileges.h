/* What this process may do on the host, and giving that up for good. */
#pragma once

#include "base/macros.h"

/* Keeps only those in `keep` (bit N for capability N), and sets no_new_privs. Returns 0 or -errno. */
int privileges_keep(uint64_t keep);
/* The same for the bounding set too, which takes a call for each capability. */
int privileges_limit(uint64_t keep);

/* Is this process an ordinary user's, or the root of a user namespace, as a rootless engine runs it? */
bool privileges_are_rootless(void);

/* Can this process make namespaces and mounts as it is? A container's root usually cannot. */
bool privileges_can_mount(void);
