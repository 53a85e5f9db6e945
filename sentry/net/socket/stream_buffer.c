#include "sentry/net/socket/stream_buffer.h"

#define MAX_KEPT 16

/*
 * The buffers that kept their memory when they were emptied, oldest first. Some may have been filled again.
 */
static struct list emptied = LIST_INIT(emptied);
static size_t emptied_count;

static void unlist(struct stream_buffer *buffer)
{
    if (!buffer->listed)
        return;
    list_remove(&buffer->link);
    buffer->listed = false;
    emptied_count--;
}

void stream_buffer_drop(struct stream_buffer *buffer, size_t size)
{
    ring_drop(&buffer->ring, size);
    if (buffer->ring.size)
        return;
    unlist(buffer);
    list_append(&emptied, &buffer->link);
    buffer->listed = true;
    if (++emptied_count <= MAX_KEPT)
        return;
    struct stream_buffer *oldest = container_of(emptied.next, struct stream_buffer, link);
    unlist(oldest);
    if (!oldest->ring.size)
        ring_free(&oldest->ring);
}

void stream_buffer_free(struct stream_buffer *buffer)
{
    unlist(buffer);
    ring_free(&buffer->ring);
}
