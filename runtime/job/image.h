/*
 * --image: has csbx-archive unpack an image into the store (snapshot/stored.h), unless it is there.
 *
 * The store's directory image-sources/ remembers which image a file held. A symlink there is named after the
 * file's device, inode number, size and change time, which no user can set, and points at the image. So a
 * later start reads nothing of an archive that has not changed.
 */
#pragma once

#include "snapshot/stored.h"

/*
 * `given` is PATH, or PATH:NAME for one of several images. `store` is a descriptor of `store_path`. Opens the
 * image and gives its name. Returns 0 or -errno.
 */
int job_image_open(const char *given, int store, const char *store_path, struct stored_snapshot *image,
                   char name[STORED_NAME_BYTES], struct error *error);
