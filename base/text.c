#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

#define ELLIPSIS "..."

/* Characters from DEL on that control, reorder, show as a space or as nothing, or are none. */
static const struct {
    uint32_t first, last;
} unsafe[] = {
    {0x7f, 0xa0},       {0xad, 0xad},       {0x34f, 0x34f},      {0x61c, 0x61c},   {0x115f, 0x1160},
    {0x1680, 0x1680},   {0x17b4, 0x17b5},   {0x180b, 0x180f},    {0x2000, 0x200f}, {0x2028, 0x202f},
    {0x205f, 0x206f},   {0x3000, 0x3000},   {0x3164, 0x3164},    {0xe000, 0xf8ff}, {0xfdd0, 0xfdef},
    {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},    {0xfff0, 0xffff}, {0x1bca0, 0x1bca3},
    {0x1d173, 0x1d17a}, {0x1fffe, 0x1ffff}, {0x40000, 0x10ffff},
};

/* The length of the safe character from DEL on that `bytes` starts with, or 0. */
static size_t wide_length(const uint8_t *bytes, size_t size)
{
    uint32_t code;
    size_t length = utf8_decode(bytes, size, &code);
    for (size_t i = 0; i < ARRAY_SIZE(unsafe); i++)
        if (code >= unsafe[i].first && code <= unsafe[i].last)
            return 0;
    return length;
}

enum form {
    FORM_PLAIN,
    FORM_JSON,
    FORM_AGAIN,
};

/* How many of the first bytes need no escape. */
static size_t safe_length(const uint8_t *bytes, size_t size, enum form form)
{
    size_t at = 0;
    while (at < size) {
        uint8_t byte = bytes[at];
        if (byte < ' ' || (byte == '\\' && form != FORM_AGAIN) || (byte == '"' && form == FORM_JSON))
            break;
        size_t length = byte < 0x7f ? 1 : wide_length(bytes + at, size - at);
        if (!length)
            break;
        at += length;
    }
    return at;
}

static void append_escape(struct buffer *out, uint8_t byte, enum form form)
{
    static const char digits[] = "0123456789abcdef";
    size_t backslashes = form == FORM_JSON && byte != '"' ? 2 : 1;
    buffer_append(out, "\\\\", backslashes);
    if (byte == '\\')
        buffer_append(out, "\\\\", backslashes);
    else if (byte == '"')
        buffer_append(out, "\"", 1);
    else if (byte == '\n' || byte == '\t')
        buffer_append(out, byte == '\n' ? "n" : "t", 1);
    else
        buffer_append(out, (char[]){'x', digits[byte >> 4], digits[byte & 0xf]}, 3);
}

static void append(struct buffer *out, const void *bytes, size_t size, enum form form)
{
    for (struct reader rest = READER_INIT(bytes, size); rest.size;) {
        size_t length = safe_length(rest.data, rest.size, form);
        if (length)
            buffer_append(out, reader_take(&rest, length), length);
        else
            append_escape(out, reader_u8(&rest), form);
    }
}

void text_append(struct buffer *out, const void *bytes, size_t size)
{
    append(out, bytes, size, FORM_PLAIN);
}

void text_append_json(struct buffer *out, const void *bytes, size_t size)
{
    buffer_append(out, "\"", 1);
    append(out, bytes, size, FORM_JSON);
    buffer_append(out, "\"", 1);
}

void text_append_again(struct buffer *out, const void *bytes, size_t size)
{
    append(out, bytes, size, FORM_AGAIN);
}

const char *text_show(const char *string, char *out, size_t size)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(SIZE_MAX / 2);
    text_append(&text, string, strnlen(string, size + sizeof(uint32_t)));
    bool cut = text.failed || text.size >= size;
    size_t length = cut ? MIN(text.size, size - MIN(size, sizeof(ELLIPSIS))) : text.size;
    while (length && (text.data[length] & 0xc0) == 0x80)
        length--;
    snprintf(out, size, "%.*s%s", (int)length, buffer_text(&text), cut ? ELLIPSIS : "");
    return out;
}
