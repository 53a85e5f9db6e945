/*
 * The container's standard streams. Whatever the host's descriptor is (a pipe, a socket, a terminal, a file),
 * the guest sees a pipe, as it does under runc: it can move bytes, and do nothing else to the host's object.
 */
#pragma once

#include "sentry/vfs/file.h"

/* Takes over `fd`. `access` is O_RDONLY, O_WRONLY or O_RDWR. The caller owns `*out`. Returns 0 or -errno. */
int host_stream_open(struct caller *caller, int fd, int access, struct file **out);
