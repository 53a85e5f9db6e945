/*
 * Writes one JSON value into a buffer. In every call `key` names the member, and is NULL for an array's item
 * and for the outermost value. A failure is remembered: write everything, then ask json_writer_finish().
 */
#pragma once

#include "base/buffer.h"

struct json_writer {
    struct buffer *out;
    struct yajl_gen_t *generator; /* NULL after a failure */
    bool indented;
};

/* Without `indented` the value takes one line. */
struct json_writer json_writer_start(struct buffer *out, bool indented);
/* Ends the text with a newline, and frees the writer. Returns 0, or -ENOMEM if the text is incomplete. */
int json_writer_finish(struct json_writer *writer);

void json_open_object(struct json_writer *writer, const char *key);
void json_close_object(struct json_writer *writer);
void json_open_array(struct json_writer *writer, const char *key);
void json_close_array(struct json_writer *writer);

/* NULL is written as null. Bytes that are not UTF-8 become U+FFFD, in keys too. */
void json_put_string(struct json_writer *writer, const char *key, const char *text);
/* An array of strings. */
void json_put_strings(struct json_writer *writer, const char *key, const char *const *items, size_t count);
void json_put_boolean(struct json_writer *writer, const char *key, bool value);
void json_put_signed(struct json_writer *writer, const char *key, int64_t value);
void json_put_unsigned(struct json_writer *writer, const char *key, uint64_t value);
/* `format` must give a JSON number, as "%.3f" does. */
void json_put_number(struct json_writer *writer, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
