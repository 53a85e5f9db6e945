#include "oci/json_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "base/utf8.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static void append_output(void *out, const char *text, size_t size)
{
    buffer_append(out, text, size);
}

/*
 * yajl does not check the allocation of its own small buffer, which it frees again as soon as it is given
 * append_output. This stands in for that one.
 */
static uint64_t spare_block[8];

static void *library_alloc(void *context, size_t size)
{
    void *block = malloc(size);
    return block || size > sizeof(spare_block) ? block : spare_block;
}

static void *library_resize(void *context, void *block, size_t size)
{
    return realloc(block, size);
}

static void library_free(void *context, void *block)
{
    if (block != spare_block)
        free(block);
}

struct json_writer json_writer_start(struct buffer *out, bool indented)
{
    yajl_alloc_funcs allocator = {.malloc = library_alloc, .realloc = library_resize, .free = library_free};
    yajl_gen generator = yajl_gen_alloc(&allocator);
    if (generator) {
        yajl_gen_config(generator, yajl_gen_print_callback, append_output, out);
        yajl_gen_config(generator, yajl_gen_beautify, indented);
        yajl_gen_config(generator, yajl_gen_indent_string, "  ");
    }
    return (struct json_writer){out, generator, indented};
}

static void stop(struct json_writer *writer)
{
    if (writer->generator)
        yajl_gen_free(writer->generator);
    writer->generator = NULL;
}

int json_writer_finish(struct json_writer *writer)
{
    /* yajl ends an indented text by itself. */
    if (!writer->indented)
        buffer_append(writer->out, "\n", 1);
    bool failed = !writer->generator || writer->out->failed;
    stop(writer);
    return failed ? -ENOMEM : 0;
}

static void check(struct json_writer *writer, yajl_gen_status status)
{
    if (status != yajl_gen_status_ok)
        stop(writer);
}

/* yajl's own check would pass overlong forms and surrogates. */
static void write_text(struct json_writer *writer, const char *text)
{
    AUTO_BUFFER struct buffer valid = BUFFER_INIT(writer->out->limit);
    for (struct reader rest = READER_INIT(text, strlen(text)); rest.size;) {
        size_t length = utf8_decode(rest.data, rest.size, &(uint32_t){0});
        const void *character = reader_take(&rest, MAX(length, 1));
        if (length)
            buffer_append(&valid, character, length);
        else
            buffer_append(&valid, REPLACEMENT_CHARACTER, strlen(REPLACEMENT_CHARACTER));
    }
    if (valid.failed)
        stop(writer);
    else
        check(writer,
              yajl_gen_string(writer->generator, (const unsigned char *)buffer_text(&valid), valid.size));
}

/* Whether a value may follow. */
static bool write_key(struct json_writer *writer, const char *key)
{
    if (writer->generator && key)
        write_text(writer, key);
    return writer->generator;
}

static void write_mark(struct json_writer *writer, const char *key, yajl_gen_status (*mark)(yajl_gen))
{
    if (write_key(writer, key))
        check(writer, mark(writer->generator));
}

void json_open_object(struct json_writer *writer, const char *key)
{
    write_mark(writer, key, yajl_gen_map_open);
}

void json_close_object(struct json_writer *writer)
{
    write_mark(writer, NULL, yajl_gen_map_close);
}

void json_open_array(struct json_writer *writer, const char *key)
{
    write_mark(writer, key, yajl_gen_array_open);
}

void json_close_array(struct json_writer *writer)
{
    write_mark(writer, NULL, yajl_gen_array_close);
}

void json_put_string(struct json_writer *writer, const char *key, const char *text)
{
    if (!text)
        write_mark(writer, key, yajl_gen_null);
    else if (write_key(writer, key))
        write_text(writer, text);
}

void json_put_strings(struct json_writer *writer, const char *key, const char *const *items, size_t count)
{
    json_open_array(writer, key);
    for (size_t i = 0; i < count; i++)
        json_put_string(writer, NULL, items[i]);
    json_close_array(writer);
}

void json_put_boolean(struct json_writer *writer, const char *key, bool value)
{
    if (write_key(writer, key))
        check(writer, yajl_gen_bool(writer->generator, value));
}

void json_put_number(struct json_writer *writer, const char *key, const char *format, ...)
{
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (write_key(writer, key))
        check(writer, yajl_gen_number(writer->generator, text, strlen(text)));
}

void json_put_signed(struct json_writer *writer, const char *key, int64_t value)
{
    json_put_number(writer, key, "%" PRId64, value);
}

void json_put_unsigned(struct json_writer *writer, const char *key, uint64_t value)
{
    json_put_number(writer, key, "%" PRIu64, value);
}
