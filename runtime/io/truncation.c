#include "runtime/io/truncation.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_CONTINUATION_BYTES 3

static size_t tail_capacity(const struct truncation *truncation)
{
    return truncation->limit - truncation->head_size;
}

/* The length of the UTF-8 character that `byte` starts, and 1 for any other byte. */
static size_t character_length(uint8_t byte)
{
    return byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
}

static size_t add_to_head(struct truncation *truncation, const uint8_t *bytes, size_t size)
{
    uint64_t room = truncation->limit / 2 - truncation->head_size;
    size_t taken = 0;
    while (taken < size && taken + character_length(bytes[taken]) <= room)
        taken++;
    truncation->head_size += taken;
    if (taken)
        truncation->head_ends_line = bytes[taken - 1] == '\n';
    return taken;
}

ssize_t truncation_add(struct truncation *truncation, const uint8_t *bytes, size_t size)
{
    size_t head = truncation->tail ? 0 : add_to_head(truncation, bytes, size);
    size_t capacity = tail_capacity(truncation);
    /* A mapping takes memory only as it fills, and base/memory.h is not for threads. */
    if (head < size && !truncation->tail) {
        void *tail =
            mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (tail == MAP_FAILED)
            return -errno;
        truncation->tail = tail;
    }
    for (size_t done = head; done < size;) {
        size_t at = truncation->after_head % capacity, part = MIN(size - done, capacity - at);
        memcpy(truncation->tail + at, bytes + done, part);
        truncation->after_head += part;
        done += part;
    }
    return (ssize_t)head;
}

uint64_t truncation_tail(const struct truncation *truncation, struct iovec spans[2])
{
    spans[0] = spans[1] = (struct iovec){0};
    if (!truncation->tail)
        return 0;
    size_t capacity = tail_capacity(truncation);
    uint64_t end = truncation->after_head, omitted = end - MIN(end, capacity);
    uint64_t latest_start = omitted ? MIN(omitted + MAX_CONTINUATION_BYTES, end) : 0;
    while (omitted < latest_start && (truncation->tail[omitted % capacity] & 0xc0) == 0x80)
        omitted++;
    size_t at = omitted % capacity, size = end - omitted;
    spans[0] = (struct iovec){truncation->tail + at, MIN(size, capacity - at)};
    spans[1] = (struct iovec){truncation->tail, size - spans[0].iov_len};
    return omitted;
}

void truncation_free(struct truncation *truncation)
{
    if (truncation->tail)
        munmap(truncation->tail, tail_capacity(truncation));
    truncation->tail = NULL;
}
