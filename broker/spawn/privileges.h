/* Finds out which privileges this process has on the host. */
#pragma once

#include "base/macros.h"

/* Is this process an ordinary user's, or the root of a user namespace, as a rootless engine runs it? */
bool privileges_are_rootless(void);

/* Is this root with CAP_SYS_ADMIN and CAP_NET_ADMIN, who needs no user namespace? A container's is not. */
bool privileges_can_make_namespaces(void);
