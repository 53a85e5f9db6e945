/*
 * Unpacks tars into a directory that no other user can reach. On top of what layer_applier.h does, root gets
 * owners, set-id bits and file capabilities, and everybody gets the extended attributes named "user.".
 */
#pragma once

#include "rootfs-tools/blob.h"

/* What was passed over, in all. */
struct unpack_omissions {
    size_t devices, attributes;
};

/* Both return 0 or -errno. A failure leaves a part of the files. */
int unpack_archive(int root, int fd, struct unpack_omissions *omissions, struct error *error);
/* `diff_id` is the valid digest of the layer once decompressed. `step` is for the progress line. */
int unpack_layer(int root, int directory, const struct blob *layer, const char *diff_id, const char *step,
                 struct unpack_omissions *omissions, struct error *error);
