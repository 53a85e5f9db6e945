/*
 * The plain bytes of a tar that may be compressed, for a layer_reader. It hashes them before and after
 * decompression, and shows progress.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "rootfs-tools/digest.h"

struct tar_stream {
    struct gzFile_s *gzip; /* for a file that has no digest */
    int fd;
    struct archive *decompressor;
    bool empty, failed; /* nothing is left; nothing more can be read */
    uint64_t bytes_read;
    struct digest_check stored, plain;
    char chunk[128 * KIB];
};

/*
 * Borrows `fd` and the two digests, which may be empty. Returns 0 or -errno. Either way the caller closes
 * `stream`, which must stay where it is.
 */
int tar_stream_open(struct tar_stream *stream, int fd, const char *stored, const char *plain,
                    struct error *error);
void tar_stream_close(struct tar_stream *stream);

/* A layer_source, whose context is the stream. */
ssize_t tar_stream_read(void *context, const void **bytes);
/* Reads what follows the tar's end, where a compression has its checksum. Returns 0 or -errno. */
int tar_stream_finish(struct tar_stream *stream, struct error *error);
/* If decompression has failed, records why and returns -errno. */
int tar_stream_result(const struct tar_stream *stream, struct error *error);

/* Whether the whole file has its digest, however far the stream has come. Ends the stream. */
bool tar_stream_stored_matches(struct tar_stream *stream);
