/*
 * A connection's received bytes. Only the few buffers that were emptied last keep their memory, so that a
 * busy connection does not allocate for each write and an idle one holds nothing.
 */
#pragma once

#include "base/list.h"
#include "base/ring.h"

/* Zeroed, it is empty. Fill `ring` directly. */
struct stream_buffer {
    struct ring ring;
    struct list link;
    bool listed;
};

void stream_buffer_drop(struct stream_buffer *buffer, size_t size);
void stream_buffer_free(struct stream_buffer *buffer);
