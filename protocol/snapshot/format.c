#include "protocol/snapshot/format.h"

#include <linux/limits.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"

struct snapshot_layout snapshot_layout_of(const struct snapshot_header *header)
{
    struct snapshot_layout layout = {.trees = sizeof(*header)};
    layout.nodes = layout.trees + header->tree_count * sizeof(struct snapshot_tree);
    layout.entries = layout.nodes + header->node_count * sizeof(struct snapshot_node);
    layout.origins = layout.entries + header->entry_count * sizeof(struct snapshot_entry);
    layout.heap = layout.origins + header->origin_count * sizeof(struct snapshot_origin);
    layout.checksums = ROUND_UP(layout.heap + header->heap_bytes, SNAPSHOT_PAGE_BYTES);
    layout.end = layout.checksums + layout.checksums / SNAPSHOT_PAGE_BYTES * sizeof(uint64_t);
    return layout;
}

uint64_t snapshot_page_checksum(const void *index, size_t page)
{
    return siphash((const uint64_t[2]){0}, page, (const char *)index + page * SNAPSHOT_PAGE_BYTES,
                   SNAPSHOT_PAGE_BYTES);
}

struct snapshot_object_name snapshot_object_name(uint32_t object)
{
    struct snapshot_object_name name;
    snprintf(name.text, sizeof(name.text), SNAPSHOT_OBJECT_NAME, object);
    return name;
}

bool snapshot_id_is_set(const struct snapshot_id *id)
{
    return memcmp(id, &(struct snapshot_id){0}, sizeof(*id)) != 0;
}

bool snapshot_name_is_valid(const char *name, size_t size)
{
    return size && size <= NAME_MAX && !memchr(name, '/', size) && !memchr(name, '\0', size) &&
           (size > 2 || memcmp(name, "..", size) != 0);
}

void snapshot_append_xattr(struct buffer *out, struct snapshot_xattr xattr)
{
    buffer_append(out, &(uint32_t){(uint32_t)xattr.size}, sizeof(uint32_t));
    buffer_append(out, xattr.name, strlen(xattr.name) + 1);
    if (xattr.size)
        buffer_append(out, xattr.value, xattr.size);
}

bool snapshot_next_xattr(struct reader *records, struct snapshot_xattr *out)
{
    uint32_t size;
    if (!records->size || !reader_copy(records, &size, sizeof(size)))
        return false;
    size_t length = strnlen((const char *)records->data, records->size);
    out->name = reader_take(records, length + 1);
    out->value = reader_take(records, size);
    out->size = size;
    records->failed |= !length || length > XATTR_NAME_MAX || size > XATTR_SIZE_MAX;
    return !records->failed;
}
