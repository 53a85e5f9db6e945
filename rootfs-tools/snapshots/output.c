#include "rootfs-tools/snapshots/output.h"

#include <errno.h>

#include "base/fd.h"
#include "base/tar.h"

#define PENDING_BYTES (256 * KIB)

struct output output_to(int fd)
{
    return (struct output){fd, fd < 0 ? digest_start_sha256() : (struct digest_check){0},
                           .pending = BUFFER_INIT(PENDING_BYTES)};
}

void output_free(struct output *output)
{
    buffer_free(&output->pending);
}

static void flush(struct output *output)
{
    if (!output->failure)
        output->failure = output->pending.failed
                              ? -ENOMEM
                              : fd_write_all(output->fd, output->pending.data, output->pending.size);
    buffer_truncate(&output->pending, 0);
}

void output_write(struct output *output, const void *bytes, size_t size)
{
    output->size += size;
    digest_add(&output->digest, bytes, size);
    if (output->fd < 0 || !size)
        return;
    if (size >= PENDING_BYTES - output->pending.size)
        flush(output);
    if (size < PENDING_BYTES)
        buffer_append(&output->pending, bytes, size);
    else if (!output->failure)
        output->failure = fd_write_all(output->fd, bytes, size);
}

void output_zeroes(struct output *output, uint64_t size)
{
    static const char zeroes[16 * KIB];
    for (size_t part; (part = MIN(size, sizeof(zeroes))); size -= part)
        output_write(output, zeroes, part);
}

void output_align(struct output *output)
{
    output_zeroes(output, -output->size % TAR_BLOCK_BYTES);
}

int output_end_tar(struct output *output)
{
    output_zeroes(output, 2 * TAR_BLOCK_BYTES);
    flush(output);
    return output->failure;
}
