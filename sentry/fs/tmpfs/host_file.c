#include "sentry/fs/tmpfs/host_file.h"

#include <errno.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/memory/shared_accounting.h"
#include "sentry/kernel/worker.h"

/* About what the host kernel takes for a file of a tmpfs, and charges to the container. */
#define HOST_INODE_BYTES 1280
/* A file of more pages is closed in a helper thread, because the host is slow to free it. */
#define MAX_PAGES_FREED_AT_ONCE (16 * MIB / PAGE_BYTES)
#define RECLAIM_INTERVAL SECOND
#define RECLAIM_BATCH 128

/* Files in the scratch directory that guests have removed and may still have mapped. */
static struct list lingering = LIST_INIT(lingering);

static size_t host_inode_bytes(const struct tmpfs *fs)
{
    return fs->on_disk ? 0 : HOST_INODE_BYTES;
}

int host_file_create(struct tmpfs *fs, int memfd, struct tmpfs_host_file **out)
{
    struct tmpfs_host_file *host = memory_alloc(sizeof(*host));
    if (!host || !memory_reserve(host_inode_bytes(fs))) {
        memory_free(host);
        fd_close(&memfd);
        return -ENOMEM;
    }
    *host =
        (struct tmpfs_host_file){fs, .memfd = memfd, .account.volume = fs->scratch ? DISK_SCRATCH_VOLUME : 0};
    int err = memfd >= 0 ? 0 : backing_file_create(&host->file, fs->backing);
    if (err < 0) {
        memory_release(host_inode_bytes(fs));
        memory_free(host);
        return err;
    }
    *out = host;
    return 0;
}

int host_file_fd(struct tmpfs_host_file *host)
{
    return host->memfd >= 0 ? host->memfd : backing_file_fd(&host->file);
}

/*
 * The shared flock() shows whether the file is still mapped: it lasts as long as the open file, which each
 * mapping keeps open.
 */
int host_file_open_for_mapping(struct tmpfs_host_file *host, int access)
{
    int fd = host_file_fd(host);
    /* In memory, even reading a hole through a mapping fills it. */
    bool fills_holes = access != O_RDONLY || !host->fs->on_disk;
    int err = fd < 0 ? fd : fills_holes ? disk_prepare_mapping(&host->account, fd) : 0;
    AUTO_CLOSE int for_guest = err ? err : host_reopen(fd, access);
    if (for_guest < 0)
        return for_guest;
    host->mapped = true;
    err = host->memfd >= 0 ? shared_accounting_note_mapping(for_guest)
                           : (int)errno_result(flock(for_guest, LOCK_SH | LOCK_NB));
    return err ? err : fd_take(&for_guest);
}

void host_file_set_resident(struct tmpfs_host_file *host, uint64_t bytes)
{
    if (host->fs->on_disk)
        return;
    resource_limits_shared_usage()->stored += bytes - host->resident;
    host->resident = bytes;
}

void host_file_recount_memory(struct tmpfs_host_file *host, int fd)
{
    struct statx status;
    if (!host->fs->on_disk && resource_limits_current()->memory != RESOURCE_UNLIMITED &&
        !statx(fd, "", AT_EMPTY_PATH, STATX_BLOCKS, &status))
        host_file_set_resident(host, status.stx_blocks * 512);
}

void host_file_set_promised(struct tmpfs_host_file *host, uint64_t bytes)
{
    uint64_t pages = MIN(disk_pages_for(bytes), host->fs->max_pages);
    host->fs->promised_pages += pages - host->promised;
    host->promised = pages;
}

static void destroy(struct tmpfs_host_file *host)
{
    host_file_set_resident(host, 0);
    /*
     * In a private tmpfs a mapping can outlast the file, and the sentry does not see it end, so its pages
     * stay promised.
     */
    if (!host->mapped)
        host_file_set_promised(host, 0);
    if (host->memfd >= 0) {
        shared_accounting_close_memfd(&host->memfd);
    } else {
        bool slow = host->fs->on_disk && host->account.pages > MAX_PAGES_FREED_AT_ONCE;
        int last = slow ? fcntl(host_file_fd(host), F_DUPFD_CLOEXEC, 0) : -1;
        backing_file_remove(&host->file);
        if (last >= 0)
            worker_close(last);
    }
    disk_record(&host->account, 0);
    memory_release(host_inode_bytes(host->fs));
    memory_free(host);
}

static bool may_be_mapped(struct tmpfs_host_file *host)
{
    return host->mapped && flock(host_file_fd(host), LOCK_EX | LOCK_NB);
}

bool host_file_may_be_mapped_writable(struct tmpfs_host_file *host)
{
    return host->mapped_writable && (may_be_mapped(host) || flock(host_file_fd(host), LOCK_UN));
}

static void reclaim(struct timer *timer)
{
    const struct list *last = lingering.previous;
    for (int done = 0; done < RECLAIM_BATCH && !list_empty(&lingering); done++) {
        struct tmpfs_host_file *host = container_of(lingering.next, struct tmpfs_host_file, link);
        done = &host->link == last ? RECLAIM_BATCH : done;
        list_remove(&host->link);
        if (may_be_mapped(host))
            list_append(&lingering, &host->link);
        else
            destroy(host);
    }
    if (!list_empty(&lingering))
        loop_arm(timer, clock_now() + RECLAIM_INTERVAL);
}

static struct timer reclaimer = {.expire = reclaim};

void host_files_reclaim(uint64_t bytes)
{
    if (!list_empty(&lingering) && disk_room() <= disk_pages_for(bytes))
        reclaim(&reclaimer);
}

void host_file_release(struct tmpfs_host_file *host)
{
    if (!host->fs->scratch || !may_be_mapped(host)) {
        destroy(host);
        return;
    }
    list_append(&lingering, &host->link);
    if (!reclaimer.armed)
        loop_arm(&reclaimer, clock_now() + RECLAIM_INTERVAL);
}
