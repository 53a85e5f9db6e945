/* What this process may do on the host, and giving that up for good. */
#pragma once

#include "base/macros.h"

/* Keeps only those in `keep` (bit N for capability N), with no way to gain any. Returns 0 or -errno. */
int privileges_limit(uint64_t keep);

/* Is this process an ordinary user's, or the root of a user namespace, as a rootless engine runs it? */
bool privileges_are_rootless(void);
