#include "runtime/sandbox/copy/tar_writer.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"

#define FLUSH_BYTES (64 * KIB)

/* Writes whole blocks only, so that the pending bytes can be padded by their own count. */
static int flush(struct tar_writer *writer, size_t at_least, struct error *error)
{
    struct buffer *pending = &writer->pending;
    size_t size = ROUND_DOWN(pending->size, TAR_BLOCK_BYTES);
    if (!pending->failed && pending->size < at_least)
        return 0;
    int err = pending->failed ? -ENOMEM : fd_write_all(writer->fd, pending->data, size);
    if (err)
        return error_system(error, -err, "cannot write the archive");
    memmove(pending->data, pending->data + size, pending->size - size);
    buffer_truncate(pending, pending->size - size);
    return 0;
}

/* Copies the extents, with their ends on tar's blocks, as GNU tar needs. False if they are not in order. */
static bool take_extents(struct tar_writer *writer, const struct files_message *entry)
{
    struct reader list = READER_INIT(entry->data, entry->size);
    uint64_t size = entry->status.size, reached = 0;
    for (struct tar_extent given; reader_copy(&list, &given, sizeof(given));) {
        if (given.offset > size || given.size > size - given.offset)
            return false;
        uint64_t start = MAX(ROUND_DOWN(given.offset, TAR_BLOCK_BYTES), reached);
        uint64_t end = MIN(ROUND_UP(given.offset + given.size, TAR_BLOCK_BYTES), size);
        if (end > start)
            buffer_append(&writer->extents, &(struct tar_extent){start, end - start}, sizeof(given));
        reached = MAX(reached, end);
    }
    return !writer->extents.failed;
}

static void append_path(const struct tar_writer *writer, const char *path, struct buffer *out)
{
    buffer_printf(out, "%s%s%s", writer->top, *path ? "/" : "", path);
}

static int write_header(struct tar_writer *writer, const struct files_message *record, const char *path,
                        struct error *error)
{
    const struct files_status *status = &record->status;
    AUTO_BUFFER struct buffer name = BUFFER_INIT(MIB), link = BUFFER_INIT(MIB), pax = BUFFER_INIT(MIB);
    struct tar_entry entry = {FIFOTYPE, .mode = status->mode, .uid = status->uid, .gid = status->gid,
                              .modified = status->modified};
    append_path(writer, path, &name);
    buffer_truncate(&writer->extents, 0);
    writer->extent = writer->at = 0;
    if (record->flags & FILES_HARD_LINK) {
        append_path(writer, record->text, &link);
        entry.type = LNKTYPE;
        entry.link = buffer_text(&link);
    } else if (S_ISLNK(status->mode)) {
        entry.type = SYMTYPE;
        entry.link = record->text;
    } else if (S_ISDIR(status->mode)) {
        entry.type = DIRTYPE;
        buffer_append(&name, "/", 1);
    } else if (S_ISREG(status->mode)) {
        if (!take_extents(writer, record))
            return error_set(error, EPROTO, "the sandbox's sentry has sent something malformed");
        entry.type = REGTYPE;
        entry.size = status->size;
        entry.extents = (const void *)buffer_text(&writer->extents);
        entry.extent_count = writer->extents.size / sizeof(*entry.extents);
        entry.sparse = entry.size && (entry.extent_count != 1 || entry.extents[0].size != entry.size);
    }
    entry.path = buffer_text(&name);
    tar_append_header(&writer->pending, entry, &pax);
    writer->pending.failed |= name.failed || link.failed;
    return flush(writer, FLUSH_BYTES, error);
}

/*
 * Writes what the header has promised up to the offset `end`: from `data`, which starts at the offset
 * `writer->at`, or with NULL as zeroes.
 */
static int write_up_to(struct tar_writer *writer, uint64_t end, const char *data, struct error *error)
{
    const struct tar_extent *extents = (const void *)writer->extents.data;
    uint64_t start = writer->at;
    int err = 0;
    while (!err && writer->extent < writer->extents.size / sizeof(*extents)) {
        const struct tar_extent *extent = &extents[writer->extent];
        uint64_t from = MAX(writer->at, extent->offset), to = MIN(end, extent->offset + extent->size);
        if (from >= end)
            break;
        size_t size = MIN(to - from, FLUSH_BYTES);
        if (data)
            buffer_append(&writer->pending, data + (from - start), size);
        else
            buffer_extend(&writer->pending, size);
        writer->at = from + size;
        writer->extent += writer->at == extent->offset + extent->size;
        err = flush(writer, FLUSH_BYTES, error);
    }
    writer->at = end;
    return err;
}

/* A file that is cut short cannot be taken back, and zeroes in place of its rest would pass for contents. */
static int end_file(struct tar_writer *writer, const struct files_message *record, const char *path,
                    struct error *error)
{
    const struct tar_extent *end = (const void *)(buffer_text(&writer->extents) + writer->extents.size);
    if (writer->extents.size && (record->error || record->status.size < end[-1].offset + end[-1].size))
        return error_set(error, EIO, "%s/%s was cut short while it was read, so the archive is not whole",
                         TEXT_SHOW(writer->top), TEXT_SHOW(path));
    int err = write_up_to(writer, UINT64_MAX, NULL, error);
    buffer_align(&writer->pending, TAR_BLOCK_BYTES);
    return err;
}

static int take(struct tree_sink *sink, const struct files_message *record, const char *path,
                struct error *error)
{
    struct tar_writer *writer = container_of(sink, struct tar_writer, sink);
    if (record->type == FILES_ENTRY)
        return write_header(writer, record, path, error);
    if (record->type == FILES_DATA)
        return write_up_to(writer, record->number, NULL, error)
                   ?: write_up_to(writer, record->number + record->size, record->data, error);
    return record->type == FILES_END_FILE ? end_file(writer, record, path, error) : 0;
}

void tar_writer_init(struct tar_writer *writer, int fd, const char *top)
{
    *writer = (struct tar_writer){{take}, fd, top, BUFFER_INIT(4 * MIB), .extents = BUFFER_INIT(MIB)};
}

int tar_writer_end(struct tar_writer *writer, int err, struct error *error)
{
    if (!err) {
        buffer_extend(&writer->pending, 2 * TAR_BLOCK_BYTES);
        err = flush(writer, 0, error);
    }
    buffer_free(&writer->pending);
    buffer_free(&writer->extents);
    return err;
}
