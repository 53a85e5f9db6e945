#include "base/tar.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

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
    memcpy(header.magic, TMAGIC "\0" TVERSION, sizeof(header.magic));
    PUT_NUMBER(header.mode, entry->mode & ALLPERMS);
    PUT_NUMBER(header.uid, entry->uid);
    PUT_NUMBER(header.gid, entry->gid);
    PUT_NUMBER(header.size, entry->size);
    PUT_NUMBER(header.modified, (uint64_t)MAX(entry->modified.tv_sec, 0));
    PUT_NUMBER(header.major, major(entry->device));
    PUT_NUMBER(header.minor, minor(entry->device));

    unsigned sum = 0;
    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum & 0777777);
    buffer_append(out, &header, sizeof(header));
}

void tar_pax_add(struct buffer *pax, const char *key, const void *value, size_t size)
{
    /* A record starts with its length, those digits included. */
    size_t rest = strlen(" =\n") + strlen(key) + size, length = rest;
    while (length != rest + (size_t)snprintf(NULL, 0, "%zu", length))
        length++;
    buffer_printf(pax, "%zu %s=", length, key);
    buffer_append(pax, value, size);
    buffer_append(pax, "\n", 1);
}

static void add_text(struct buffer *pax, const char *key, const char *text)
{
    tar_pax_add(pax, key, text, strlen(text));
}

static void append_base64(struct buffer *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t bit = 0; bit < 8 * size; bit += 6) {
        unsigned pair = (unsigned)bytes[bit / 8] << 8 | (bit / 8 + 1 < size ? bytes[bit / 8 + 1] : 0);
        buffer_append(out, &digits[pair >> (10 - bit % 8) & 63], 1);
    }
}

void tar_pax_add_xattr(struct buffer *pax, const char *name, const void *value, size_t size)
{
    AUTO_BUFFER struct buffer key = BUFFER_INIT(pax->limit);
    AUTO_BUFFER struct buffer encoded = BUFFER_INIT(pax->limit);
    bool plain = true;
    for (const char *at = name; *at; at++)
        plain &= *at >= ' ' && *at <= '~' && *at != '=' && *at != '%';
    /* Every reader knows the first form, but they agree on a name in it only if it is plain. */
    buffer_printf(&key, plain ? "SCHILY.xattr." : "LIBARCHIVE.xattr.");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        buffer_printf(&key, plain ? "%c" : "%%%02X", *at);
    if (!plain)
        append_base64(&encoded, value, size);
    tar_pax_add(pax, buffer_text(&key), plain ? value : buffer_text(&encoded), plain ? size : encoded.size);
    pax->failed |= key.failed || encoded.failed;
}

/* A pax time is a decimal number, so before 1970 its fraction counts backwards. */
static void add_time(struct buffer *pax, struct timespec time)
{
    char text[48];
    bool negative = time.tv_sec < 0, borrows = negative && time.tv_nsec;
    uint64_t seconds = negative ? -(uint64_t)time.tv_sec - borrows : (uint64_t)time.tv_sec;
    snprintf(text, sizeof(text), "%s%" PRIu64 ".%09ld", negative ? "-" : "", seconds,
             borrows ? 1000000000 - time.tv_nsec : time.tv_nsec);
    add_text(pax, "mtime", text);
}

static void append_pax(struct buffer *out, char type, const char *path, const struct buffer *pax)
{
    append_block(out, &(struct tar_entry){type, path, .mode = 0644, .size = pax->size});
    buffer_append(out, pax->data, pax->size);
    buffer_align(out, TAR_BLOCK_BYTES);
    out->failed |= pax->failed;
}

/* GNU's sparse format 1.0: the contents start with a list of the extents, whose last ends the file. */
static void describe_holes(struct tar_entry *entry, struct buffer *pax, struct buffer *map)
{
    char size[24];
    snprintf(size, sizeof(size), "%" PRIu64, entry->size);
    add_text(pax, "GNU.sparse.major", "1");
    add_text(pax, "GNU.sparse.minor", "0");
    add_text(pax, "GNU.sparse.name", entry->path);
    add_text(pax, "GNU.sparse.realsize", size);

    uint64_t stored = 0;
    buffer_printf(map, "%zu\n", entry->extent_count + 1);
    for (const struct tar_extent *extent = entry->extents; extent < entry->extents + entry->extent_count;
         extent++) {
        buffer_printf(map, "%" PRIu64 "\n%" PRIu64 "\n", extent->offset, extent->size);
        stored += extent->size;
    }
    buffer_printf(map, "%s\n0\n", size);
    buffer_align(map, TAR_BLOCK_BYTES);
    entry->path = "GNUSparseFile.0/file";
    entry->size = map->size + stored;
}

void tar_append_header(struct buffer *out, struct tar_entry entry, struct buffer *pax)
{
    AUTO_BUFFER struct buffer map = BUFFER_INIT(out->limit);
    if (entry.sparse)
        describe_holes(&entry, pax, &map);
    if (strlen(entry.path) > TAR_SHORT_NAME_BYTES)
        add_text(pax, "path", entry.path);
    if (entry.link && strlen(entry.link) > TAR_SHORT_NAME_BYTES)
        add_text(pax, "linkpath", entry.link);
    if (entry.modified.tv_nsec || entry.modified.tv_sec < 0)
        add_time(pax, entry.modified);
    if (pax->size || pax->failed)
        append_pax(out, TAR_EXTENDED_TYPE, "pax_header", pax);
    append_block(out, &entry);
    buffer_append(out, map.data, map.size);
    out->failed |= map.failed;
}

void tar_append_comment(struct buffer *out, const char *comment)
{
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(out->limit);
    add_text(&pax, "comment", comment);
    append_pax(out, TAR_GLOBAL_TYPE, "pax_global_header", &pax);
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
