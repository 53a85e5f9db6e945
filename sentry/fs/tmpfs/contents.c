/*
 * The contents of tmpfs files: in the sentry while they are small (small_files.c), or else in a host file
 * (host_file.h).
 *
 * A tmpfs's size is enforced by its backing, which alone sees what is written through mappings. So contents
 * stay in the sentry only while they would fit even if every host file were filled.
 */
#include <errno.h>
#include <linux/falloc.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/limits/resource_limits.h"

/* Beyond this much memory in use, the small files of a tmpfs in memory go to the host too. */
#define SENTRY_MEMORY_FOR_FILES (resource_limits_sentry_budget() / 4)

/* What all the files that have a credit at one time can come to take. */
#define CREDITED_BYTES (FILE_MAX_CREDITED * SMALL_FILE_BYTES)

static bool surely_fits(const struct tmpfs *fs, uint64_t pages)
{
    return !fs->max_pages || fs->small_pages + fs->promised_pages + pages <= fs->max_pages;
}

static uint64_t memory_room(const struct tmpfs_node *node)
{
    return tmpfs_of(node)->on_disk ? INT64_MAX : resource_limits_storage_room();
}

static int refuse_for_memory(void)
{
    audit_limit(NULL, AUDIT_MEMORY);
    return -ENOSPC;
}

/* Moves the bytes to the host unless they are there. Returns the host's descriptor or -errno. */
static int move_to_host(struct tmpfs_node *node)
{
    if (node->host)
        return host_file_fd(node->host);
    struct tmpfs_host_file *host;
    int err = small_file_load(node) ?: host_file_create(tmpfs_of(node), -1, &host);
    if (err)
        return err;
    int fd = host_file_fd(host);
    err = disk_check_reserve(&host->account, fd, disk_pages_for(node->stored));
    if (!err && node->inode.size > node->stored)
        err = (int)errno_result(ftruncate(fd, node->inode.size));
    if (!err)
        err = fd_write_all(fd, node->bytes, node->stored);
    if (err) {
        host_file_release(host);
        return err;
    }
    small_file_resize(node, 0);
    node->host = host;
    host_file_set_promised(host, (uint64_t)node->inode.size);
    disk_recount(&host->account, fd);
    host_file_recount_memory(host, fd);
    return fd;
}

int tmpfs_prepare_on_host(struct tmpfs_node *node, uint64_t end)
{
    struct tmpfs *fs = tmpfs_of(node);
    int fd = move_to_host(node);
    if (fd < 0 || !node->host)
        return fd;
    if (disk_pages_for(end) > node->host->promised)
        host_file_set_promised(node->host, end);
    while (fd >= 0 && fs->small_pages && !surely_fits(fs, 0))
        fd = move_to_host(list_first(&fs->small_files, struct tmpfs_node, small_link));
    return fd < 0 ? fd : host_file_fd(node->host);
}

int tmpfs_reserve(struct tmpfs_node *node, uint64_t bytes)
{
    struct tmpfs_host_file *host = node->host;
    host_files_reclaim(bytes);
    int fd = host_file_fd(host);
    int err = fd < 0 ? fd : disk_check_room_for(&host->account, fd, disk_pages_for(bytes));
    if (err || bytes > memory_room(node))
        return err ? err : refuse_for_memory();
    disk_record(&host->account, host->account.pages + disk_pages_for(bytes));
    host_file_set_resident(host, host->resident + bytes);
    return 0;
}

void tmpfs_free_contents(struct tmpfs_node *node)
{
    if (node->host)
        host_file_release(node->host);
    node->host = NULL;
    small_file_resize(node, 0);
}

/*
 * Sets the host file's mtime to zero, as it is kept while the file has a writable mapping. Any other mtime
 * then shows a write, however coarse the host's clock is.
 */
static void forget_host_time(int fd)
{
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {0}});
}

int tmpfs_refresh(struct caller *caller, struct dentry *dentry)
{
    return tmpfs_refresh_node(tmpfs_node(dentry));
}

int tmpfs_refresh_node(struct tmpfs_node *node)
{
    if (!S_ISREG(node->inode.mode) || !node->host)
        return 0;
    struct statx status;
    int fd = host_file_fd(node->host);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BLOCKS | STATX_SIZE | STATX_MTIME, &status))
        return fd < 0 ? fd : -errno;
    node->inode.size = (off_t)status.stx_size;
    node->inode.blocks = status.stx_blocks;
    host_file_set_resident(node->host, status.stx_blocks * 512);
    if (!node->host->mapped_writable || !status.stx_mtime.tv_sec)
        return 0;
    forget_host_time(fd);
    struct timespec written = {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec};
    /* The host's clock is coarser than inode_now(), and the times must not go back. */
    if (inode_compare_times(written, node->inode.changed) > 0)
        node->inode.modified = node->inode.changed = written;
    else
        inode_touch_modified(&node->inode);
    return 0;
}

enum cacheability tmpfs_cacheability(struct dentry *dentry, enum aspect aspect)
{
    const struct tmpfs_node *node = tmpfs_node(dentry);
    mode_t mode = node->inode.mode;
    bool unmapped = S_ISREG(mode) && !(node->host && node->host->mapped);
    return unmapped || S_ISDIR(mode) || S_ISLNK(mode) ? CACHEABLE : UNCACHEABLE;
}

void tmpfs_note_modified(struct tmpfs_node *node)
{
    inode_touch_modified(&node->inode);
    tmpfs_drop_capabilities(node);
    tmpfs_note_change(node);
}

static int resize_on_host(struct tmpfs_node *node, off_t size)
{
    host_files_reclaim((uint64_t)size);
    int fd = tmpfs_prepare_on_host(node, (uint64_t)size);
    int err = fd < 0 ? fd : disk_resize(&node->host->account, fd, size);
    if (err)
        return err;
    host_file_recount_memory(node->host, fd);
    if (size < node->inode.size)
        host_file_set_promised(node->host, (uint64_t)size);
    return 0;
}

int tmpfs_resize(struct tmpfs_node *node, off_t size)
{
    int err = 0;
    /*
     * ext4 flushes a file that is closed after being truncated to zero. Starting a new file avoids that cost.
     */
    if (node->host && !size && tmpfs_of(node)->on_disk && !node->host->mapped)
        tmpfs_free_contents(node);
    else if (node->host)
        err = resize_on_host(node, size);
    else if (size < node->stored)
        err = small_file_resize(node, (size_t)size);
    if (err)
        return err;
    node->inode.size = size;
    tmpfs_note_modified(node);
    return 0;
}

static ssize_t write_on_host(struct tmpfs_node *node, struct io *io, off_t offset)
{
    int fd = tmpfs_prepare_on_host(node, (uint64_t)offset + io->left);
    if (fd < 0)
        return fd;
    /* To write over pages that are there takes no memory. */
    uint64_t size = (uint64_t)node->inode.size, room = ROUND_DOWN(memory_room(node), PAGE_BYTES);
    bool has_holes = node->host->resident < size || (uint64_t)offset > size;
    uint64_t filled = has_holes ? 0 : ROUND_UP(size, PAGE_BYTES) - (uint64_t)offset;
    uint64_t maximum = MIN(io->left, filled + MIN(room, io->left));
    if (!maximum)
        return refuse_for_memory();
    ssize_t moved = disk_write(&node->host->account, fd, io, offset, maximum);
    /* Under F_SEAL_GROW, Linux 6.1 writes the whole pages before the end. A later host refuses them too. */
    uint64_t whole_pages_end = ROUND_DOWN(size, PAGE_BYTES);
    if (moved == -EPERM && (uint64_t)offset < whole_pages_end)
        moved = disk_write(&node->host->account, fd, io, offset,
                           MIN(maximum, whole_pages_end - (uint64_t)offset));
    host_file_recount_memory(node->host, fd);
    return moved;
}

ssize_t tmpfs_write(struct tmpfs_node *node, struct io *io, off_t offset)
{
    if (!io->left)
        return 0;
    const struct tmpfs *fs = tmpfs_of(node);
    bool leaves_hole = (uint64_t)offset / PAGE_BYTES > disk_pages_for(node->stored);
    uint64_t end = (uint64_t)offset + io->left;
    bool small = !node->host && !leaves_hole && end <= SMALL_FILE_BYTES &&
                 (fs->on_disk || memory_in_use() < SENTRY_MEMORY_FOR_FILES) &&
                 surely_fits(fs, disk_pages_for(end));
    host_files_reclaim(io->left);
    ssize_t moved = small ? small_file_write(node, io, (size_t)offset) : write_on_host(node, io, offset);
    if (moved > 0)
        node->inode.size = MAX(node->inode.size, offset + moved);
    return moved;
}

size_t tmpfs_credit(const struct tmpfs_node *node)
{
    const struct tmpfs *fs = tmpfs_of(node);
    const uint64_t pages = disk_pages_for(CREDITED_BYTES);
    bool has_room = surely_fits(fs, pages) && disk_room() > pages &&
                    (fs->on_disk ? small_files_have_room(CREDITED_BYTES)
                                 : memory_in_use() + CREDITED_BYTES < SENTRY_MEMORY_FOR_FILES);
    bool is_small = !node->host && !node->is_spilled && node->stored == node->inode.size;
    return has_room && is_small ? SMALL_FILE_BYTES - node->stored : 0;
}

ssize_t tmpfs_read(struct tmpfs_node *node, struct io *io, off_t offset)
{
    if (offset >= node->inode.size)
        return 0;
    if (node->host) {
        int fd = host_file_fd(node->host);
        return fd < 0 ? fd : host_read(fd, io, offset);
    }
    /* Writing into `io` may change this very file, when it is copied onto itself. */
    size_t from = (size_t)offset, stored = node->stored, size = (size_t)node->inode.size;
    ssize_t moved = from < stored ? small_file_read(node, io, from) : 0;
    if (moved < 0 || from + (size_t)moved < stored)
        return moved;
    ssize_t zeroes = io_put_zeroes(io, size - from - (size_t)moved);
    return zeroes < 0 && moved ? moved : moved + zeroes;
}

off_t tmpfs_seek_data_or_hole(struct tmpfs_node *node, off_t offset, int whence)
{
    if (node->host) {
        int fd = host_file_fd(node->host);
        return fd < 0 ? fd : errno_result(lseek(fd, offset, whence));
    }
    off_t hole = MIN((off_t)ROUND_UP((size_t)node->stored, PAGE_BYTES), node->inode.size);
    if (offset < 0 || offset >= (whence == SEEK_DATA ? hole : node->inode.size))
        return -ENXIO;
    return whence == SEEK_DATA ? offset : MAX(offset, hole);
}

int tmpfs_allocate(struct tmpfs_node *node, int mode, off_t offset, off_t length)
{
    bool frees = mode & FALLOC_FL_PUNCH_HOLE;
    host_files_reclaim((uint64_t)length);
    if (!frees && (uint64_t)length > memory_room(node))
        return disk_check_room(disk_pages_for((uint64_t)length)) ?: refuse_for_memory();
    int fd = tmpfs_prepare_on_host(node, frees ? 0 : (uint64_t)(offset + length));
    return fd < 0 ? fd : disk_allocate(&node->host->account, fd, mode, offset, length);
}

int tmpfs_open_for_mapping(struct tmpfs_node *node, int access)
{
    host_files_reclaim((uint64_t)node->inode.size);
    int fd = tmpfs_prepare_on_host(node, 0);
    if (fd < 0 || !node->host)
        return fd;
    if (access != O_RDONLY && !node->host->mapped_writable) {
        forget_host_time(fd);
        node->host->mapped_writable = true;
    }
    return host_file_open_for_mapping(node->host, access);
}

int tmpfs_memfd_of(const struct tmpfs_node *node)
{
    return node->host ? node->host->memfd : -1;
}
