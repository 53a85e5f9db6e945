/*
 * Bounded byte buffers, like OpenSSH's sshbuf. A `buffer` is built by appending and a `reader` takes bytes
 * apart, so that neither writers nor parsers do pointer arithmetic. Both remember a failure: do all the
 * steps, then check `failed` once.
 */
#pragma once

#include "base/macros.h"

struct buffer {
    char *data; /* followed by a NUL byte; NULL until something is appended */
    size_t size, capacity;
    size_t limit;
    bool failed; /* the limit was passed or memory ran out; nothing more is appended */
};

#define BUFFER_INIT(maximum) ((struct buffer){.limit = (maximum)})

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_free)

/* Appends `size` zero bytes and returns them (valid until the next append), or NULL. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Pads with zero bytes to a multiple of `unit`, a power of two. */
void buffer_align(struct buffer *buffer, size_t unit);
/* Shortens the contents to at most `size` bytes and forgets a failure. */
void buffer_truncate(struct buffer *buffer, size_t size);
/* Appends the rest of a host file. Returns 0, -EFBIG at the limit, or another -errno. */
int buffer_read_fd(struct buffer *buffer, int fd);
/* The contents as a string, never NULL. */
const char *buffer_text(const struct buffer *buffer);

/* Declares `item`, and points it at each element of a buffer of `type`. Append nothing to it meanwhile. */
#define buffer_for_each(item, buffer, type) \
    for (type *item = (void *)(buffer)->data; item && (char *)item < (buffer)->data + (buffer)->size; item++)

struct reader {
    const uint8_t *data;
    size_t size; /* what is left */
    bool failed; /* more was asked for than was left; every later result is zero or NULL */
};

#define READER_INIT(bytes, length) ((struct reader){.data = (const uint8_t *)(bytes), .size = (length)})

/* Consumes `size` bytes and returns them, or NULL. */
const void *reader_take(struct reader *reader, size_t size);
/* Consumes `size` bytes into `out`, which is zeroed on failure. */
bool reader_copy(struct reader *reader, void *out, size_t size);
/* Consumes `size` bytes as a reader of their own. */
struct reader reader_split(struct reader *reader, size_t size);
uint8_t reader_u8(struct reader *reader);
uint16_t reader_be16(struct reader *reader);
uint32_t reader_be32(struct reader *reader);
