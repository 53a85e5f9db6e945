/*
 * Unpacks tars into a directory that no other user can reach. On top of what layer_applier.h does, root gets
 * owners, set-id bits and file capabilities, and everybody gets the extended attributes named "user.".
 */
#pragma once

#include "rootfs-tools/layers.h"

/* What was passed over, in all. */
struct unpack_omissions {
    size_t devices, attributes;
};

struct unpack_target {
    int root;
    struct unpack_omissions *omissions;
};

/* Its context is a `struct unpack_target`. A failure leaves a part of the files. */
layer_consumer unpack_layer;

/* Other extended attributes are dropped: the host's security modules and overlayfs would trust them. */
bool unpack_keeps_attribute(const char *name, bool privileged);
