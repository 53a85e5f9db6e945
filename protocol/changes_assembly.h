/*
 * Makes a file of changes (protocol/changes_layer.h) from the stream that a sentry sends. It parses none of
 * that: it counts and hashes the bytes, puts the comment before them, and the context and the footer after.
 */
#pragma once

#include "base/content_hash.h"
#include "base/tar.h"
#include "protocol/changes_layer.h"

/* Zeroed but for `file`, it expects the stream's first byte. */
struct changes_assembly {
    int file;
    uint64_t received;
    struct content_hash checksum;
    /* The bytes after the last whole block. They are held back, since the stream ends in a
     * changes_stream_end. */
    char rest[TAR_BLOCK_BYTES];
};

/* About how many bytes a layer may take on the disk that has `fd`. */
uint64_t changes_measure_room(int fd);

/* Both return 0 or -errno. */
int changes_assembly_add(struct changes_assembly *assembly, const char *bytes, size_t size);
/* Gives -EPIPE if the stream has broken off. Sets `*lost` to how many files the layer lacks a part of. */
int changes_assembly_finish(struct changes_assembly *assembly, const struct buffer *context, uint64_t *lost);
