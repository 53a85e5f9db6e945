/*
 * Streams the sentry's files down a pipe as the archive and the manifest of a layer
 * (protocol/changes_layer.h). Paths are the guest's, without the first slash. A failure of the pipe or of
 * memory is remembered, and ends the output.
 */
#pragma once

#include "protocol/changes_layer.h"
#include "sentry/vfs/dentry.h"

struct layer_writer {
    int pipe;
    int err;
    bool quiet; /* a loss is only recorded */
    struct buffer pending;
    struct buffer manifest;
    uint64_t lost;
    struct map linked; /* files with several names, by inode, once they are written */
    struct list all_linked;
};

void layer_writer_init(struct layer_writer *writer, int pipe);

/*
 * Adds a file of any type but a socket. One that has been added under another name becomes a hard link to
 * that. With `borrowed_from`, the entry has no contents and is a hard link to that path of the lower tree.
 * Returns false, after recording the loss, if the file cannot be read.
 */
bool layer_writer_add(struct layer_writer *writer, const char *path, struct dentry *dentry,
                      const char *borrowed_from);
void layer_writer_add_whiteout(struct layer_writer *writer, const char *path);
void layer_writer_add_opaque_marker(struct layer_writer *writer, const char *directory);

void layer_writer_record(struct layer_writer *writer, const char *key, const char *value, const char *path);
/* Records and logs that `what` of `path` is not in the layer, because of the -errno `err`. */
void layer_writer_lose(struct layer_writer *writer, const char *path, const char *what, int err);

/* Completes the layer and frees the writer. Returns 0 or -errno. */
int layer_writer_end(struct layer_writer *writer);
