/*
 * Pipes and FIFOs (Linux's fs/pipe.c), each a ring buffer in the sentry. A FIFO on a host mount connects
 * guests to each other, not to the host.
 */
#pragma once

#include "sentry/vfs/file.h"

#define PIPE_MAX_BYTES MIB
/* Once the pipes of a sandbox can hold this much together, new ones are small and none may grow. */
#define PIPE_SOFT_LIMIT_PAGES 16384

/* The caller owns the reading and the writing end. `flags` may be O_NONBLOCK and O_DIRECT. */
int pipe_create(struct caller *caller, int flags, struct file *ends[2]);
int pipe_open_fifo(struct caller *caller, struct file *file);

bool file_is_pipe(const struct file *file);
