/* The reader's access to the bytes of regular files. */
#include <errno.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/fd.h"
#include "base/memory.h"
#include "protocol/snapshot/reader_internal.h"

/* Hashing a larger file would hold up each sandbox that opens it, for bytes that it may never read. */
#define MAX_BYTES_ALWAYS_HASHED MIB
#define CHUNK_BYTES (256 * KIB)

/* Reads `size` bytes at `from` in the host file, which are those at `to` in the snapshot's. */
struct extent {
    uint64_t from, to, size;
};

static int read_extent(int fd, struct extent extent, snapshot_sink *sink, void *context)
{
    AUTO_FREE char *chunk = memory_alloc_raw(MIN(extent.size, CHUNK_BYTES));
    int err = chunk ? 0 : -ENOMEM;
    for (uint64_t done = 0; !err && done < extent.size;) {
        ssize_t size = pread(fd, chunk, MIN(extent.size - done, CHUNK_BYTES), (off_t)(extent.from + done));
        if (size <= 0)
            return size ? -errno : -EBADMSG;
        err = sink(context, extent.to + done, chunk, (size_t)size);
        done += (uint64_t)size;
    }
    return err;
}

int snapshot_read_extents(int fd, uint64_t size, snapshot_sink *sink, void *context)
{
    int err = 0;
    for (uint64_t at = 0; !err && at < size;) {
        off_t data = lseek(fd, (off_t)at, SEEK_DATA), hole = data < 0 ? data : lseek(fd, data, SEEK_HOLE);
        if (hole < 0)
            return errno == ENXIO ? 0 : -errno;
        if ((uint64_t)data >= size || hole <= data)
            return 0;
        at = MIN((uint64_t)hole, size);
        err = read_extent(fd, (struct extent){(uint64_t)data, (uint64_t)data, at - (uint64_t)data}, sink,
                          context);
    }
    return err;
}

struct hashing_sink {
    snapshot_sink *sink; /* may be NULL */
    void *context;
    struct content_hash hash;
};

static int hash_and_pass_on(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct hashing_sink *hashing = context;
    content_hash_skip_to(&hashing->hash, offset);
    content_hash_add(&hashing->hash, bytes, size);
    return hashing->sink ? hashing->sink(hashing->context, offset, bytes, size) : 0;
}

static int read_and_compare(int fd, const struct snapshot_node *node, snapshot_sink *sink, void *context)
{
    const struct snapshot_contents *contents = &node->contents;
    struct hashing_sink hashing = {.sink = sink, .context = context};
    int err = contents->storage == SNAPSHOT_PACKED
                  ? read_extent(fd, (struct extent){contents->offset, 0, contents->stored}, hash_and_pass_on,
                                &hashing)
                  : snapshot_read_extents(fd, node->size, hash_and_pass_on, &hashing);
    return err ? err : content_hash_result(&hashing.hash) == contents->hash ? 0 : -EBADMSG;
}

static int open_object(struct snapshot_reader *reader, const struct snapshot_node *node, bool *untouched)
{
    struct statx status;
    AUTO_CLOSE int fd =
        snapshot_open_file(reader->directory, snapshot_object_name(node->contents.object).text, &status);
    if (fd < 0)
        return fd;
    *untouched = status.stx_mtime.tv_sec == SNAPSHOT_OBJECT_TIME && !status.stx_mtime.tv_nsec;
    return node->contents.storage == SNAPSHOT_WHOLE && status.stx_size != node->size ? -EBADMSG
                                                                                     : fd_take(&fd);
}

int snapshot_open_contents(struct snapshot_reader *reader, const struct snapshot_node *node)
{
    bool untouched;
    AUTO_CLOSE int fd = open_object(reader, node, &untouched);
    if (fd < 0)
        return fd;
    bool is_large = node->contents.storage == SNAPSHOT_WHOLE && node->size > MAX_BYTES_ALWAYS_HASHED;
    bool checked = bitmap_has(reader->checked_contents, node->number);
    /* Copying a store changes the times of its objects, so a wrong time alone proves nothing. */
    if (untouched ? checked || is_large : checked && is_large)
        return fd_take(&fd);
    int err = read_and_compare(fd, node, NULL, NULL);
    if (err)
        return err;
    bitmap_add(reader->checked_contents, node->number);
    return fd_take(&fd);
}

int snapshot_read_contents(struct snapshot_reader *reader, const struct snapshot_node *node,
                           snapshot_sink *sink, void *context)
{
    if (node->contents.storage != SNAPSHOT_PACKED && node->contents.storage != SNAPSHOT_WHOLE)
        return 0;
    AUTO_CLOSE int fd = open_object(reader, node, &(bool){0});
    return fd < 0 ? fd : read_and_compare(fd, node, sink, context);
}
