/*
 * Where the bytes of a tar go. A blob's name and size come before it in an archive, so each is made twice:
 * for an output that only measures it, and then for the file.
 */
#pragma once

#include "base/buffer.h"
#include "rootfs-tools/digest.h"

/* It remembers its first failure, and drops all that comes later. */
struct output {
    int fd; /* -1 to measure */
    struct digest_check digest;
    uint64_t size;
    struct buffer pending;
    int failure; /* -errno */
};

struct output output_to(int fd);
void output_free(struct output *output);

void output_write(struct output *output, const void *bytes, size_t size);
void output_zeroes(struct output *output, uint64_t size);
/* Pads to a tar's block. */
void output_align(struct output *output);
/* Ends a tar, and writes what is pending. Returns the failure or 0. */
int output_end_tar(struct output *output);
