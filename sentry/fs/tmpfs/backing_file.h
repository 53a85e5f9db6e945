/*
 * A numbered file in a tmpfs's backing directory on the host. Its descriptor is in the descriptor cache
 * (fd_cache.h), and is reopened on demand.
 */
#pragma once

#include <stdint.h>

#include "sentry/fs/fd_cache.h"

struct backing_file {
    struct cached_fd cached;
    int directory;
    uint64_t number;
};

/* Both return a descriptor for reading and writing, which the caller does not own, or -errno. */
int backing_file_create(struct backing_file *file, int directory);
int backing_file_fd(struct backing_file *file);

void backing_file_remove(struct backing_file *file);
