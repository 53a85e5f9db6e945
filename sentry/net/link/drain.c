#include "sentry/net/link/drain.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/loop.h"
#include "protocol/network_requests.h"
#include "sentry/net/link/packet.h"
#include "sentry/net/unix/unix.h"

/* How long to wait for FINs to be acknowledged and neighbours to be resolved. A dead peer never answers. */
#define SETTLE_TIMEOUT (3 * SECOND)

/* The timer exists only to wake the event loop. */
static void wake(struct timer *timer)
{
}

static struct {
    bool started;
    size_t pending;
    int64_t progress_at, limit;
    uint64_t abandoned, abandoned_before;
    struct timer timer;
} drain = {.limit = TIME_NEVER, .timer.expire = wake};

/*
 * Linux drops data for an unresponsive peer too, so bytes abandoned while guests still run are not reported.
 */
void drain_note_abandoned(uint64_t total)
{
    if (total && !drain.abandoned && !drain.started)
        log_warning("a closed connection was reset before its peer had taken the last %" PRIu64 " bytes",
                    total);
    drain.abandoned = total;
}

bool drain_is_over(void)
{
    int64_t now = clock_now();
    size_t pending = packet_undelivered() + unix_host_undelivered();
    if (!drain.started)
        drain.abandoned_before = drain.abandoned;
    if (!drain.started || pending != drain.pending)
        drain.progress_at = now;
    drain.started = true;
    drain.pending = pending;
    if (packet_is_drained() && !unix_has_host_connections())
        return true;
    int64_t deadline = MIN(drain.progress_at + (pending ? DRAIN_STALL_TIMEOUT : SETTLE_TIMEOUT), drain.limit);
    loop_arm(&drain.timer, deadline);
    return now >= deadline;
}

void drain_limit(int64_t duration)
{
    int64_t limit = time_add(clock_now(), duration);
    drain.limit = MIN(drain.limit, limit);
}

uint64_t drain_finish(void)
{
    packet_reset_all();
    return drain.abandoned - drain.abandoned_before + unix_host_undelivered();
}
