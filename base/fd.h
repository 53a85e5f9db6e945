/* Host descriptors: ownership, whole reads and writes, and passing them between our processes. */
#pragma once

#include <fcntl.h> /* for the O_ and AT_ names that go with these */
#include <sys/types.h>

#include "base/macros.h"

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
#define AUTO_CLOSE CLEANUP(fd_close)

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* A host call's result, with -1 turned into -errno. */
long errno_result(long result);
/* The same for a descriptor made on a guest's behalf. The sentry's EMFILE is the guest's ENFILE. */
int fd_result(int fd);

/* Returns 0 or -errno. */
int fd_write_all(int fd, const void *data, size_t size);

/* Reads a small file as a string, cut to `size` - 1 bytes. Returns its length or -errno. */
ssize_t fd_read_text(int directory, const char *path, char *text, size_t size);
int fd_write_text(int directory, const char *path, const char *text);

/* Closes every descriptor but the `count` in `keep`, which it sorts. Negative entries are ignored. */
int fd_close_others(int *keep, size_t count);

/* Sends one message on a Unix socket, with `fd` attached unless it is negative. Returns 0 or -errno. */
int fd_send(int socket, const void *data, size_t size, int fd);

/*
 * Receives one message, and in `*fd` the attached descriptor or -1. With `fd` NULL an attached one is
 * dropped. Returns the length, 0 at the end, or -errno (-EMSGSIZE if the message does not fit).
 */
ssize_t fd_receive(int socket, void *data, size_t size, int *fd);
