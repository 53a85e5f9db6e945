#include "base/content_hash.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"

/* The hash of the block that is being filled. Its bytes from the offset on are zeroes. */
static uint64_t block_hash(const struct content_hash *hash, uint64_t index)
{
    const char *block = hash->block;
    bool all_zeroes = !block[0] && !memcmp(block, block + 1, HASH_BLOCK_BYTES - 1);
    return all_zeroes ? 0 : siphash((const uint64_t[2]){0}, index, block, HASH_BLOCK_BYTES);
}

void content_hash_skip_to(struct content_hash *hash, uint64_t offset)
{
    uint64_t index = hash->offset / HASH_BLOCK_BYTES;
    if (offset / HASH_BLOCK_BYTES > index) {
        hash->sum += block_hash(hash, index);
        memset(hash->block, 0, HASH_BLOCK_BYTES);
    }
    hash->offset = MAX(hash->offset, offset);
}

void content_hash_add(struct content_hash *hash, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t at = hash->offset % HASH_BLOCK_BYTES;
        size_t step = MIN(size - done, HASH_BLOCK_BYTES - at);
        memcpy(hash->block + at, (const char *)bytes + done, step);
        content_hash_skip_to(hash, hash->offset + step);
        done += step;
    }
}

uint64_t content_hash_result(const struct content_hash *hash)
{
    return hash->sum + block_hash(hash, hash->offset / HASH_BLOCK_BYTES);
}

uint64_t content_hash_of_bytes(const void *bytes, size_t size)
{
    struct content_hash hash = {0};
    content_hash_add(&hash, bytes, size);
    return content_hash_result(&hash);
}

int content_hash_of_file(int fd, uint64_t *out)
{
    struct content_hash hash = {0};
    char chunk[16 * HASH_BLOCK_BYTES];
    for (ssize_t size = sizeof(chunk); size;) {
        off_t data = lseek(fd, (off_t)hash.offset, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        size = data < 0 ? -1 : pread(fd, chunk, sizeof(chunk), data);
        if (size < 0)
            return -errno;
        content_hash_skip_to(&hash, (uint64_t)data);
        content_hash_add(&hash, chunk, (size_t)size);
    }
    *out = content_hash_result(&hash);
    return 0;
}
