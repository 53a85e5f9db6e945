#include "protocol/changes_layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/tar.h"

#define ESCAPE_STEM ".wh"
#define FOOTER_START CHANGES_VERSION " end"

/* How many "%" the name has between ".wh" and a dot, or -1 if it has another form. */
static int escape_depth(const char *name)
{
    if (strncmp(name, ESCAPE_STEM, strlen(ESCAPE_STEM)) != 0)
        return -1;
    size_t depth = strspn(name + strlen(ESCAPE_STEM), "%");
    return name[strlen(ESCAPE_STEM) + depth] == '.' ? (int)depth : -1;
}

/* With the slash after it, if there is one. */
static size_t component_length(const char *path)
{
    size_t length = strcspn(path, "/");
    return length + (path[length] == '/');
}

void changes_escape_path(struct buffer *out, const char *path)
{
    for (size_t length; *path; path += length) {
        length = component_length(path);
        size_t stem = escape_depth(path) < 0 ? 0 : strlen(ESCAPE_STEM);
        buffer_append(out, ESCAPE_STEM "%", stem ? stem + 1 : 0);
        buffer_append(out, path + stem, length - stem);
    }
}

void changes_unescape_path(char *path)
{
    char *to = path;
    for (size_t length; *path; path += length) {
        length = component_length(path);
        size_t stem = escape_depth(path) > 0 ? strlen(ESCAPE_STEM) : 0, dropped = stem ? stem + 1 : 0;
        memmove(to, path, stem);
        memmove(to + stem, path + dropped, length - dropped);
        to += stem + length - dropped;
    }
    *to = '\0';
}

void changes_append_record(struct buffer *out, struct changes_record record)
{
    buffer_append(out, record.key, strlen(record.key) + 1);
    buffer_append(out, record.value, strlen(record.value) + 1);
    buffer_append(out, record.path, strlen(record.path) + 1);
}

static const char *take_string(struct reader *reader)
{
    return reader_take(reader, strnlen((const char *)reader->data, reader->size) + 1);
}

bool changes_next_record(struct reader *records, struct changes_record *out)
{
    if (!records->size)
        return false;
    out->key = take_string(records);
    out->value = take_string(records);
    out->path = take_string(records);
    return !records->failed;
}

struct changes_origin_text changes_format_origin(const struct changes_origin *origin)
{
    struct changes_origin_text out;
    snprintf(out.text, sizeof(out.text), "%o %u %u %" PRIu64 " %016" PRIx64 " %016" PRIx64, origin->mode,
             origin->uid, origin->gid, origin->size, origin->contents, origin->xattrs);
    return out;
}

/* Both parsers accept whatever strtoull() does, and then refuse any text that is not in canonical form. */
static uint64_t take_number(const char **text, int base)
{
    char *end;
    uint64_t number = strtoull(*text, &end, base);
    *text = end;
    return number;
}

bool changes_parse_origin(const char *text, struct changes_origin *out)
{
    const char *rest = text;
    out->mode = (mode_t)take_number(&rest, 8);
    out->uid = (uid_t)take_number(&rest, 10);
    out->gid = (gid_t)take_number(&rest, 10);
    out->size = take_number(&rest, 10);
    out->contents = take_number(&rest, 16);
    out->xattrs = take_number(&rest, 16);
    return !strcmp(text, changes_format_origin(out).text);
}

uint64_t changes_xattr_term(const char *name, const void *value, size_t size)
{
    static const uint64_t key[2];
    if (strncmp(name, "user.", strlen("user.")) != 0)
        return 0;
    return siphash(key, siphash(key, 0, name, strlen(name)), value, size);
}

static void format_footer(char block[TAR_BLOCK_BYTES], const struct changes_footer *footer)
{
    memset(block, 0, TAR_BLOCK_BYTES);
    snprintf(block, TAR_BLOCK_BYTES, FOOTER_START " %" PRIu64 " %" PRIu64 " %016" PRIx64 "\n",
             footer->manifest_bytes, footer->context_bytes, footer->checksum);
}

void changes_append_footer(struct buffer *out, const struct changes_footer *footer)
{
    char *block = buffer_extend(out, TAR_BLOCK_BYTES);
    if (block)
        format_footer(block, footer);
}

bool changes_parse_footer(const char *block, struct changes_footer *out)
{
    if (block[TAR_BLOCK_BYTES - 1])
        return false;
    const char *rest = block + strlen(FOOTER_START);
    out->manifest_bytes = take_number(&rest, 10);
    out->context_bytes = take_number(&rest, 10);
    out->checksum = take_number(&rest, 16);
    char expected[TAR_BLOCK_BYTES];
    format_footer(expected, out);
    return !memcmp(block, expected, sizeof(expected));
}
