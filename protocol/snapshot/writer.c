#include "protocol/snapshot/writer_internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

#define TABLE_OF(type, count) BUFFER_INIT((count) * sizeof(type))
#define COUNT_OF(table, type) ((uint32_t)((table).size / sizeof(type)))

struct snapshot_writer *snapshot_writer_create(int directory)
{
    struct snapshot_writer *writer = memory_alloc(sizeof(*writer));
    if (!writer)
        return NULL;
    writer->directory = directory;
    writer->trees = TABLE_OF(struct snapshot_tree, SNAPSHOT_MAX_TREES);
    writer->nodes = TABLE_OF(struct snapshot_node, SNAPSHOT_MAX_RECORDS);
    writer->entries = TABLE_OF(struct snapshot_entry, SNAPSHOT_MAX_RECORDS);
    writer->origins = TABLE_OF(struct snapshot_origin, SNAPSHOT_MAX_RECORDS);
    writer->heap = BUFFER_INIT(SNAPSHOT_MAX_HEAP_BYTES);
    writer->objects = writer->pack = BUFFER_INIT(GIB);
    writer->fd = -1;
    return writer;
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
    if (!writer)
        return;
    struct buffer *buffers[] = {&writer->trees, &writer->nodes,   &writer->entries, &writer->origins,
                                &writer->heap,  &writer->objects, &writer->pack};
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffer_free(buffers[i]);
    fd_close(&writer->fd);
    memory_free(writer);
}

static int append(struct buffer *table, const void *bytes, size_t size)
{
    if (size > table->limit - table->size)
        return -EFBIG;
    if (size)
        buffer_append(table, bytes, size);
    return table->failed ? -ENOMEM : 0;
}

static int add_span(struct snapshot_writer *writer, struct reader text, struct snapshot_span *out)
{
    *out = (struct snapshot_span){text.size ? (uint32_t)writer->heap.size : 0, (uint32_t)text.size};
    return append(&writer->heap, text.data, text.size);
}

int snapshot_writer_add_node(struct snapshot_writer *writer, const struct snapshot_node *node,
                             const struct snapshot_node_texts *texts)
{
    struct snapshot_node own = *node;
    own.number = COUNT_OF(writer->nodes, own) + 1;
    own.inode_number = node->inode_number ?: own.number;
    own.size = S_ISLNK(own.mode) ? texts->target.size : own.size;
    own.first_entry = S_ISDIR(own.mode);
    own.entry_count = own.named_by = 0;
    int err = add_span(writer, texts->target, &own.target)   ?: add_span(writer, texts->lower, &own.lower)
              ?: add_span(writer, texts->xattrs, &own.xattrs) ?: append(&writer->nodes, &own, sizeof(own));
    return err ? err : (int)own.number;
}

int snapshot_writer_add_entry(struct snapshot_writer *writer, uint32_t directory, const char *name,
                              uint32_t child, uint16_t flags)
{
    size_t size = strlen(name);
    if (!snapshot_name_is_valid(name, size))
        return -EINVAL;
    const struct snapshot_entry entry = {directory, child, (uint32_t)writer->heap.size, (uint16_t)size,
                                         flags};
    return append(&writer->heap, name, size) ?: append(&writer->entries, &entry, sizeof(entry));
}

int snapshot_writer_add_origin(struct snapshot_writer *writer, const struct snapshot_origin *origin)
{
    return append(&writer->origins, origin, sizeof(*origin));
}

static int compare_origins(const void *one, const void *other)
{
    uint64_t a = ((const struct snapshot_origin *)one)->key, b = ((const struct snapshot_origin *)other)->key;
    return (a > b) - (a < b);
}

int snapshot_writer_add_tree(struct snapshot_writer *writer, const char *place, uint32_t root,
                             uint32_t linked)
{
    struct snapshot_tree tree = {.root = root, .linked = linked, .first_origin = writer->origins_taken};
    writer->origins_taken = COUNT_OF(writer->origins, struct snapshot_origin);
    tree.origin_count = writer->origins_taken - tree.first_origin;
    if (tree.origin_count)
        qsort(writer->origins.data + tree.first_origin * sizeof(struct snapshot_origin), tree.origin_count,
              sizeof(struct snapshot_origin), compare_origins);
    return add_span(writer, READER_INIT(place, strlen(place)), &tree.place)
               ?: append(&writer->trees, &tree, sizeof(tree));
}

static int compare_entries(const void *one, const void *other, void *heap)
{
    const struct snapshot_entry *a = one, *b = other;
    if (a->directory != b->directory)
        return a->directory < b->directory ? -1 : 1;
    return memcmp((char *)heap + a->name_offset, (char *)heap + b->name_offset,
                  MIN(a->name_size, b->name_size))
               ?: a->name_size - b->name_size;
}

/* NULL unless the node exists and is a directory. */
static struct snapshot_node *directory_at(const struct snapshot_writer *writer, uint32_t number)
{
    struct snapshot_node *nodes = (void *)writer->nodes.data;
    bool exists = number && number <= COUNT_OF(writer->nodes, *nodes);
    return exists && S_ISDIR(nodes[number - 1].mode) ? &nodes[number - 1] : NULL;
}

static void name_directory(const struct snapshot_writer *writer, uint32_t number, uint32_t named_by)
{
    struct snapshot_node *directory = directory_at(writer, number);
    if (directory)
        directory->named_by = named_by;
}

/* Sorts the entries and points the directories at them. The reader finds what else may be wrong. */
static int arrange_entries(struct snapshot_writer *writer)
{
    if (writer->entries.size)
        qsort_r(writer->entries.data, COUNT_OF(writer->entries, struct snapshot_entry),
                sizeof(struct snapshot_entry), compare_entries, writer->heap.data);
    uint32_t number = 0, tree_index = 0;
    buffer_for_each (entry, &writer->entries, struct snapshot_entry) {
        struct snapshot_node *directory = directory_at(writer, entry->directory);
        if (!directory)
            return -EINVAL;
        name_directory(writer, entry->child, ++number);
        if (!directory->entry_count++)
            directory->first_entry = number;
    }
    buffer_for_each (tree, &writer->trees, struct snapshot_tree) {
        name_directory(writer, tree->root, SNAPSHOT_NAMED_ROOT(tree_index));
        name_directory(writer, tree->linked, SNAPSHOT_NAMED_LINKED(tree_index));
        tree_index++;
    }
    return 0;
}

static void survey_nodes(struct snapshot_writer *writer, struct snapshot_header *header)
{
    struct snapshot_object_state *objects = (void *)writer->objects.data;
    buffer_for_each (node, &writer->nodes, struct snapshot_node) {
        uint32_t object = node->contents.object;
        if (!(node->flags & SNAPSHOT_DERIVED_NUMBER))
            header->highest_inode_number = MAX(header->highest_inode_number, node->inode_number);
        if (!object || object > header->object_count)
            continue;
        objects[object - 1].used = true;
        header->data_bytes +=
            node->contents.storage == SNAPSHOT_PACKED ? node->contents.stored : node->blocks * 512;
    }
}

static int write_index(struct snapshot_writer *writer, const struct snapshot_header *header)
{
    struct snapshot_layout layout = snapshot_layout_of(header);
    AUTO_FREE char *index = memory_alloc(layout.end);
    if (!index)
        return -ENOMEM;
    struct buffer *parts[] = {&writer->trees, &writer->nodes, &writer->entries, &writer->origins,
                              &writer->heap};
    char *at = mempcpy(index, header, sizeof(*header));
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        at = mempcpy(at, buffer_text(parts[i]), parts[i]->size);
        buffer_free(parts[i]);
    }
    uint64_t *checksums = (void *)(index + layout.checksums);
    for (size_t page = 0; page < layout.checksums / SNAPSHOT_PAGE_BYTES; page++)
        checksums[page] = snapshot_page_checksum(index, page);
    /* It stays writable for its owner, who needs that to test the readers' locks by taking one. */
    AUTO_CLOSE int fd =
        openat(writer->directory, SNAPSHOT_INDEX_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd_write_all(fd, index, layout.end) ?: (int)errno_result(fsync(fd));
}

static int check_index(int directory)
{
    AUTO_SNAPSHOT_READER struct snapshot_reader *reader = NULL;
    int err = snapshot_reader_open(directory, &reader) ?: snapshot_check_index(reader);
    return err == -EBADMSG ? -EINVAL : err;
}

int snapshot_writer_finish(struct snapshot_writer *writer, const struct snapshot_lineage *lineage,
                           struct snapshot_header *out)
{
    *out = (struct snapshot_header){
        .magic = SNAPSHOT_MAGIC,
        .version = SNAPSHOT_VERSION,
        .tree_count = COUNT_OF(writer->trees, struct snapshot_tree),
        .node_count = COUNT_OF(writer->nodes, struct snapshot_node),
        .entry_count = COUNT_OF(writer->entries, struct snapshot_entry),
        .origin_count = COUNT_OF(writer->origins, struct snapshot_origin),
        .object_count = COUNT_OF(writer->objects, struct snapshot_object_state),
        .heap_bytes = writer->heap.size,

    };
    if (lineage)
        out->lineage = *lineage;
    if (getrandom(&out->id, sizeof(out->id), 0) != sizeof(out->id))
        return -errno;
    survey_nodes(writer, out);
    int err = arrange_entries(writer) ?: snapshot_objects_finish(writer);
    if (!err)
        err = write_index(writer, out) ?: check_index(writer->directory);
    return err ? err : (int)errno_result(fsync(writer->directory));
}
