/* Reads a small file of a snapshot by its path in the sandbox, for what csbx must know before the sentry
 * runs. */
#pragma once

#include "protocol/snapshot/reader.h"

/*
 * Appends the regular file at the absolute `path`, following symlinks within the snapshot. Returns -ENOENT if
 * the snapshot itself has no such file, -EFBIG at the buffer's limit, or an error of the reader.
 */
int snapshot_read_path(struct snapshot_reader *reader, const char *path, struct buffer *text);
