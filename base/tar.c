#include "base/tar.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#define LONG_PATH_TYPE 'L'
#define LONG_LINK_TYPE 'K'
#define COMMENT_KEY " comment="

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK_BYTES, "a header is one block");

/* A number that is too large for octal is binary, which the field's top bit says. */
static void put_number(char *field, size_t size, uint64_t number)
{
    bool octal = !(number >> 3 * (size - 1));
    for (size_t i = size - octal; i--; number >>= octal ? 3 : 8)
        field[i] = (char)(octal ? '0' + (number & 7) : number & UINT8_MAX);
    if (!octal)
        field[0] = (char)0x80;
}
#define PUT_NUMBER(field, number) put_number(field, sizeof(field), number)

static void append_block(struct buffer *out, const struct tar_entry *entry)
{
    struct tar_header header = {.type = entry->type};
    memcpy(header.path, entry->path, strnlen(entry->path, sizeof(header.path)));
    if (entry->link)
        memcpy(header.link, entry->link, strnlen(entry->link, sizeof(header.link)));
    memcpy(header.magic, entry->type == TAR_GLOBAL_TYPE ? TMAGIC "\0" TVERSION : TMAGIC "  ",
           sizeof(header.magic));
    PUT_NUMBER(header.mode, entry->mode & ALLPERMS);
    PUT_NUMBER(header.uid, entry->uid);
    PUT_NUMBER(header.gid, entry->gid);
    PUT_NUMBER(header.size, entry->size);
    PUT_NUMBER(header.modified, (uint64_t)MAX(entry->modified, 0));
    PUT_NUMBER(header.major, major(entry->device));
    PUT_NUMBER(header.minor, minor(entry->device));

    unsigned sum = 0;
    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum & 0777777);
    buffer_append(out, &header, sizeof(header));
}

static void append_record(struct buffer *out, char type, const char *path, const char *bytes, size_t size)
{
    append_block(out, &(struct tar_entry){type, path, .mode = 0644, .size = size});
    buffer_append(out, bytes, size);
    buffer_align(out, TAR_BLOCK_BYTES);
}

static void append_if_long(struct buffer *out, char type, const char *text)
{
    if (text && strlen(text) >= sizeof(((struct tar_header *)NULL)->path))
        append_record(out, type, "././@LongLink", text, strlen(text) + 1);
}

void tar_append_header(struct buffer *out, const struct tar_entry *entry)
{
    append_if_long(out, LONG_LINK_TYPE, entry->link);
    append_if_long(out, LONG_PATH_TYPE, entry->path);
    append_block(out, entry);
}

void tar_append_comment(struct buffer *out, const char *comment)
{
    /* A record starts with its length, those digits included. */
    size_t rest = strlen(COMMENT_KEY) + strlen(comment) + 1, length = rest;
    while (length != rest + (size_t)snprintf(NULL, 0, "%zu", length))
        length++;
    AUTO_BUFFER struct buffer record = BUFFER_INIT(length);
    buffer_printf(&record, "%zu" COMMENT_KEY "%s\n", length, comment);
    append_record(out, TAR_GLOBAL_TYPE, "pax_global_header", buffer_text(&record), record.size);
    out->failed |= record.failed;
}

struct reader tar_find_comment(struct reader blocks)
{
    struct tar_header header;
    reader_copy(&blocks, &header, sizeof(header));
    header.size[sizeof(header.size) - 1] = '\0';
    struct reader record = reader_split(&blocks, strtoul(header.size, NULL, 8));
    while (record.size && *record.data != ' ')
        reader_u8(&record);
    const char *key = reader_take(&record, strlen(COMMENT_KEY));
    if (header.type != TAR_GLOBAL_TYPE || !key || memcmp(key, COMMENT_KEY, strlen(COMMENT_KEY)) != 0 ||
        !record.size)
        return (struct reader){0};
    return reader_split(&record, record.size - 1);
}
