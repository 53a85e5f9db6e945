/* Character devices. A device node anywhere opens the sentry's device of that number, never the host's. */
#pragma once

#include "sentry/vfs/file.h"

/* Sets up `file` for its inode's `special_device`. Returns 0, or -ENXIO for a device that does not exist. */
int device_open(struct caller *caller, struct file *file);

/* What Linux reports once its generator is seeded, as the host's is. */
#define DEVICE_ENTROPY_BITS 256

/* Reads /dev/urandom. */
ssize_t device_put_random(struct io *io);
