#include "sentry/fs/fd_cache.h"

#include <sys/resource.h>

#include "base/fd.h"
#include "base/loop.h"

#define MAX_CACHED 256
#define LIFETIME SECOND

static struct list by_age = LIST_INIT(by_age);
static size_t count;

size_t fd_cache_capacity(void)
{
    static size_t capacity;
    struct rlimit limit;
    if (!capacity)
        capacity = getrlimit(RLIMIT_NOFILE, &limit) ? MAX_CACHED : MIN(limit.rlim_max / 4, MAX_CACHED);
    return capacity;
}

static void close_oldest(void)
{
    fd_cache_close(container_of(by_age.next, struct cached_fd, link));
}

static void expire(struct timer *timer)
{
    while (count)
        close_oldest();
}

void fd_cache_put(struct cached_fd *cached, int fd)
{
    static struct timer expiry = {.expire = expire};
    if (count == fd_cache_capacity())
        close_oldest();
    if (!expiry.armed)
        loop_arm(&expiry, clock_now() + LIFETIME);
    cached->fd = fd;
    list_append(&by_age, &cached->link);
    count++;
}

int fd_cache_get(struct cached_fd *cached)
{
    if (cached->fd >= 0) {
        list_remove(&cached->link);
        list_append(&by_age, &cached->link);
    }
    return cached->fd;
}

void fd_cache_close(struct cached_fd *cached)
{
    if (cached->fd < 0)
        return;
    fd_close(&cached->fd);
    list_remove(&cached->link);
    count--;
    if (cached->closed)
        cached->closed(cached);
}
