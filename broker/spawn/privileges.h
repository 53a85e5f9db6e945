/* What this process may do on the host, and giving that up for good. */
#pragma once

#include "base/macros.h"

/* Keeps only those in `keep` (bit N for capability N), and sets no_new_privs. Returns 0 or -errno. */
int privileges_keep(uint64_t keep);
/* The same for the bounding set too, which takes a call for each capability. */
int privileges_limit(uint64_t keep);

/* Is this process an ordinary user's, or the root of a user namespace, as a rootless engine runs it? */
bool privileges_are_rootless(void);

/* Is this root with CAP_SYS_ADMIN and CAP_NET_ADMIN, who needs no user namespace? A container's is not. */
bool privileges_can_make_namespaces(void);
