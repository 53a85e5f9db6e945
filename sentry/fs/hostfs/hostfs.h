/*
 * hostfs: a directory or file of the host. The host is given one name at a time, relative to a descriptor,
 * and is never let follow a symlink or see "..". Nothing about a file is believed beyond the call that
 * fetched it, unless the host is watching its directory for the sentry (version.c).
 */
#pragma once

#include "oci/mounts.h"
#include "sentry/vfs/dentry.h"

struct hostfs_options {
    bool volume;      /* shared with the host's own programs, so a guest cannot leave a set-id file in it */
    bool public_only; /* what "others" may not read stays closed, even to root */
    struct oci_stand_in stand_in;
    bool in_user_namespace; /* where the host shows an owner that is not mapped as "nobody" */
};

/* Takes over `tree`, a detached mount. The caller owns `*root`. Returns 0 or -errno. */
int hostfs_create(int tree, const struct hostfs_options *options, struct dentry **root);

/* Lets directories have a `version`. Call before the sentry's filter is installed, with all signals blocked.
 */
void hostfs_start_versions(void);
/* Ends that for good, and with it the opening and closing of files that no guest has asked for. */
void hostfs_stop_versions(void);
