/*
 * The bytes of tmpfs's files, in the sentry or on the host.
 *
 * A tmpfs's size is enforced by its backing, which alone sees what is written through mappings. So bytes stay
 * in the sentry only while they would fit even if every file on the host were filled.
 */
#include <errno.h>
#include <inttypes.h>
#include <linux/falloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/kernel/allotment.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/shared_usage.h"

#define SMALL_FILE_BYTES (128 * KIB)
/* Beyond this much memory in use, small files go to the host too. */
#define SENTRY_MEMORY_FOR_FILES (allotment_sentry_budget() / 4)
/* About what the host kernel takes for a file of a tmpfs, and charges to the container. */
#define HOST_INODE_BYTES 1280
#define BLOCKS_PER_PAGE (PAGE_BYTES / 512)

struct tmpfs_host_file {
    struct cached_fd cached;
    int permanent;     /* in place of `cached`, for a memfd */
    uint64_t resident; /* the bytes that the allotment knows it to take */
    char name[24];     /* in the backing */
    uint64_t promised; /* the most pages that it can come to take unseen */
    bool mapped;
};

static bool surely_fits(const struct tmpfs *fs, uint64_t pages)
{
    return !fs->most_pages || fs->small_pages + fs->promised_pages + pages <= fs->most_pages;
}

static int host_fd(struct tmpfs_node *node)
{
    struct tmpfs_host_file *host = node->host;
    int fd = host->permanent >= 0 ? host->permanent : fd_cache_get(&host->cached);
    if (fd >= 0)
        return fd;
    fd = openat(tmpfs_of(node)->backing, host->name, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return fd_result(fd);
    fd_cache_put(&host->cached, fd);
    return fd;
}

/* Changes how many bytes are kept in the sentry. New ones are not initialised. */
static int set_stored(struct tmpfs_node *node, size_t stored)
{
    if (!stored) {
        memory_free(node->bytes);
        node->bytes = NULL;
    } else {
        char *bytes = memory_resize(node->bytes, stored);
        if (!bytes && stored > node->stored)
            return -ENOSPC;
        node->bytes = bytes ? bytes : node->bytes;
    }
    if (stored && !node->stored)
        list_append(&tmpfs_of(node)->small_files, &node->small_link);
    else if (!stored && node->stored)
        list_remove(&node->small_link);
    tmpfs_of(node)->small_pages += disk_pages_for(stored) - disk_pages_for(node->stored);
    node->stored = stored;
    disk_record(&node->account, disk_pages_for(stored));
    node->inode.blocks = disk_pages_for(stored) * BLOCKS_PER_PAGE;
    return 0;
}

int tmpfs_adopt(struct tmpfs_node *node, int fd)
{
    node->host = memory_alloc(sizeof(*node->host));
    if (!node->host || !memory_reserve(HOST_INODE_BYTES)) {
        memory_free(node->host);
        node->host = NULL;
        fd_close(&fd);
        return -ENOMEM;
    }
    *node->host = (struct tmpfs_host_file){.cached.fd = -1, .permanent = fd};
    return 0;
}

static void set_resident(struct tmpfs_host_file *host, uint64_t bytes)
{
    allotment_ledger()->stored += bytes - host->resident;
    host->resident = bytes;
}

static void recount_resident(struct tmpfs_host_file *host, int fd)
{
    struct statx status;
    if (allotment_current()->memory != ALLOTMENT_UNLIMITED &&
        !statx(fd, "", AT_EMPTY_PATH, STATX_BLOCKS, &status))
        set_resident(host, status.stx_blocks * 512);
}

static int refuse_for_memory(void)
{
    audit_limit(NULL, AUDIT_MEMORY);
    return -ENOSPC;
}

static void set_promised(struct tmpfs_node *node, uint64_t bytes)
{
    struct tmpfs *fs = tmpfs_of(node);
    uint64_t pages = MIN(disk_pages_for(bytes), fs->most_pages);
    fs->promised_pages += pages - node->host->promised;
    node->host->promised = pages;
}

static void free_host_file(struct tmpfs_node *node)
{
    struct tmpfs_host_file *host = node->host;
    set_resident(host, 0);
    /* A mapping can outlast the file, and its end goes unseen. */
    if (!host->mapped)
        set_promised(node, 0);
    fd_cache_close(&host->cached);
    shared_usage_close_memfd(&host->permanent);
    if (*host->name)
        unlinkat(tmpfs_of(node)->backing, host->name, 0);
    memory_free(host);
    memory_release(HOST_INODE_BYTES);
    node->host = NULL;
}

/* Moves the bytes to the host unless they are there. Returns the host's descriptor or -errno. */
static int move_to_host(struct tmpfs_node *node)
{
    static uint64_t last_name;
    if (node->host)
        return host_fd(node);
    int err = tmpfs_adopt(node, -1);
    if (err)
        return err;
    snprintf(node->host->name, sizeof(node->host->name), "%" PRIu64, ++last_name);
    AUTO_CLOSE int fd =
        openat(tmpfs_of(node)->backing, node->host->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    err = fd < 0 || ftruncate(fd, node->inode.size) ? -errno : fd_write_all(fd, node->bytes, node->stored);
    if (err) {
        free_host_file(node);
        return err == -EMFILE ? -ENFILE : err;
    }
    set_stored(node, 0);
    set_promised(node, (uint64_t)node->inode.size);
    disk_settle(&node->account, fd);
    recount_resident(node->host, fd);
    fd_cache_put(&node->host->cached, fd_take(&fd));
    return node->host->cached.fd;
}

/* The same for a file that is about to be filled or mapped as far as `end`. */
static int prepare_on_host(struct tmpfs_node *node, uint64_t end)
{
    struct tmpfs *fs = tmpfs_of(node);
    int fd = move_to_host(node);
    if (fd < 0 || !node->host)
        return fd;
    if (disk_pages_for(end) > node->host->promised)
        set_promised(node, end);
    while (fd >= 0 && fs->small_pages && !surely_fits(fs, 0))
        fd = move_to_host(list_first(&fs->small_files, struct tmpfs_node, small_link));
    return fd < 0 ? fd : host_fd(node);
}

void tmpfs_free_contents(struct tmpfs_node *node)
{
    if (node->host)
        free_host_file(node);
    set_stored(node, 0);
}

int tmpfs_refresh(struct dentry *dentry)
{
    struct tmpfs_node *node = tmpfs_node(dentry);
    if (!S_ISREG(node->inode.mode) || !node->host)
        return 0;
    struct statx status;
    int fd = host_fd(node);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BLOCKS | STATX_SIZE, &status))
        return fd < 0 ? fd : -errno;
    node->inode.size = (off_t)status.stx_size;
    node->inode.blocks = status.stx_blocks;
    set_resident(node->host, status.stx_blocks * 512);
    return 0;
}

enum steadiness tmpfs_steadiness(struct dentry *dentry, enum aspect aspect)
{
    const struct tmpfs_node *node = tmpfs_node(dentry);
    mode_t mode = node->inode.mode;
    bool unmapped = S_ISREG(mode) && !(node->host && node->host->mapped);
    return unmapped || S_ISDIR(mode) || S_ISLNK(mode) ? STEADY_LASTING : STEADY_NOT;
}

void tmpfs_note_modified(struct tmpfs_node *node)
{
    inode_touch_modified(&node->inode);
    tmpfs_drop_capabilities(node);
    tmpfs_note_change(node);
}

int tmpfs_resize(struct tmpfs_node *node, off_t size)
{
    if (node->host) {
        int fd = prepare_on_host(node, (uint64_t)size);
        int err = fd < 0 ? fd : disk_resize(&node->account, fd, size);
        if (err)
            return err;
        recount_resident(node->host, fd);
        if (size < node->inode.size)
            set_promised(node, (uint64_t)size);
    } else if ((size_t)size < node->stored) {
        set_stored(node, (size_t)size);
    }
    node->inode.size = size;
    tmpfs_note_modified(node);
    return 0;
}

static ssize_t write_small(struct tmpfs_node *node, struct io *io, size_t offset)
{
    size_t before = node->stored, end = offset + io->left;
    end = MIN(end, (disk_pages_for(before) + MIN(disk_room(), SMALL_FILE_BYTES)) * PAGE_BYTES);
    if (end <= offset)
        return disk_refuse();
    if (end > before && set_stored(node, end))
        return -ENOSPC;
    if (offset > before)
        memset(node->bytes + before, 0, offset - before);
    ssize_t moved = io_get(io, node->bytes + offset, end - offset);
    size_t reached = moved > 0 ? offset + (size_t)moved : 0;
    if (end > before && reached < end)
        set_stored(node, MAX(before, reached));
    return moved;
}

static ssize_t write_on_host(struct tmpfs_node *node, struct io *io, off_t offset)
{
    int fd = prepare_on_host(node, (uint64_t)offset + io->left);
    if (fd < 0)
        return fd;
    /* To write over pages that are there takes no memory. */
    uint64_t size = (uint64_t)node->inode.size, room = ROUND_DOWN(allotment_storage_room(), PAGE_BYTES);
    bool has_holes = node->host->resident < size || (uint64_t)offset > size;
    uint64_t filled = has_holes ? 0 : ROUND_UP(size, PAGE_BYTES) - (uint64_t)offset;
    uint64_t most = MIN(io->left, filled + MIN(room, io->left));
    if (!most)
        return refuse_for_memory();
    ssize_t moved = disk_write(&node->account, fd, io, offset, most);
    recount_resident(node->host, fd);
    return moved;
}

ssize_t tmpfs_write(struct tmpfs_node *node, struct io *io, off_t offset)
{
    if (!io->left)
        return 0;
    bool leaves_hole = (uint64_t)offset / PAGE_BYTES > disk_pages_for(node->stored);
    uint64_t end = (uint64_t)offset + io->left;
    bool small = !node->host && !leaves_hole && end <= SMALL_FILE_BYTES &&
                 memory_in_use() < SENTRY_MEMORY_FOR_FILES &&
                 surely_fits(tmpfs_of(node), disk_pages_for(end));
    ssize_t moved = small ? write_small(node, io, (size_t)offset) : write_on_host(node, io, offset);
    if (moved > 0)
        node->inode.size = MAX(node->inode.size, offset + moved);
    return moved;
}

ssize_t tmpfs_read(struct tmpfs_node *node, struct io *io, off_t offset)
{
    if (offset >= node->inode.size)
        return 0;
    if (node->host) {
        int fd = host_fd(node);
        return fd < 0 ? fd : host_read(fd, io, offset);
    }
    /* Writing into `io` may change this very file, when it is copied onto itself. */
    size_t from = (size_t)offset, stored = node->stored, size = (size_t)node->inode.size;
    ssize_t moved = from < stored ? io_put(io, node->bytes + from, stored - from) : 0;
    if (moved < 0 || from + (size_t)moved < stored)
        return moved;
    ssize_t zeroes = io_put_zeroes(io, size - from - (size_t)moved);
    return zeroes < 0 && moved ? moved : moved + zeroes;
}

off_t tmpfs_seek_data_or_hole(struct tmpfs_node *node, off_t offset, int whence)
{
    int fd = prepare_on_host(node, 0);
    return fd < 0 ? fd : errno_result(lseek(fd, offset, whence));
}

int tmpfs_allocate(struct tmpfs_node *node, int mode, off_t offset, off_t length)
{
    bool frees = mode & FALLOC_FL_PUNCH_HOLE;
    if (!frees && (uint64_t)length > allotment_storage_room())
        return disk_check_room(disk_pages_for((uint64_t)length)) ?: refuse_for_memory();
    int fd = prepare_on_host(node, frees ? 0 : (uint64_t)(offset + length));
    return fd < 0 ? fd : disk_allocate(&node->account, fd, mode, offset, length);
}

int tmpfs_prepare_mapping(struct tmpfs_node *node)
{
    int fd = prepare_on_host(node, 0);
    int err = fd < 0 ? fd : disk_prepare_mapping(&node->account, fd);
    if (err)
        return err;
    node->host->mapped = true;
    return fd;
}

int tmpfs_memfd_of(const struct tmpfs_node *node)
{
    return node->host ? node->host->permanent : -1;
}
