/* The bytes of tmpfs's files, in the sentry or on the host. */
#include <errno.h>
#include <inttypes.h>
#include <linux/falloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/kernel/allotment.h"
#include "sentry/kernel/audit.h"
#include "sentry/vfs/listing.h"

#define SMALL_FILE_BYTES (128 * KIB)
/* Beyond this much memory in use, small files go to the host too. */
#define SENTRY_MEMORY_FOR_FILES (allotment_sentry_budget() / 4)
#define BLOCKS_PER_PAGE (PAGE_BYTES / 512)

struct tmpfs_host_file {
    struct cached_fd cached;
    int permanent;     /* in place of `cached`, for a memfd */
    uint64_t resident; /* the bytes that the allotment knows it to take */
    char name[24];     /* in the backing */
};

/* Pages that the file system may still take. Guests also fill the backing unseen, through mappings. */
static uint64_t free_pages(const struct tmpfs *fs)
{
    struct statfs status;
    return fstatfs(fs->backing, &status) ? 0 : status.f_bfree - MIN(status.f_bfree, fs->small_pages);
}

static int host_fd(struct tmpfs_node *node)
{
    struct tmpfs_host_file *host = node->host;
    int fd = host->permanent >= 0 ? host->permanent : fd_cache_get(&host->cached);
    if (fd >= 0)
        return fd;
    fd = openat(tmpfs_of(node)->backing, host->name, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return errno == EMFILE ? -ENFILE : -errno;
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
    tmpfs_of(node)->small_pages += disk_pages_for(stored) - disk_pages_for(node->stored);
    node->stored = stored;
    disk_record(&node->account, disk_pages_for(stored));
    node->inode.blocks = disk_pages_for(stored) * BLOCKS_PER_PAGE;
    return 0;
}

int tmpfs_adopt(struct tmpfs_node *node, int fd)
{
    node->host = memory_alloc(sizeof(*node->host));
    if (!node->host) {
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

static void free_host_file(struct tmpfs_node *node)
{
    struct tmpfs_host_file *host = node->host;
    set_resident(host, 0);
    fd_cache_close(&host->cached);
    fd_close(&host->permanent);
    if (*host->name)
        unlinkat(tmpfs_of(node)->backing, host->name, 0);
    memory_free(host);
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
    disk_settle(&node->account, fd);
    recount_resident(node->host, fd);
    fd_cache_put(&node->host->cached, fd_take(&fd));
    return node->host->cached.fd;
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

static void note_modified(struct tmpfs_node *node)
{
    inode_touch_modified(&node->inode);
    tmpfs_drop_capabilities(node);
    tmpfs_note_change(node);
}

int tmpfs_resize(struct tmpfs_node *node, off_t size)
{
    if (node->host) {
        int fd = host_fd(node);
        int err = fd < 0 ? fd : disk_resize(&node->account, fd, size);
        if (err)
            return err;
        recount_resident(node->host, fd);
    } else if ((size_t)size < node->stored) {
        set_stored(node, (size_t)size);
    }
    node->inode.size = size;
    note_modified(node);
    return 0;
}

static ssize_t write_small(struct tmpfs_node *node, struct io *io, size_t offset)
{
    size_t before = node->stored, end = offset + io->left;
    if (disk_pages_for(end) > disk_pages_for(before)) {
        int err = offset / PAGE_BYTES < disk_pages_for(before) ? 0 : disk_check_room(1);
        if (err)
            return err;
        uint64_t room = free_pages(tmpfs_of(node));
        room = MIN(room, disk_room());
        end = MIN(end, (disk_pages_for(before) + room) * PAGE_BYTES);
    }
    if (end <= offset || (end > before && set_stored(node, end)))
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
    int fd = move_to_host(node);
    if (fd < 0)
        return fd;
    /* The backing bounds itself. This is so that it and the small files are bounded together. */
    uint64_t end = (uint64_t)offset + io->left;
    uint64_t paid_for = ROUND_UP((uint64_t)MAX(node->inode.size, offset), PAGE_BYTES);
    if (end > paid_for && tmpfs_of(node)->small_pages)
        end = MIN(end, paid_for + free_pages(tmpfs_of(node)) * PAGE_BYTES);
    if (end <= (uint64_t)offset)
        return disk_check_room(1) ?: -ENOSPC;
    /* To write over pages that are there takes no memory. */
    uint64_t size = (uint64_t)node->inode.size, room = ROUND_DOWN(allotment_storage_room(), PAGE_BYTES);
    bool has_holes = node->host->resident < size || (uint64_t)offset > size;
    uint64_t filled = has_holes ? 0 : paid_for - (uint64_t)offset;
    uint64_t most = MIN(end - (uint64_t)offset, filled + MIN(room, io->left));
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
    bool small = !node->host && !leaves_hole && (uint64_t)offset + io->left <= SMALL_FILE_BYTES &&
                 memory_in_use() < SENTRY_MEMORY_FOR_FILES;
    ssize_t moved = small ? write_small(node, io, (size_t)offset) : write_on_host(node, io, offset);
    if (moved > 0)
        node->inode.size = MAX(node->inode.size, offset + moved);
    return moved;
}

static struct tmpfs_node *node_of(const struct file *file)
{
    return tmpfs_node(file->path.dentry);
}

static ssize_t file_write_contents(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    ssize_t moved = tmpfs_write(node_of(file), io, offset);
    if (moved > 0)
        note_modified(node_of(file));
    return moved;
}

/* Linux's "relatime": only the first read after a change, or in a day, is recorded. */
static void note_accessed(const struct file *file)
{
    struct inode *inode = file->inode;
    unsigned long flags = file->path.mount->flags;
    if (flags & (MS_RDONLY | MS_NOATIME) || file->flags & O_NOATIME)
        return;
    struct timespec now = inode_now();
    if (flags & MS_STRICTATIME || inode->accessed.tv_sec < now.tv_sec - 24L * 60 * 60 ||
        inode->accessed.tv_sec <= inode->modified.tv_sec ||
        time_from_timespec(inode->accessed) <= time_from_timespec(inode->changed))
        inode->accessed = now;
}

static ssize_t file_read_contents(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct tmpfs_node *node = node_of(file);
    note_accessed(file);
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

static off_t file_seek_contents(struct file *file, off_t offset, int whence)
{
    struct tmpfs_node *node = node_of(file);
    bool solid = !node->host && (size_t)node->inode.size == node->stored;
    if (solid || (whence != SEEK_DATA && whence != SEEK_HOLE))
        return file_seek_plain(file, offset, whence);
    int fd = move_to_host(node);
    return fd < 0 ? fd : errno_result(lseek(fd, offset, whence));
}

static int file_allocate(struct file *file, int mode, off_t offset, off_t length)
{
    struct tmpfs_node *node = node_of(file);
    int fd = move_to_host(node);
    if (fd >= 0 && !(mode & FALLOC_FL_PUNCH_HOLE) && (uint64_t)length > allotment_storage_room())
        return refuse_for_memory();
    int err = fd < 0 ? fd : disk_allocate(&node->account, fd, mode, offset, length);
    if (err)
        return err;
    note_modified(node);
    return tmpfs_refresh(file->path.dentry);
}

static int file_map(struct file *file, bool shared)
{
    struct tmpfs_node *node = node_of(file);
    int fd = move_to_host(node);
    int err = fd < 0 ? fd : disk_prepare_mapping(&node->account, fd);
    if (err)
        return err;
    if (file_is_writable(file))
        tmpfs_note_change(node);
    return host_reopen(fd, file->flags & O_ACCMODE);
}

static long file_control(struct caller *caller, struct file *file, int command, uint64_t argument)
{
    const struct tmpfs_host_file *host = node_of(file)->host;
    if (command != F_GET_SEALS && command != F_ADD_SEALS)
        return -EBADF;
    if (command == F_ADD_SEALS && !file_is_writable(file))
        return -EPERM;
    if (host && host->permanent >= 0)
        return errno_result(fcntl(host->permanent, command, (int)argument));
    return command == F_GET_SEALS ? F_SEAL_SEAL : -EPERM;
}

const struct file_ops tmpfs_file_ops = {
    .read = file_read_contents,
    .write = file_write_contents,
    .seek = file_seek_contents,
    .control = file_control,
    .allocate = file_allocate,
    .map = file_map,
};

int tmpfs_open(struct caller *caller, struct file *file)
{
    file->ops = S_ISDIR(file->inode->mode) ? &listing_file_ops : &tmpfs_file_ops;
    return 0;
}
