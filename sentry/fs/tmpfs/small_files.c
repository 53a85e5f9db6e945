/*
 * The contents of small files, which stay in the sentry because creating a host file would cost more than the
 * guest's call.
 *
 * For a file system on disk, that memory is a write-back cache of bounded size. When it is full, the files
 * that have gone longest without a write are spilled together into one host file, a segment. A spilled file
 * is read from there, and loaded again to be written. A segment that is half unused moves its files back to
 * the cache.
 */
#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/kernel/limits/resource_limits.h"

#define MAX_CACHE_BYTES MIN(resource_limits_sentry_budget() / 8, 32 * MIB)
#define SEGMENT_BYTES MIB
#define MAX_FILES_PER_SEGMENT 1024

_Static_assert(SEGMENT_BYTES <= 1 << 21 && SMALL_FILE_BYTES / PAGE_BYTES < 1 << 8, "the widths in a node");

struct tmpfs_segment {
    struct backing_file file;
    struct list files;
    size_t size, live_bytes;
    struct disk_account unused; /* the charge for dead space; live files have their own */
};

/* The cached files of all file systems on disk, the least recently written first. */
static struct list cached_files = LIST_INIT(cached_files);
static size_t cached_bytes;
static bool expects_removals;

void small_files_expect_removals(bool removing)
{
    expects_removals = removing;
}

static struct list *list_for(const struct tmpfs_node *node)
{
    return tmpfs_of(node)->on_disk ? &cached_files : &tmpfs_of(node)->small_files;
}

/* Writes the oldest files to the segment's host file. Returns how many, or -errno. */
static int fill_segment(struct tmpfs_segment *segment, int backing)
{
    static struct iovec pieces[MAX_FILES_PER_SEGMENT];
    int count = 0;
    list_for_each (node, &cached_files, struct tmpfs_node, small_link) {
        pieces[count++] = (struct iovec){node->bytes, node->stored};
        segment->size += node->stored;
        if (count == MAX_FILES_PER_SEGMENT || segment->size >= SEGMENT_BYTES)
            break;
    }
    int err = disk_check_reserve(&segment->unused, backing, disk_pages_for(segment->size));
    int fd = err ? err : backing_file_create(&segment->file, backing);
    ssize_t written = fd < 0 ? fd : errno_result(pwritev2(fd, pieces, count, 0, 0));
    if (written == (ssize_t)segment->size)
        return count;
    if (fd >= 0)
        backing_file_remove(&segment->file);
    return written < 0 ? (int)written : -ENOSPC;
}

static int spill(int backing)
{
    AUTO_FREE struct tmpfs_segment *segment = memory_alloc(sizeof(*segment));
    if (!segment)
        return -ENOSPC;
    segment->unused.volume = DISK_SCRATCH_VOLUME;
    list_init(&segment->files);
    int count = fill_segment(segment, backing);
    if (count < 0)
        return count;
    while (count--) {
        struct tmpfs_node *node = list_first(&cached_files, struct tmpfs_node, small_link);
        memory_free(node->bytes);
        node->is_spilled = true;
        node->segment = segment;
        node->segment_offset = (uint32_t)segment->live_bytes;
        segment->live_bytes += node->stored;
        cached_bytes -= node->stored;
        list_remove(&node->small_link);
        list_append(&segment->files, &node->small_link);
    }
    segment = NULL;
    return 0;
}

bool small_files_have_room(size_t bytes)
{
    return cached_bytes + bytes <= MAX_CACHE_BYTES;
}

/* Call before the cache grows. Any file that is in it may be spilled. Returns 0 or -errno. */
static int trim_cache(const struct tmpfs *fs)
{
    int err = 0;
    while (!err && fs->on_disk && cached_bytes > MAX_CACHE_BYTES)
        err = spill(fs->backing);
    return err;
}

static int read_spilled(struct tmpfs_node *node, char *bytes, size_t from, size_t size)
{
    int fd = backing_file_fd(&node->segment->file);
    ssize_t moved = fd < 0 ? fd : errno_result(pread(fd, bytes, size, (off_t)(node->segment_offset + from)));
    return moved < 0 ? (int)moved : (size_t)moved < size ? -EIO : 0;
}

/* Moves the node back to the cache. Returns its segment, which the caller must pass to review_segment(). */
static struct tmpfs_segment *leave_segment(struct tmpfs_node *node, char *bytes)
{
    struct tmpfs_segment *segment = node->segment;
    segment->live_bytes -= node->stored;
    node->is_spilled = false;
    node->bytes = bytes;
    list_remove(&node->small_link);
    list_append(&cached_files, &node->small_link);
    cached_bytes += node->stored;
    return segment;
}

static int load_bytes(struct tmpfs_node *node)
{
    AUTO_FREE char *bytes = memory_alloc_raw(node->stored);
    int err = bytes ? read_spilled(node, bytes, 0, node->stored) : -ENOSPC;
    if (err)
        return err;
    leave_segment(node, bytes);
    bytes = NULL;
    return 0;
}

static void review_segment(struct tmpfs_segment *segment)
{
    /* The cache stays over its size only while the disk is full. */
    if (!expects_removals && segment->live_bytes < segment->size / 2 &&
        cached_bytes <= MAX_CACHE_BYTES + SMALL_FILE_BYTES)
        list_for_each_safe (node, &segment->files, struct tmpfs_node, small_link)
            load_bytes(node);
    bool empty = list_empty(&segment->files);
    disk_record(&segment->unused, empty ? 0 : (segment->size - segment->live_bytes) / PAGE_BYTES);
    if (empty) {
        backing_file_remove(&segment->file);
        memory_free(segment);
    }
}

int small_file_load(struct tmpfs_node *node)
{
    if (!node->is_spilled)
        return 0;
    struct tmpfs_segment *segment = node->segment;
    trim_cache(tmpfs_of(node));
    int err = load_bytes(node);
    if (!err)
        review_segment(segment);
    return err;
}

int small_file_resize(struct tmpfs_node *node, size_t stored)
{
    struct tmpfs *fs = tmpfs_of(node);
    struct tmpfs_segment *left = node->is_spilled && !stored ? leave_segment(node, NULL) : NULL;
    int err = small_file_load(node);
    if (err)
        return err;
    char *bytes = stored ? memory_resize(node->bytes, stored) : NULL;
    if (!bytes && stored > node->stored)
        return -ENOSPC;
    if (!stored)
        memory_free(node->bytes);
    node->bytes = bytes || !stored ? bytes : node->bytes;

    if (node->stored)
        list_remove(&node->small_link);
    if (stored)
        list_append(list_for(node), &node->small_link);
    cached_bytes += fs->on_disk ? stored - node->stored : 0;
    fs->small_pages += disk_pages_for(stored) - disk_pages_for(node->stored);
    node->stored = (uint32_t)stored;
    struct disk_account account = {.pages = node->charged_pages};
    disk_record(&account, disk_pages_for(stored));
    node->charged_pages = (uint8_t)account.pages;
    node->inode.blocks = disk_pages_for(stored) * (PAGE_BYTES / 512);
    if (left) {
        trim_cache(fs);
        review_segment(left);
    }
    return 0;
}

ssize_t small_file_write(struct tmpfs_node *node, struct io *io, size_t offset)
{
    int err = trim_cache(tmpfs_of(node)) ?: small_file_load(node);
    if (err)
        return err;

    size_t before = node->stored, end = offset + io->left;
    end = MIN(end, (disk_pages_for(before) + MIN(disk_room(), SMALL_FILE_BYTES)) * PAGE_BYTES);
    if (end <= offset)
        return disk_refuse();
    if (end > before && small_file_resize(node, end))
        return -ENOSPC;
    if (offset > before)
        memset(node->bytes + before, 0, offset - before);
    ssize_t moved = io_get(io, node->bytes + offset, end - offset);
    size_t reached = moved > 0 ? offset + (size_t)moved : 0;
    if (end > before && reached < end)
        small_file_resize(node, MAX(before, reached));
    return moved;
}

ssize_t small_file_read(struct tmpfs_node *node, struct io *io, size_t offset)
{
    static char spilled[SMALL_FILE_BYTES];
    size_t size = MIN(node->stored - offset, io->left);
    if (!node->is_spilled)
        return io_put(io, node->bytes + offset, size);
    return read_spilled(node, spilled, offset, size) ?: io_put(io, spilled, size);
}
