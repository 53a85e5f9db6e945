#include "proxy/http/websocket.h"

#include <endian.h>

#define FINAL 0x80
#define RESERVED 0x70
#define OPCODE 0x0f
#define CONTINUATION 0
#define CONTROL 0x08
#define MASKED 0x80
#define MAX_SHORT_LENGTH 125
#define LENGTH_16 126
#define LENGTH_64 127
#define MAX_WHOLE_BYTES (64 * KIB)
#define MAX_FILTERED_BYTES (64 * MIB)

static void add_frame(struct buffer *out, uint8_t first, const struct buffer *payload)
{
    size_t size = payload->size;
    uint8_t length = size <= MAX_SHORT_LENGTH ? (uint8_t)size : size <= UINT16_MAX ? LENGTH_16 : LENGTH_64;
    buffer_append(out, (uint8_t[]){first, length}, 2);
    if (length == LENGTH_16)
        buffer_append(out, &(uint16_t){htobe16((uint16_t)size)}, sizeof(uint16_t));
    else if (length == LENGTH_64)
        buffer_append(out, &(uint64_t){htobe64(size)}, sizeof(uint64_t));
    buffer_append(out, payload->data, size);
    out->failed |= payload->failed;
}

static void add_fragment(struct websocket *socket, const struct buffer *payload, bool ends,
                         struct buffer *out)
{
    out->failed |= payload->failed;
    if (!payload->size && !ends)
        return;
    add_frame(out, (ends ? FINAL : 0) | socket->opcode, payload);
    socket->opcode = CONTINUATION;
}

static void pass_data(struct websocket *socket, struct reader *bytes, struct echo_filter *filter,
                      struct buffer *out)
{
    AUTO_BUFFER struct buffer payload = BUFFER_INIT(MAX_FILTERED_BYTES);
    struct reader data = reader_split(bytes, (size_t)MIN(socket->left, bytes->size));
    socket->left -= data.size;
    socket->in_message = socket->left || !socket->is_final;
    echo_filter_feed(filter, data, &payload);
    if (!socket->in_message)
        echo_filter_finish(filter, &payload);
    add_fragment(socket, &payload, !socket->in_message, out);
}

static void pass_control(uint8_t first, struct reader data, struct echo_filter *filter, struct buffer *out)
{
    AUTO_BUFFER struct buffer payload = BUFFER_INIT(MAX_FILTERED_BYTES);
    echo_filter_apply(filter, data, &payload);
    out->failed |= payload.failed;
    buffer_truncate(&payload, MAX_SHORT_LENGTH);
    add_frame(out, first, &payload);
}

static uint64_t take_length(struct reader *bytes, uint8_t second)
{
    if (second != LENGTH_64)
        return second == LENGTH_16 ? reader_be16(bytes) : second;
    uint64_t high = reader_be32(bytes);
    return high << 32 | reader_be32(bytes);
}

bool websocket_filter(struct websocket *socket, struct reader *bytes, struct echo_filter *filter,
                      struct buffer *out)
{
    while (bytes->size) {
        if (socket->left) {
            pass_data(socket, bytes, filter, out);
            continue;
        }
        struct reader rest = *bytes;
        uint8_t first = reader_u8(&rest), second = reader_u8(&rest), opcode = first & OPCODE;
        uint64_t length = take_length(&rest, second);
        bool fits = opcode & CONTROL ? first & FINAL && length <= MAX_SHORT_LENGTH
                                     : (opcode == CONTINUATION) == socket->in_message;
        if (first & RESERVED || second & MASKED || !fits)
            return false;
        if (rest.failed || (length <= MAX_WHOLE_BYTES && rest.size < length))
            break;
        *bytes = rest;
        if (opcode & CONTROL) {
            pass_control(first, reader_split(bytes, (size_t)length), filter, out);
            continue;
        }
        socket->left = length;
        socket->is_final = first & FINAL;
        socket->opcode = opcode == CONTINUATION ? socket->opcode : opcode;
        pass_data(socket, bytes, filter, out);
    }
    return true;
}

void websocket_release(struct websocket *socket, struct echo_filter *filter, struct buffer *out)
{
    AUTO_BUFFER struct buffer payload = BUFFER_INIT(MAX_FILTERED_BYTES);
    echo_filter_release(filter, &payload);
    add_fragment(socket, &payload, false, out);
}
