#include "base/net/http1_message.h"

#include <string.h>

#define MAX_CHUNK_LINE_BYTES (4 * KIB)

/* An empty line with a bare line feed ends the head too, so that it is refused and not waited for. */
long message_measure_head(struct reader bytes)
{
    size_t size = MIN(bytes.size, MESSAGE_MAX_HEAD_BYTES);
    for (size_t start = 0; start < size;) {
        const uint8_t *feed = memchr(bytes.data + start, '\n', size - start);
        if (!feed)
            break;
        size_t end = (size_t)(feed - bytes.data) + 1;
        if (end - start <= strlen("\r\n"))
            return (long)end;
        start = end;
    }
    return size == MESSAGE_MAX_HEAD_BYTES ? -1 : 0;
}

int message_take_field(struct reader *head, struct http1_field *out)
{
    struct reader line;
    if (http1_take_line(head, &line) <= 0)
        return -1;
    if (!line.size)
        return 0;
    return http1_read_field(line, out) ? 1 : -1;
}

void message_add_field(struct buffer *out, const struct http1_field *field)
{
    buffer_append(out, field->name.data, field->name.size);
    buffer_append(out, ": ", 2);
    buffer_append(out, field->value.data, field->value.size);
    buffer_append(out, "\r\n", 2);
}

void message_add_data(struct buffer *out, struct reader data, bool chunked)
{
    if (data.size && chunked)
        buffer_printf(out, "%zx\r\n", data.size);
    if (data.size)
        buffer_append(out, data.data, data.size);
    if (data.size && chunked)
        buffer_append(out, "\r\n", 2);
}

struct body body_start(const struct http1_framing *framing)
{
    return (struct body){framing->chunked ? BODY_CHUNK_SIZE : BODY_COUNTED, framing->length};
}

/* Returns BODY_DATA for a whole line. */
static enum body_step take_chunk_line(struct body *body, struct reader *bytes)
{
    struct reader rest = READER_INIT(bytes->data, MIN(bytes->size, MAX_CHUNK_LINE_BYTES)), line;
    int taken = http1_take_line(&rest, &line);
    if (taken <= 0)
        return taken || bytes->size >= MAX_CHUNK_LINE_BYTES ? BODY_MALFORMED : BODY_NEEDS_MORE;
    reader_take(bytes, line.size + strlen("\r\n"));
    if (body->stage == BODY_CHUNK_END) {
        body->stage = BODY_CHUNK_SIZE;
        return line.size ? BODY_MALFORMED : BODY_DATA;
    }
    if (!http1_read_chunk_size(line, &body->left))
        return BODY_MALFORMED;
    body->stage = body->left ? BODY_CHUNK_END : BODY_TRAILERS;
    return BODY_DATA;
}

enum body_step body_next(struct body *body, struct reader *bytes, struct reader *part)
{
    *part = READER_INIT("", 0);
    while (!body->left && (body->stage == BODY_CHUNK_SIZE || body->stage == BODY_CHUNK_END)) {
        enum body_step step = take_chunk_line(body, bytes);
        if (step != BODY_DATA)
            return step;
    }
    if (body->left || body->stage == BODY_UNTIL_CLOSE) {
        *part = reader_split(bytes, body->left ? (size_t)MIN(body->left, bytes->size) : bytes->size);
        body->left -= MIN(body->left, part->size);
        return part->size ? BODY_DATA : BODY_NEEDS_MORE;
    }
    if (body->stage == BODY_COUNTED)
        return BODY_ENDED;
    long size = message_measure_head(*bytes);
    if (size <= 0)
        return size ? BODY_MALFORMED : BODY_NEEDS_MORE;
    *part = reader_split(bytes, (size_t)size);
    return BODY_ENDED;
}
