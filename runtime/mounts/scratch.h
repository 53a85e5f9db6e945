/*
 * The scratch directory: where the sentry keeps the contents of a container's overlays, and of a job's root.
 *
 * It is BASE/SCRATCH_PREFIX<uid>/<random>. The upper of the two is closed to other users and hidden from
 * guests. The creator and the sentry each hold a shared flock on the lower, so one that nobody holds is left
 * over from a container that was killed, and the next creator removes it.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"
#include "oci/config.h"

struct scratch {
    char path[PATH_MAX]; /* empty if there is none */
    /* Only in the creator. */
    int lock, parent;
    struct stat status;
};

#define SCRATCH_INIT ((struct scratch){.lock = -1, .parent = -1})

bool scratch_is_needed(const struct oci_config *config, bool overlay);

/* `base` is the user's choice, or NULL for the first usual place that will do. Returns 0 or -errno. */
int scratch_create(struct scratch *scratch, const char *base, struct error *error);
/*
 * The path of a private directory `name`, made if need be, for what csbx keeps from one job to the next. No
 * job can reach it through a mount of its own. `base` is as above. Returns 0 or -errno.
 */
int scratch_find_lasting(const char *base, const char *name, char path[PATH_MAX], struct error *error);
/* A detached mount of the directory, or -errno. Works in the creator's children too. */
int scratch_detach(const struct scratch *scratch);

/*
 * Call once the sentry has ended. Needs only `path`. Warns of a failure, which the next creator tries again.
 */
void scratch_remove(struct scratch *scratch);
void scratch_close(struct scratch *scratch);
