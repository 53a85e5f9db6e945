/*
 * hostfs: a folder or file of the host. The host is given one name at a time, relative to a descriptor, and
 * is never let follow a symlink or see "..". Nothing about a file is believed beyond the call that fetched
 * it.
 */
#pragma once

#include "sentry/vfs/dentry.h"

/*
 * Takes over `tree`, a detached mount. A `volume` is shared with the host's own programs, so a guest cannot
 * leave a set-id file in it. The caller owns `*root`. Returns 0 or -errno.
 */
int hostfs_create(int tree, bool volume, struct dentry **root);
