/*
 * Moves bytes between a host descriptor and a `struct io`, for the file systems that keep contents on the
 * host.
 */
#pragma once

#include "sentry/vfs/io.h"

/*
 * A path to one of the sentry's descriptors. The sentry has no /proc, but its working directory is its own
 * /proc/self/fd, so the path is the descriptor's number.
 */
struct host_name {
    char text[12];
};
struct host_name host_name(int fd);
/* Opens the same object anew. Returns the descriptor or -errno. */
int host_reopen(int fd, int flags);

/* For regular files. Return the bytes moved or -errno. */
ssize_t host_read(int fd, struct io *io, off_t offset);
ssize_t host_write(int fd, struct io *io, off_t offset, size_t maximum);
