#include "snapshot/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/content_hash.h"

#define FORMAT "csbx snapshot"
#define VERSION "1"
#define CHECKSUM "checksum"

static struct changes_record find_from(const struct buffer *manifest, size_t offset, const char *key)
{
    struct reader records = READER_INIT(buffer_text(manifest) + offset, manifest->size - offset);
    struct changes_record record;
    while (changes_next_record(&records, &record))
        if (!strcmp(record.key, key))
            return record;
    return (struct changes_record){NULL, "", ""};
}

static size_t offset_after(const struct buffer *manifest, struct changes_record record)
{
    return (size_t)(record.path - manifest->data) + strlen(record.path) + 1;
}

struct changes_record manifest_find(const struct buffer *manifest, const char *key)
{
    return find_from(manifest, 0, key);
}

struct changes_record manifest_find_next(const struct buffer *manifest, struct changes_record record)
{
    return find_from(manifest, offset_after(manifest, record), record.key);
}

uint64_t manifest_number(const struct buffer *manifest, const char *key)
{
    return strtoull(manifest_find(manifest, key).value, NULL, 10);
}

bool manifest_root_is(const struct buffer *manifest, const char *kind)
{
    return !strcmp(manifest_find(manifest, MANIFEST_ROOT).value, kind);
}

void manifest_add(struct buffer *manifest, const char *key, const char *value, const char *path)
{
    changes_append_record(manifest, (struct changes_record){key, value, path});
}

void manifest_add_number(struct buffer *manifest, const char *key, uint64_t number, const char *path)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRIu64, number);
    manifest_add(manifest, key, text, path);
}

void manifest_begin(struct buffer *manifest)
{
    manifest_add(manifest, FORMAT, VERSION, "");
}

void manifest_copy(struct buffer *manifest, const struct buffer *from, const char *key)
{
    for (struct changes_record record = manifest_find(from, key); record.key;
         record = manifest_find_next(from, record))
        changes_append_record(manifest, record);
}

void manifest_copy_base(struct buffer *manifest, const struct buffer *from)
{
    static const char *const keys[] = {MANIFEST_ROOT,         MANIFEST_COW,  MANIFEST_TOOLS,
                                       MANIFEST_IMAGE_CONFIG, MANIFEST_USER, MANIFEST_WORKDIR};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        manifest_copy(manifest, from, keys[i]);
}

void manifest_end(struct buffer *manifest)
{
    manifest_add_number(manifest, CHECKSUM, content_hash_of_bytes(manifest->data, manifest->size), "");
}

static bool has_its_checksum(const struct buffer *manifest)
{
    struct changes_record last = manifest_find(manifest, CHECKSUM);
    return last.key && offset_after(manifest, last) == manifest->size &&
           strtoull(last.value, NULL, 10) ==
               content_hash_of_bytes(manifest->data, (size_t)(last.key - manifest->data));
}

int manifest_check(const struct buffer *manifest)
{
    struct changes_record format = manifest_find(manifest, FORMAT);
    bool is_number = *format.value && !format.value[strspn(format.value, "0123456789")];
    if (is_number && strcmp(format.value, VERSION) != 0)
        return -EPROTO;
    bool has_root = manifest_root_is(manifest, MANIFEST_ROOT_DEFAULT) ||
                    manifest_root_is(manifest, MANIFEST_ROOT_DIRECTORY) ||
                    manifest_root_is(manifest, MANIFEST_ROOT_IMAGE);
    if (!is_number || !has_its_checksum(manifest) || !has_root ||
        manifest_number(manifest, MANIFEST_CREATED) > INT64_MAX)
        return -EBADMSG;
    return 0;
}
