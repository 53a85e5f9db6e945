/*
 * hostfs: a directory or file of the host, as in a bind mount. The host is given one name at a time, relative
 * to a descriptor, and never follows a symlink or sees "..". Attributes and names are trusted only during the
 * call that fetched them, unless the host is watching their directory for the sentry (version.c).
 */
#pragma once

#include "oci/mounts.h"
#include "sentry/vfs/file.h"

struct hostfs_options {
    bool volume;      /* shared with the host's own programs, so a guest cannot leave a set-id file in it */
    bool public_only; /* what "others" may not read stays closed, even to root */
    struct oci_stand_in stand_in;
    bool in_user_namespace; /* where the host shows an owner that is not mapped as "nobody" */
};

/* Takes over `tree`, a detached mount. The caller owns `*root`. Returns 0 or -errno. */
int hostfs_create(int tree, const struct hostfs_options *options, struct dentry **root);

/* Whether a FIFO connects to the host, as in a writable bind. Any other connects only guests. */
bool hostfs_shares_fifo(const struct path *path);
/* Sets up a new file for such a FIFO. Returns 0 or -errno. */
int hostfs_open_fifo(struct caller *caller, struct file *file);

/*
 * Starts watching host directories, so that lookups in them can be cached (version.c). Call before the
 * sentry's filter is installed, with all signals blocked.
 */
void hostfs_start_versions(void);
/* Stops watching for good, so that the sentry no longer opens or closes files that no guest has asked for. */
void hostfs_stop_versions(void);
