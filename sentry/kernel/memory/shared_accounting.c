#include "sentry/kernel/memory/shared_accounting.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/loop.h"
#include "base/map.h"
#include "base/memory.h"
#include "sentry/kernel/limits/resource_limits.h"

#define MIN_INTERVAL (2 * MILLISECOND)
#define MAX_INTERVAL (50 * MILLISECOND)
/* How fast the guests together are taken to fill memory. */
#define BYTES_PER_NANOSECOND 8
/* After measuring, the sentry does other work for this many times as long as that took. */
#define REST_FACTOR 8

struct memfd {
    struct list link;
    struct map_node node;
    int fd;
    uint64_t bytes;
    bool closed; /* only mappings keep it */
};

static void measure_all(struct timer *expired);

static struct list memfds = LIST_INIT(memfds);
static struct map by_fd;
static struct timer timer = {.expire = measure_all};

bool shared_usage_is_counted(void)
{
    return resource_limits_anonymous_tmpfs() >= 0;
}

int shared_usage_create_file(uint64_t size)
{
    /* With these permissions the host lets any guest ask mincore() about it. */
    AUTO_CLOSE int fd =
        openat(resource_limits_anonymous_tmpfs(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0 || size > INT64_MAX / 2 || ftruncate(fd, (off_t)ROUND_UP(size, PAGE_BYTES)))
        return -ENOMEM;
    return fd_take(&fd);
}

bool shared_usage_is_anonymous(dev_t host_device)
{
    struct statx status;
    return shared_usage_is_counted() &&
           !statx(resource_limits_anonymous_tmpfs(), "", AT_EMPTY_PATH, 0, &status) &&
           makedev(status.stx_dev_major, status.stx_dev_minor) == host_device;
}

static void set_bytes(struct memfd *memfd, uint64_t bytes)
{
    resource_limits_shared_usage()->memfd_bytes += bytes - memfd->bytes;
    memfd->bytes = bytes;
}

/* The host keeps an open file, and so its flock, until the last mapping of it has gone. */
int shared_accounting_note_mapping(int for_guest)
{
    return shared_usage_is_counted() ? (int)errno_result(flock(for_guest, LOCK_SH | LOCK_NB)) : 0;
}

static bool is_mapped(const struct memfd *memfd)
{
    return flock(memfd->fd, LOCK_EX | LOCK_NB) != 0;
}

static void measure(struct memfd *memfd)
{
    struct statx status;
    if (memfd->closed && !is_mapped(memfd)) {
        set_bytes(memfd, 0);
        list_remove(&memfd->link);
        map_remove(&by_fd, &memfd->node);
        close(memfd->fd);
        memory_free(memfd);
    } else if (!statx(memfd->fd, "", AT_EMPTY_PATH, STATX_BLOCKS, &status)) {
        set_bytes(memfd, status.stx_blocks * 512);
    }
}

/* How long the guests need at least to reach the limit, within the bounds of an interval. */
static int64_t next_interval(void)
{
    uint64_t limit = resource_limits_current()->memory, used = resource_limits_shared_usage()->memory;
    uint64_t interval = (limit - MIN(used, limit)) / BYTES_PER_NANOSECOND;
    return MAX((int64_t)MIN(interval, MAX_INTERVAL), MIN_INTERVAL);
}

static void measure_all(struct timer *expired)
{
    int64_t began = clock_now();
    list_for_each_safe (memfd, &memfds, struct memfd, link)
        measure(memfd);
    int64_t now = clock_now(), interval = next_interval();
    if (by_fd.count)
        loop_arm(&timer, now + MAX(interval, (now - began) * REST_FACTOR));
}

int shared_accounting_add_memfd(int memfd)
{
    if (!shared_usage_is_counted())
        return 0;
    struct memfd *added = memory_alloc(sizeof(*added));
    if (!added)
        return -ENOMEM;
    if (!by_fd.count)
        loop_arm(&timer, clock_now() + next_interval());
    added->fd = memfd;
    list_append(&memfds, &added->link);
    map_insert(&by_fd, &added->node, hash_number((uint64_t)memfd));
    return 0;
}

void shared_accounting_close_memfd(int *memfd)
{
    struct memfd *found = map_first(&by_fd, hash_number((uint64_t)*memfd), struct memfd, node);
    if (!found) {
        fd_close(memfd);
        return;
    }
    fd_take(memfd);
    found->closed = true;
    measure(found);
}
