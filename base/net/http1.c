#include "base/net/http1.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define MAX_DIGITS 15

bool http1_is_token(int character)
{
    return isalnum(character) || (character && strchr("!#$%&'*+-.^_`|~", character));
}

static bool is_blank(int character)
{
    return character == ' ' || character == '\t';
}

static bool is_visible(int character)
{
    return character > ' ' && character != 0x7f;
}

static bool is_text(int character)
{
    return is_visible(character) || is_blank(character);
}

struct reader http1_take_while(struct reader *from, bool (*fits)(int character))
{
    size_t size = 0;
    while (size < from->size && fits(from->data[size]))
        size++;
    return reader_split(from, size);
}

bool http1_take_text(struct reader *from, const char *text)
{
    size_t size = strlen(text);
    return from->size >= size && !strncasecmp((const char *)from->data, text, size) &&
           reader_take(from, size);
}

bool http1_equals(struct reader bytes, const char *text)
{
    return http1_take_text(&bytes, text) && !bytes.size;
}

bool http1_contains(struct reader bytes, const char *text)
{
    for (; bytes.size; reader_u8(&bytes))
        if (http1_take_text(&bytes, text))
            return true;
    return false;
}

static bool take_number(struct reader *from, unsigned base, uint64_t *out)
{
    size_t digits = 0;
    for (*out = 0; from->size && (base == 16 ? isxdigit(*from->data) : isdigit(*from->data)); digits++) {
        int digit = tolower(reader_u8(from));
        *out = *out * base + (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return digits && digits <= MAX_DIGITS;
}

int http1_take_line(struct reader *from, struct reader *line)
{
    *line = http1_take_while(from, is_text);
    if (http1_take_text(from, "\r\n"))
        return 1;
    return !from->size || http1_equals(*from, "\r") ? 0 : -1;
}

bool http1_read_request_line(struct reader line, struct http1_request_line *out)
{
    out->method = http1_take_while(&line, http1_is_token);
    bool spaced = http1_take_text(&line, " ");
    out->target = http1_take_while(&line, is_visible);
    out->http2 = http1_equals(line, " HTTP/2.0");
    out->old = http1_equals(line, " HTTP/1.0");
    return out->method.size && spaced && (out->old || http1_equals(line, " HTTP/1.1"));
}

bool http1_read_status_line(struct reader line, unsigned *status, bool *old)
{
    *old = http1_take_text(&line, "HTTP/1.0 ");
    if (!*old && !http1_take_text(&line, "HTTP/1.1 "))
        return false;
    *status = 0;
    for (int i = 0; i < 3; i++) {
        uint8_t digit = reader_u8(&line);
        if (!isdigit(digit))
            return false;
        *status = *status * 10 + digit - '0';
    }
    return *status >= 100 && (!line.size || *line.data == ' ');
}

bool http1_read_field(struct reader line, struct http1_field *out)
{
    out->name = http1_take_while(&line, http1_is_token);
    bool named = out->name.size && http1_take_text(&line, ":");
    http1_take_while(&line, is_blank);
    while (line.size && is_blank(line.data[line.size - 1]))
        line.size--;
    out->value = line;
    return named;
}

bool http1_is_framing(const struct http1_field *field)
{
    return http1_equals(field->name, "Content-Length") || http1_equals(field->name, "Transfer-Encoding");
}

bool http1_read_framing(const struct http1_field *field, struct http1_framing *framing)
{
    struct reader value = field->value;
    if (framing->has_length || framing->chunked)
        return false;
    framing->has_length = http1_equals(field->name, "Content-Length");
    framing->chunked = !framing->has_length;
    if (framing->chunked)
        return !framing->old && http1_equals(value, "chunked");
    return take_number(&value, 10, &framing->length) && !value.size;
}

bool http1_read_chunk_size(struct reader line, uint64_t *size)
{
    /* Some servers let a quoted extension run over the end of the line. */
    return take_number(&line, 16, size) &&
           (!line.size || (!http1_contains(line, "\"") && http1_take_text(&line, ";")));
}
