/* A buffer as a queue: bytes are appended at its end, and dropped from its start. */
#pragma once

#include <string.h>

#include "base/buffer.h"

/* Drops the first `size` bytes, which it must have. Unlike buffer_truncate(), it keeps a failure. */
static inline void buffer_drop(struct buffer *buffer, size_t size)
{
    if (!size)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size + 1);
}
