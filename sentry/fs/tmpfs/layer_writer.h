/* Streams the sentry's files down a pipe as the entries of a tar archive. All return 0 or -errno. */
#pragma once

#include "sentry/vfs/dentry.h"

struct layer_writer {
    int pipe;
    struct buffer pending;
    struct map linked; /* files with several names, by inode, once they are written */
    struct list all_linked;
};

void layer_writer_init(struct layer_writer *writer, int pipe);
/* Anything but a socket. A file that has been added by another name becomes a hard link to that. */
int layer_writer_add(struct layer_writer *writer, const char *path, struct dentry *dentry);
/* An empty file. */
int layer_writer_add_marker(struct layer_writer *writer, const char *path);
/* Completes the archive if `err` is 0, and frees the writer. Returns `err` or another -errno. */
int layer_writer_end(struct layer_writer *writer, int err);
