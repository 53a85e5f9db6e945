/*
 * The syntax of HTTP/1 (RFC 9112), shared by the broker's inspection and by csbx-proxy. It accepts nothing
 * that two servers could frame differently, since that would allow request smuggling.
 *
 * No library does this job, because Debian has no well-kept one in all the releases that csbx builds on:
 * http-parser is abandoned, its successor llhttp is not in Debian 12, and libcurl and libmicrohttpd do not
 * expose their parsers.
 */
#pragma once

#include "base/buffer.h"

bool http1_is_token(int character);
/* Consumes the characters that fit, and returns them. */
struct reader http1_take_while(struct reader *from, bool (*fits)(int character));

/* These three ignore case. The first consumes `text` if it comes next. */
bool http1_take_text(struct reader *from, const char *text);
bool http1_equals(struct reader bytes, const char *text);
bool http1_contains(struct reader bytes, const char *text);

/* Returns 1 and the line without its CRLF, 0 if it has not ended, or -1 if it has a control character. */
int http1_take_line(struct reader *from, struct reader *line);

/* The remaining functions take one line, and return false if it is malformed. */

struct http1_request_line {
    struct reader method, target;
    bool old;   /* HTTP/1.0 */
    bool http2; /* set on failure: the line is HTTP/2's preface */
};
bool http1_read_request_line(struct reader line, struct http1_request_line *out);

/* `*old` means HTTP/1.0. */
bool http1_read_status_line(struct reader line, unsigned *status, bool *old);

struct http1_field {
    struct reader name, value;
};
bool http1_read_field(struct reader line, struct http1_field *out);

/* How a message's body is delimited. Zeroed but for `old`, no field has said so yet. */
struct http1_framing {
    uint64_t length;
    bool has_length, chunked;
    bool old; /* HTTP/1.0, which has no chunks */
};
bool http1_is_framing(const struct http1_field *field);
/* For a field of which the above is true. A second one is malformed. */
bool http1_read_framing(const struct http1_field *field, struct http1_framing *framing);

bool http1_read_chunk_size(struct reader line, uint64_t *size);
