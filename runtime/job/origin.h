/*
 * A job's origin: the snapshot of --from or the image of --image that its files start from, if any, and the
 * base that they lie on (snapshot/base.h). The base comes from the policy alone, so a snapshot can make a
 * start fail, but never opens a path of the host.
 */
#pragma once

#include "oci/user_lookup.h"
#include "policy/policy.h"
#include "runtime/job/draft.h"
#include "snapshot/image_settings.h"
#include "snapshot/stored.h"

struct job_origin {
    struct buffer base;
    /* The rest is only of a job with a snapshot or an image. */
    char name[STORED_NAME_BYTES];
    int store, mount; /* see runtime/sandbox/snapshot_mount.h */
    struct stored_snapshot snapshot;
    bool is_image; /* or lies on one: the snapshot is all of the root */
    struct image_settings image;
};

#define JOB_ORIGIN_INIT \
    ((struct job_origin){ \
        .base.limit = MANIFEST_MAX_BYTES, .store = -1, .mount = -1, .snapshot = STORED_SNAPSHOT_INIT})

/* Call once the policy has all its mounts. Warns if the base has changed. Returns 0 or -errno. */
int job_origin_open(struct job_origin *origin, const struct policy *policy, struct error *error);
/* Call once the sentry has its own hold on the snapshot, or has ended. One that was deleted may then go. */
void job_origin_close(struct job_origin *origin);

/*
 * The job's user: that of --user, or the one that the snapshot or the image names, or root. Names are looked
 * up in the snapshot's accounts, or else in the root's. `groups` gets the other gids of an image's user.
 * Returns 0 or -errno.
 */
int job_origin_find_user(const struct job_origin *origin, const struct policy *policy, struct job_user *user,
                         struct buffer *groups, struct error *error);

/* Gives the job's process the image's variables, and the working directory that the origin names. */
void job_origin_apply(const struct job_origin *origin, struct job_draft *draft);
