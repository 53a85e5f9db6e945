#include "protocol/snapshot/reader_internal.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"

/* Leaves room above for the numbers of new files. */
#define MAX_INODE_NUMBER (UINT64_C(1) << 62)

int snapshot_open_file(int directory, const char *name, struct statx *status)
{
    AUTO_CLOSE int fd =
        fd_result(openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (fd < 0)
        return fd == -ENOENT || fd == -ELOOP || fd == -ENXIO ? -EBADMSG : fd;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_SIZE | STATX_MTIME, status))
        return -errno;
    return S_ISREG(status->stx_mode) ? fd_take(&fd) : -EBADMSG;
}

/* Returns these bytes of the index, which the caller has kept within the layout, or NULL for damage. */
static const void *checked(struct snapshot_reader *reader, size_t offset, size_t size)
{
    const uint64_t *checksums = (const void *)(reader->index + reader->layout.checksums);
    for (size_t page = offset / SNAPSHOT_PAGE_BYTES; page * SNAPSHOT_PAGE_BYTES < offset + size; page++) {
        if (bitmap_has(reader->checked_pages, page))
            continue;
        if (checksums[page] != snapshot_page_checksum(reader->index, page))
            return NULL;
        bitmap_add(reader->checked_pages, page);
    }
    return reader->index + offset;
}

/* Copies one of the `count` records that start at `table`. */
static bool read_record(struct snapshot_reader *reader, size_t table, uint32_t count, uint64_t index,
                        void *out, size_t size)
{
    const void *record = index < count ? checked(reader, table + index * size, size) : NULL;
    if (record)
        memcpy(out, record, size);
    return record;
}

static bool span_is_valid(const struct snapshot_reader *reader, struct snapshot_span span)
{
    return (uint64_t)span.offset + span.size <= reader->header.heap_bytes;
}

static const char *span_bytes(struct snapshot_reader *reader, struct snapshot_span span)
{
    return span_is_valid(reader, span) ? checked(reader, reader->layout.heap + span.offset, span.size) : NULL;
}

static bool time_is_valid(struct timespec time)
{
    return time.tv_nsec >= 0 && time.tv_nsec < SECOND;
}

static bool header_is_valid(const struct snapshot_header *header)
{
    return header->tree_count <= SNAPSHOT_MAX_TREES && header->node_count <= SNAPSHOT_MAX_RECORDS &&
           header->entry_count <= SNAPSHOT_MAX_RECORDS && header->origin_count <= SNAPSHOT_MAX_RECORDS &&
           header->object_count <= SNAPSHOT_MAX_RECORDS && header->heap_bytes <= SNAPSHOT_MAX_HEAP_BYTES &&
           header->highest_inode_number <= MAX_INODE_NUMBER && time_is_valid(header->lineage.booted);
}

/* The mapping keeps the open file, and with it the lock. */
static int map_index(struct snapshot_reader *reader)
{
    struct snapshot_header *header = &reader->header;
    struct statx status;
    AUTO_CLOSE int fd = snapshot_open_file(reader->directory, SNAPSHOT_INDEX_NAME, &status);
    if (fd < 0)
        return fd;
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}))
        return -errno;
    if (pread(fd, header, sizeof(*header), 0) != sizeof(*header) ||
        memcmp(header->magic, SNAPSHOT_MAGIC, sizeof(header->magic)) != 0)
        return -EBADMSG;
    if (header->version != SNAPSHOT_VERSION)
        return -EPROTO;
    if (!header_is_valid(header))
        return -EBADMSG;
    reader->layout = snapshot_layout_of(header);
    if (status.stx_size != reader->layout.end)
        return -EBADMSG;
    const char *index = mmap(NULL, reader->layout.end, PROT_READ, MAP_SHARED, fd, 0);
    if (index == MAP_FAILED)
        return -errno;
    reader->index = index;
    return 0;
}

int snapshot_reader_open(int directory, struct snapshot_reader **out)
{
    AUTO_SNAPSHOT_READER struct snapshot_reader *reader = memory_alloc(sizeof(*reader));
    if (!reader)
        return -ENOMEM;
    reader->directory = fd_result(fcntl(directory, F_DUPFD_CLOEXEC, 0));
    int err = reader->directory < 0 ? reader->directory : map_index(reader);
    if (err)
        return err;
    reader->checked_pages = memory_alloc(reader->layout.checksums / SNAPSHOT_PAGE_BYTES / CHAR_BIT + 1);
    reader->checked_contents = memory_alloc(reader->header.node_count / CHAR_BIT + 1);
    if (!reader->checked_pages || !reader->checked_contents)
        return -ENOMEM;
    if (!checked(reader, 0, sizeof(reader->header)))
        return -EBADMSG;
    *out = reader;
    reader = NULL;
    return 0;
}

void snapshot_reader_close(struct snapshot_reader *reader)
{
    if (!reader)
        return;
    if (reader->index)
        munmap((void *)reader->index, reader->layout.end);
    fd_close(&reader->directory);
    memory_free(reader->checked_pages);
    memory_free(reader->checked_contents);
    memory_free(reader);
}

const struct snapshot_header *snapshot_reader_header(const struct snapshot_reader *reader)
{
    return &reader->header;
}

int snapshot_reader_directory(const struct snapshot_reader *reader)
{
    return reader->directory;
}

static bool contents_are_valid(const struct snapshot_reader *reader, const struct snapshot_node *node)
{
    const struct snapshot_contents *contents = &node->contents;
    bool has_object = contents->object && contents->object <= reader->header.object_count;
    switch (contents->storage) {
    case SNAPSHOT_EMPTY:
        return true;
    case SNAPSHOT_PACKED:
        return S_ISREG(node->mode) && has_object &&
               contents->stored <= MIN(node->size, SNAPSHOT_MAX_PACKED_BYTES);
    case SNAPSHOT_WHOLE:
        return S_ISREG(node->mode) && has_object;
    default:
        return S_ISREG(node->mode) && contents->storage == SNAPSHOT_BELOW;
    }
}

static bool type_is_valid(const struct snapshot_reader *reader, const struct snapshot_node *node)
{
    mode_t type = node->mode & ~ALLPERMS;
    if (type == S_IFDIR)
        return node->first_entry &&
               (uint64_t)node->first_entry - 1 + node->entry_count <= reader->header.entry_count;
    if (node->entry_count)
        return false;
    if (type == S_IFLNK)
        return node->size && node->size < PATH_MAX && node->size == node->target.size;
    return type == S_IFREG || type == S_IFIFO || type == S_IFSOCK || type == S_IFCHR || type == S_IFBLK;
}

int snapshot_read_node(struct snapshot_reader *reader, uint32_t number, struct snapshot_node *out)
{
    bool valid =
        read_record(reader, reader->layout.nodes, reader->header.node_count, (uint64_t)number - 1, out,
                    sizeof(*out)) &&
        out->number == number && out->links && out->size <= INT64_MAX && out->blocks <= INT64_MAX / 512 &&
        time_is_valid(out->accessed) && time_is_valid(out->modified) && time_is_valid(out->changed) &&
        time_is_valid(out->born) && span_is_valid(reader, out->target) && span_is_valid(reader, out->lower) &&
        span_is_valid(reader, out->xattrs) && type_is_valid(reader, out) && contents_are_valid(reader, out);
    return valid ? 0 : -EBADMSG;
}

int snapshot_read_span(struct snapshot_reader *reader, struct snapshot_span span, struct buffer *out)
{
    const char *bytes = span.size <= out->limit ? span_bytes(reader, span) : NULL;
    buffer_truncate(out, 0);
    if (bytes && span.size)
        buffer_append(out, bytes, span.size);
    return !bytes ? -EBADMSG : out->failed ? -ENOMEM : 0;
}

static bool is_top(struct snapshot_reader *reader, uint32_t number, uint32_t named_by, bool may_be_file)
{
    struct snapshot_node node;
    return !snapshot_read_node(reader, number, &node) &&
           (S_ISDIR(node.mode) ? node.named_by == named_by : may_be_file && S_ISREG(node.mode));
}

int snapshot_read_tree(struct snapshot_reader *reader, uint32_t index, struct snapshot_tree *out)
{
    bool valid =
        read_record(reader, reader->layout.trees, reader->header.tree_count, index, out, sizeof(*out)) &&
        span_is_valid(reader, out->place) && out->place.size && out->place.size < PATH_MAX &&
        (uint64_t)out->first_origin + out->origin_count <= reader->header.origin_count &&
        is_top(reader, out->root, SNAPSHOT_NAMED_ROOT(index), true) &&
        (!out->linked || is_top(reader, out->linked, SNAPSHOT_NAMED_LINKED(index), false));
    return valid ? 0 : -EBADMSG;
}

/* Returns the entry's name, which has no NUL, or NULL for damage. */
static const char *read_entry(struct snapshot_reader *reader, struct snapshot_directory directory,
                              uint32_t index, struct snapshot_entry *out)
{
    bool valid = index < directory.entry_count &&
                 read_record(reader, reader->layout.entries, reader->header.entry_count,
                             (uint64_t)directory.first_entry - 1 + index, out, sizeof(*out)) &&
                 out->directory == directory.number && out->name_size <= NAME_MAX;
    return valid ? span_bytes(reader, (struct snapshot_span){out->name_offset, out->name_size}) : NULL;
}

static int compare_names(const char *name, size_t size, const char *other, size_t other_size)
{
    return memcmp(name, other, MIN(size, other_size)) ?: (size > other_size) - (size < other_size);
}

static int copy_name(const struct snapshot_entry *entry, uint32_t number, const char *text,
                     struct snapshot_name *out)
{
    out->entry = number;
    out->child = entry->child;
    out->flags = entry->flags;
    *(char *)mempcpy(out->text, text, entry->name_size) = '\0';
    return snapshot_name_is_valid(out->text, entry->name_size) ? 0 : -EBADMSG;
}

int snapshot_read_name(struct snapshot_reader *reader, struct snapshot_directory directory, uint32_t index,
                       struct snapshot_name *out)
{
    struct snapshot_entry entry, before;
    const char *text = read_entry(reader, directory, index, &entry);
    const char *previous = text && index ? read_entry(reader, directory, index - 1, &before) : NULL;
    if (!text ||
        (index && (!previous || compare_names(previous, before.name_size, text, entry.name_size) >= 0)))
        return -EBADMSG;
    return copy_name(&entry, directory.first_entry + index, text, out);
}

int snapshot_find_name(struct snapshot_reader *reader, struct snapshot_directory directory, const char *text,
                       struct snapshot_name *out)
{
    size_t size = strlen(text);
    for (uint32_t low = 0, high = directory.entry_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        struct snapshot_entry entry;
        const char *name = read_entry(reader, directory, middle, &entry);
        if (!name)
            return -EBADMSG;
        int order = compare_names(name, entry.name_size, text, size);
        if (!order)
            return copy_name(&entry, directory.first_entry + middle, name, out);
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return -ENOENT;
}

int snapshot_read_child(struct snapshot_reader *reader, const struct snapshot_name *name,
                        struct snapshot_node *out)
{
    int err = snapshot_read_node(reader, name->child, out);
    return !err && S_ISDIR(out->mode) && out->named_by != name->entry ? -EBADMSG : err;
}

int snapshot_read_origin(struct snapshot_reader *reader, const struct snapshot_tree *tree, uint32_t index,
                         struct snapshot_origin *out)
{
    return read_record(reader, reader->layout.origins, reader->header.origin_count,
                       (uint64_t)tree->first_origin + index, out, sizeof(*out))
               ? 0
               : -EBADMSG;
}

int snapshot_find_origin(struct snapshot_reader *reader, const struct snapshot_tree *tree, uint64_t key,
                         struct snapshot_origin *out)
{
    for (uint32_t low = 0, high = tree->origin_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int err = snapshot_read_origin(reader, tree, middle, out);
        if (err || out->key == key)
            return err;
        if (out->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return -ENOENT;
}

/* An entry belongs to one directory, and a mismatch ends the check, so no entry is read more than twice. */
static int check_node(struct snapshot_reader *reader, uint32_t number)
{
    struct snapshot_node node, child;
    struct snapshot_name name;
    int err = snapshot_read_node(reader, number, &node);
    for (uint32_t i = 0; !err && i < node.entry_count; i++) {
        err = snapshot_read_name(reader, snapshot_directory_of(&node), i, &name);
        if (!err && name.child)
            err = snapshot_read_child(reader, &name, &child);
    }
    return err;
}

int snapshot_check_index(struct snapshot_reader *reader)
{
    struct snapshot_tree tree;
    int err = checked(reader, 0, reader->layout.checksums) ? 0 : -EBADMSG;
    for (uint32_t i = 0; !err && i < reader->header.tree_count; i++)
        err = snapshot_read_tree(reader, i, &tree);
    for (uint32_t number = 1; !err && number <= reader->header.node_count; number++)
        err = check_node(reader, number);
    return err;
}
