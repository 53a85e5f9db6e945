#include "base/buffer.h"

#include <endian.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

void buffer_free(struct buffer *buffer)
{
    memory_free(buffer->data);
    *buffer = BUFFER_INIT(buffer->limit);
}

static bool reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra > buffer->limit - buffer->size)
        return false;
    size_t needed = buffer->size + extra + 1;
    if (needed <= buffer->capacity)
        return true;
    size_t capacity = MAX(needed, buffer->capacity * 2 + 128);
    char *data = memory_resize(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!reserve(buffer, size)) {
        buffer->failed = true;
        return NULL;
    }
    char *room = memset(buffer->data + buffer->size, 0, size + 1);
    buffer->size += size;
    return room;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    void *room = buffer_extend(buffer, size);
    if (room && size)
        memcpy(room, data, size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *room = buffer_extend(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void buffer_align(struct buffer *buffer, size_t unit)
{
    buffer_extend(buffer, ROUND_UP(buffer->size, unit) - buffer->size);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    buffer->failed = false;
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

int buffer_read_fd(struct buffer *buffer, int fd)
{
    char chunk[16 * KIB];
    for (;;) {
        ssize_t length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
        if (length <= 0)
            return length ? -errno : 0;
        if ((size_t)length > buffer->limit - buffer->size)
            return -EFBIG;
        buffer_append(buffer, chunk, (size_t)length);
        if (buffer->failed)
            return -ENOMEM;
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

const void *reader_take(struct reader *reader, size_t size)
{
    if (reader->failed || size > reader->size) {
        *reader = (struct reader){.failed = true};
        return NULL;
    }
    const uint8_t *taken = reader->data;
    if (size)
        reader->data += size;
    reader->size -= size;
    return taken;
}

bool reader_copy(struct reader *reader, void *out, size_t size)
{
    const void *taken = reader_take(reader, size);
    if (taken)
        memcpy(out, taken, size);
    else
        memset(out, 0, size);
    return !reader->failed;
}

struct reader reader_split(struct reader *reader, size_t size)
{
    const void *taken = reader_take(reader, size);
    return reader->failed ? *reader : READER_INIT(taken, size);
}

uint8_t reader_u8(struct reader *reader)
{
    uint8_t value;
    reader_copy(reader, &value, sizeof(value));
    return value;
}

uint16_t reader_be16(struct reader *reader)
{
    uint16_t value;
    reader_copy(reader, &value, sizeof(value));
    return be16toh(value);
}

uint32_t reader_be32(struct reader *reader)
{
    uint32_t value;
    reader_copy(reader, &value, sizeof(value));
    return be32toh(value);
}
