/*
 * A 64-bit hash of a file's bytes, to tell whether they have changed. It detects accidents and edits; it
 * is not proof against someone who looks for a collision.
 *
 * It is the sum, over each 4,096-byte block that is not all zeroes, of the block's SipHash-1-3 with a zero
 * key and the block's index before it. A short last block is padded with zeroes. So holes cost nothing and do
 * not change the result, and the length has to be compared separately.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

#define HASH_BLOCK_BYTES 4096

/* Starts zeroed. */
struct content_hash {
    uint64_t sum, offset;
    char block[HASH_BLOCK_BYTES];
};

void content_hash_add(struct content_hash *hash, const void *bytes, size_t size);
/* Adds zeroes up to `offset`, in constant time. */
void content_hash_skip_to(struct content_hash *hash, uint64_t offset);
uint64_t content_hash_result(const struct content_hash *hash);

uint64_t content_hash_of_bytes(const void *bytes, size_t size);
/* Hashes a host file that is open for reading. It moves the file's position. Returns 0 or -errno. */
int content_hash_of_file(int fd, uint64_t *out);
