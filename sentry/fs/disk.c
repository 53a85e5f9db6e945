#include "sentry/fs/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/falloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/disk_space.h"
#include "base/fd.h"
#include "base/log.h"
#include "sentry/fs/host_io.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/limits/resource_limits.h"

/* At most this much is written to a disk before its free space is read again. */
#define MAX_CREDIT_PAGES (16 * MIB / PAGE_BYTES)
/* A margin for the host file system's own metadata. */
#define METADATA_PAGES 16

static uint64_t ceiling, used, all_holes; /* in pages */

/* Per volume, the pages that were free above its reserve at the last fstatfs(), less those claimed since. */
static struct credit {
    uint32_t volume;
    uint64_t pages;
} credits[7];

/* The length of a host file and how much of it is allocated, in pages. */
struct extent {
    uint64_t length, filled;
};

void disk_set_ceiling(uint64_t bytes)
{
    ceiling = disk_pages_for(bytes);
}

bool disk_has_ceiling(void)
{
    return ceiling;
}

uint64_t disk_pages_used(void)
{
    return used;
}

uint64_t disk_room(void)
{
    return ceiling ? ceiling - MIN(used, ceiling) : INT64_MAX / PAGE_BYTES + 1;
}

int disk_refuse(void)
{
    audit_limit(NULL, AUDIT_DISK);
    return -ENOSPC;
}

int disk_check_room(uint64_t pages)
{
    return pages > disk_room() ? disk_refuse() : 0;
}

/* This is no ceiling of the job's, and a larger --disk would not help. */
static int refuse_for_reserve(void)
{
    static bool warned;
    if (!warned)
        log_warning(
            "a write failed because the host's disk is nearly full: csbx leaves it its last GiB, or a tenth");
    warned = true;
    return -ENOSPC;
}

static uint64_t pages_above_reserve(const struct statfs *status)
{
    uint64_t pages = disk_space_above_reserve(status) / PAGE_BYTES;
    return pages - MIN(pages, all_holes + METADATA_PAGES);
}

/* How many of the `wanted` pages the host's disk has room for. */
static uint64_t room_on_host(const struct disk_account *account, int fd, uint64_t wanted)
{
    struct credit *credit = &credits[account->volume % ARRAY_SIZE(credits)];
    struct statfs status;
    if (credit->volume == account->volume && credit->pages >= wanted) {
        credit->pages -= wanted;
    } else if (account->volume && !fstatfs(fd, &status)) {
        uint64_t room = pages_above_reserve(&status);
        wanted = MIN(wanted, room);
        *credit = (struct credit){account->volume, MIN((room - wanted) / 2, MAX_CREDIT_PAGES)};
    }
    return wanted;
}

int disk_check_reserve(const struct disk_account *account, int fd, uint64_t pages)
{
    return pages && room_on_host(account, fd, pages) < pages ? refuse_for_reserve() : 0;
}

int disk_check_room_for(const struct disk_account *account, int fd, uint64_t pages)
{
    return disk_check_room(pages) ?: disk_check_reserve(account, fd, pages);
}

static bool is_counted(const struct disk_account *account)
{
    return ceiling || account->volume;
}

static void record(struct disk_account *account, uint64_t pages, uint64_t holes)
{
    if (!is_counted(account))
        return;
    used += pages - account->pages;
    struct shared_usage *usage = resource_limits_shared_usage();
    shared_usage_set(&usage->disk_bytes, &usage->peak_disk_bytes, used * PAGE_BYTES);
    all_holes += holes - account->holes;
    account->pages = pages;
    account->holes = holes;
}

void disk_record(struct disk_account *account, uint64_t pages)
{
    record(account, pages, 0);
}

static int measure(int fd, struct extent *out)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_SIZE | STATX_BLOCKS, &status))
        return -errno;
    *out = (struct extent){disk_pages_for(status.stx_size), disk_pages_for(status.stx_blocks * 512)};
    return 0;
}

static uint64_t pages_taken(const struct disk_account *account, struct extent extent)
{
    return account->mapped ? MAX(extent.length, extent.filled) : extent.filled;
}

static uint64_t pages_owed(const struct disk_account *account, uint64_t taken)
{
    return taken - MIN(taken, account->exempt_pages);
}

void disk_recount(struct disk_account *account, int fd)
{
    struct extent extent = {0};
    if (!is_counted(account) || measure(fd, &extent))
        return;
    uint64_t taken = pages_taken(account, extent);
    record(account, pages_owed(account, taken), account->volume ? taken - extent.filled : 0);
}

void disk_hide_reserve(struct statfs *status)
{
    if (status->f_blocks && status->f_bsize > 0)
        status->f_bfree = status->f_bavail =
            pages_above_reserve(status) * PAGE_BYTES / disk_space_unit(status);
}

void disk_limit_statfs(struct statfs *status)
{
    if (!ceiling || status->f_bsize <= 0)
        return;
    uint64_t unit = disk_space_unit(status);
    status->f_blocks = MIN(status->f_blocks, ceiling * PAGE_BYTES / unit);
    status->f_bfree = status->f_bavail = MIN(status->f_bavail, disk_room() * PAGE_BYTES / unit);
}

/* The first page from `first` on that would take more of the disk if it were written. */
static uint64_t first_unpaid_page(const struct disk_account *account, int fd, struct extent extent,
                                  uint64_t first)
{
    if (account->mapped)
        return extent.length;
    if (first >= extent.length)
        return first;
    /* Blocks that fallocate has reserved look like a hole to SEEK_HOLE. */
    if (extent.filled >= extent.length && (!ceiling || used <= ceiling))
        return extent.length;
    off_t hole = lseek(fd, (off_t)(first * PAGE_BYTES), SEEK_HOLE);
    return hole < 0 ? first : disk_pages_for((uint64_t)hole);
}

/* How far a write from `offset` to `end` can go within the limit and the host's reserve. */
static uint64_t affordable_end(const struct disk_account *account, int fd, uint64_t offset, uint64_t end)
{
    if (!is_counted(account))
        return end;
    /* A mapped file is also charged for the hole that a write past its end leaves. */
    uint64_t first = offset / PAGE_BYTES, paid = account->pages + account->exempt_pages;
    uint64_t wanted = disk_pages_for(end) - (account->mapped ? MIN(first, paid) : first);
    uint64_t room = room_on_host(account, fd, MIN(wanted, disk_room()));
    struct extent extent = {0};
    if (!account->mapped && room == wanted)
        return end;
    if (measure(fd, &extent))
        return offset;
    room += account->exempt_pages - MIN(account->exempt_pages, pages_taken(account, extent));
    uint64_t last = first_unpaid_page(account, fd, extent, first) + room;
    return last < disk_pages_for(end) ? last * PAGE_BYTES : end;
}

ssize_t disk_write(struct disk_account *account, int fd, struct io *io, off_t offset, size_t maximum)
{
    uint64_t start = (uint64_t)offset,
             end = affordable_end(account, fd, start, start + MIN(maximum, io->left));
    if (end <= start) {
        uint64_t paid = account->pages + account->exempt_pages, first = start / PAGE_BYTES;
        uint64_t gap = account->mapped ? first - MIN(first, paid) : 0;
        return io->left ? disk_check_room(gap + 1) ?: refuse_for_reserve() : 0;
    }
    ssize_t moved = host_write(fd, io, offset, end - start);
    disk_recount(account, fd);
    return moved;
}

/* Checks that there is room for the file to be charged `pages` in all. */
static int check_growth(const struct disk_account *account, int fd, uint64_t pages)
{
    uint64_t owed = pages_owed(account, pages);
    return disk_check_room_for(account, fd, owed - MIN(owed, account->pages));
}

int disk_resize(struct disk_account *account, int fd, off_t size)
{
    int err = account->mapped ? check_growth(account, fd, disk_pages_for((uint64_t)size)) : 0;
    if (!err)
        err = (int)errno_result(truncate(host_name(fd).text, size));
    disk_recount(account, fd);
    return err;
}

int disk_prepare_mapping(struct disk_account *account, int fd)
{
    if (!is_counted(account) || account->mapped)
        return 0;
    struct extent extent = {0};
    int err = measure(fd, &extent);
    if (!err)
        err = check_growth(account, fd, extent.length);
    account->mapped = !err;
    disk_recount(account, fd);
    return err;
}

static int check_allocation(const struct disk_account *account, int fd, int mode, uint64_t offset,
                            uint64_t end)
{
    if (mode & FALLOC_FL_PUNCH_HOLE)
        return 0;
    struct extent extent = {0};
    int err = measure(fd, &extent);
    if (err)
        return err;
    /* Pages allocated beyond a file's end, or shifted within it, would hide its holes from the accounting. */
    if (ceiling && (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_ZERO_RANGE) ||
                    (mode & FALLOC_FL_KEEP_SIZE && disk_pages_for(end) > extent.length)))
        return -EOPNOTSUPP;
    if (affordable_end(account, fd, offset, end) >= end)
        return 0;
    return disk_check_room(disk_pages_for(end) - (account->mapped ? 0 : offset / PAGE_BYTES))
               ?: refuse_for_reserve();
}

int disk_allocate(struct disk_account *account, int fd, int mode, off_t offset, off_t length)
{
    int err = is_counted(account)
                  ? check_allocation(account, fd, mode, (uint64_t)offset, (uint64_t)(offset + length))
                  : 0;
    if (!err)
        err = (int)errno_result(fallocate(fd, mode, offset, length));
    disk_recount(account, fd);
    return err;
}
