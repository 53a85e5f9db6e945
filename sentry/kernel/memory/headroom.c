#include "sentry/kernel/memory/headroom.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/limits/usage.h"

#define MAX_BETWEEN_LOOKS (4 * MIB)
/* For page tables, and for the lag in the cgroup's figures. */
#define MAX_MARGIN MIB
/* Guests fill memory too, so only this part of what is left is copied before the next look. */
#define SHARE 8
/* How fast they may do so, without any call. */
#define FILLED_PER_MICROSECOND (8 * KIB)

/* What may be copied before the next look, and until when. */
static uint64_t credit;
static int64_t expiry;

/* Cached files do not count: the host takes them back before it kills. */
static uint64_t room_left(uint64_t limit)
{
    struct memory_usage usage = usage_memory();
    uint64_t needed = usage.total - MIN(usage.total, usage.active_file + usage.inactive_file);
    return limit - MIN(needed, limit);
}

void headroom_make(size_t bytes)
{
    uint64_t limit = resource_limits_current()->memory;
    if (limit == RESOURCE_UNLIMITED || resource_limits_meter(METER_MEMORY) < 0)
        return;
    bytes = ROUND_UP(bytes, PAGE_BYTES);
    int64_t now = clock_now();
    if (bytes <= credit && now < expiry) {
        credit -= bytes;
        return;
    }
    uint64_t margin = MIN(limit / 16, MAX_MARGIN), wanted = MIN(bytes, limit / 8) + margin;
    uint64_t room = room_left(limit), spare = MAX(room - MIN(room, wanted), margin);
    credit = MIN(spare / SHARE, MAX_BETWEEN_LOOKS);
    expiry = now + (int64_t)(spare / FILLED_PER_MICROSECOND) * MICROSECOND;
    if (room >= wanted)
        return;
    void *pages =
        mmap(NULL, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (pages != MAP_FAILED)
        munmap(pages, wanted);
}
