/*
 * A ring buffer of bytes that grows as it fills, like Linux's kfifo but for the growth. Its owner decides how
 * full it may get. A zeroed ring is empty.
 */
#pragma once

#include <sys/uio.h>

#include "base/macros.h"

struct ring {
    char *data;
    size_t capacity; /* zero or a power of two */
    size_t start, size;
};

void ring_free(struct ring *ring);

/* Makes room for `extra` more bytes. Returns 0 or -ENOMEM. */
int ring_reserve(struct ring *ring, size_t extra);

/*
 * The `size` bytes from `offset` on, as two spans (the second may be empty). The range may reach into
 * reserved room, which ring_commit() then adds to the contents.
 */
void ring_spans(const struct ring *ring, size_t offset, size_t size, struct iovec spans[2]);
void ring_commit(struct ring *ring, size_t size);

/* Returns 0 or -ENOMEM. */
int ring_append(struct ring *ring, const void *data, size_t size);
/* Copies up to `size` bytes from `offset` on, leaving them queued. Returns how many. */
size_t ring_peek(const struct ring *ring, size_t offset, void *out, size_t size);
/* Removes up to `size` bytes from the front. */
void ring_drop(struct ring *ring, size_t size);
