#include "base/ring.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

void ring_free(struct ring *ring)
{
    memory_free(ring->data);
    *ring = (struct ring){0};
}

int ring_reserve(struct ring *ring, size_t extra)
{
    if (extra <= ring->capacity - ring->size)
        return 0;
    if (extra > SIZE_MAX / 4)
        return -ENOMEM;
    size_t capacity = MAX(ring->capacity, 256);
    while (capacity < ring->size + extra)
        capacity *= 2;
    char *data = memory_alloc_raw(capacity);
    if (!data)
        return -ENOMEM;
    size_t size = ring_peek(ring, 0, data, ring->size);
    memory_free(ring->data);
    *ring = (struct ring){.data = data, .capacity = capacity, .size = size};
    return 0;
}

void ring_spans(const struct ring *ring, size_t offset, size_t size, struct iovec spans[2])
{
    spans[0] = spans[1] = (struct iovec){ring->data, 0};
    if (!size)
        return;
    size_t at = (ring->start + offset) & (ring->capacity - 1);
    spans[0] = (struct iovec){ring->data + at, MIN(size, ring->capacity - at)};
    spans[1].iov_len = size - spans[0].iov_len;
}

void ring_commit(struct ring *ring, size_t size)
{
    ring->size += size;
}

int ring_append(struct ring *ring, const void *data, size_t size)
{
    int err = ring_reserve(ring, size);
    if (err || !size)
        return err;
    struct iovec spans[2];
    ring_spans(ring, ring->size, size, spans);
    memcpy(spans[0].iov_base, data, spans[0].iov_len);
    memcpy(spans[1].iov_base, (const char *)data + spans[0].iov_len, spans[1].iov_len);
    ring_commit(ring, size);
    return 0;
}

size_t ring_peek(const struct ring *ring, size_t offset, void *out, size_t size)
{
    if (offset >= ring->size || !size)
        return 0;
    size = MIN(size, ring->size - offset);
    struct iovec spans[2];
    ring_spans(ring, offset, size, spans);
    memcpy(out, spans[0].iov_base, spans[0].iov_len);
    memcpy((char *)out + spans[0].iov_len, spans[1].iov_base, spans[1].iov_len);
    return size;
}

void ring_drop(struct ring *ring, size_t size)
{
    size = MIN(size, ring->size);
    ring->size -= size;
    ring->start = ring->size ? (ring->start + size) & (ring->capacity - 1) : 0;
}
