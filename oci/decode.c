#include "oci/decode.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

struct oci_block {
    struct oci_block *next;
    max_align_t data[];
};

void *oci_config_allocate(struct oci_config *config, size_t count, size_t size)
{
    bool fits = !size || count <= GIB / size;
    struct oci_block *block = fits ? memory_alloc(sizeof(*block) + count * size) : NULL;
    if (!block)
        return NULL;
    block->next = config->blocks;
    config->blocks = block;
    return block->data;
}

void *oci_allocate(struct oci_decoder *decoder, size_t count, size_t size)
{
    void *data = oci_config_allocate(decoder->config, count, size);
    if (!data)
        json_fail_memory(&decoder->document);
    return data;
}

void oci_config_free(struct oci_config *config)
{
    if (!config)
        return;
    oci_resources_free(&config->resources);
    while (config->blocks) {
        struct oci_block *block = config->blocks;
        config->blocks = block->next;
        memory_free(block);
    }
    memory_free(config);
}

char *oci_copy_text(struct oci_decoder *decoder, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = decoder->document.failed ? NULL : oci_allocate(decoder, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *oci_copy(struct oci_decoder *decoder, struct json string)
{
    return oci_copy_text(decoder, json_string(json_require(string)));
}

char *oci_copy_path(struct oci_decoder *decoder, struct json path, const char *base)
{
    const char *text = json_string(json_require(path));
    if (!text[0])
        json_fail(path, "the path is empty");
    if (text[0] == '/')
        base = "";
    const char *separator = base[0] && strcmp(base, "/") != 0 ? "/" : "";

    char joined[PATH_MAX];
    if (snprintf(joined, sizeof(joined), "%s%s%s", base, separator, text) >= PATH_MAX)
        json_fail(path, "the path is longer than %d bytes", PATH_MAX - 1);
    return oci_copy_text(decoder, joined);
}

char *oci_copy_absolute_path(struct oci_decoder *decoder, struct json path)
{
    const char *text = json_string(json_require(path));
    if (text[0] != '/')
        json_fail(path, "expected an absolute path, found \"%.80s\"", text);
    return oci_copy_path(decoder, path, "/");
}

struct oci_strings oci_copy_each(struct oci_decoder *decoder, struct json array,
                                 char *(*copy)(struct oci_decoder *, struct json))
{
    struct oci_strings strings = {.items = oci_allocate(decoder, json_count(array) + 1, sizeof(char *))};
    if (strings.items)
        json_for_each (item, array, JSON_ARRAY)
            strings.items[strings.count++] = copy(decoder, item);
    return strings;
}

struct oci_pairs oci_copy_pairs(struct oci_decoder *decoder, struct json object)
{
    size_t count = 0;
    json_for_each (member, object, JSON_OBJECT)
        count++;
    struct oci_pairs pairs = {.items = oci_allocate(decoder, count, sizeof(*pairs.items))};
    if (pairs.items)
        json_for_each (member, object, JSON_OBJECT)
            pairs.items[pairs.count++] = (struct oci_pair){oci_copy_text(decoder, json_key(member)),
                                                           oci_copy_text(decoder, json_string(member))};
    return pairs;
}

void oci_note_undecoded(struct oci_decoder *decoder, const char *prefix, const char *name)
{
    char whole[128];
    snprintf(whole, sizeof(whole), "%s%s", prefix, name);
    struct oci_strings *names = &decoder->config->undecoded;
    for (size_t i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], whole))
            return;

    char **items = oci_allocate(decoder, names->count + 2, sizeof(*items));
    char *copy = oci_copy_text(decoder, whole);
    if (!items || !copy)
        return;
    memcpy(items, names->items, names->count * sizeof(*items));
    items[names->count++] = copy;
    names->items = items;
}

void oci_check_undecoded(struct oci_decoder *decoder, struct json object, const char *prefix,
                         const struct oci_undecoded *members)
{
    for (const struct oci_undecoded *member = members; member->key; member++) {
        struct json value = json_member(object, member->key);
        if (json_expect(value, member->kind) && !json_is_blank(value))
            oci_note_undecoded(decoder, prefix, member->key);
    }
}
