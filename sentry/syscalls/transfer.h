/*
 * Reads, writes and flushes a file for a system call, and parks the call when the file would block. Linux:
 * fs/read_write.c.
 */
#pragma once

#include "sentry/syscalls/handlers.h"

/* A call that moves more than this to or from a regular file lets other guests have their turn in between. */
#define TRANSFER_BYTES_PER_RUN (2 * MIB)

/* `position` is NULL for the file's own. Return what the handler is to return. */
long transfer_read(struct task *task, struct file *file, struct io *io, const off_t *position);
long transfer_write(struct task *task, struct file *file, struct io *io, const off_t *position);

/* fsync, or with another `flush` its kin. */
long transfer_sync(struct task *task, struct file *file, int (*flush)(int fd));

/* Can it be read and written at a given position? */
static inline bool file_has_positions(const struct file *file)
{
    return file->ops->seek && file->inode->mode & S_IFMT;
}
