/* Writes a tree as a pax archive, from records that a `tree_order` has accepted and FILES_MAP_HOLES asked
 * for. */
#pragma once

#include "base/tar.h"
#include "runtime/sandbox/files/tree.h"

struct tar_writer {
    struct tree_sink sink;
    int fd;
    const char *top; /* the top's name in the archive */
    struct buffer pending;
    struct buffer extents; /* those that the open file's header has promised */
    size_t extent;         /* the one that is being written */
    uint64_t at;           /* how far the file has got */
};

void tar_writer_init(struct tar_writer *writer, int fd, const char *top);
/* Ends the archive unless `err` is set, and frees the writer. Returns `err` or another -errno. */
int tar_writer_end(struct tar_writer *writer, int err, struct error *error);
