#include "broker/limits/soft_limits.h"

#include <sched.h>

#include "base/loop.h"
#include "broker/control/sandbox.h"
#include "broker/limits/tmpfs_usage.h"
#include "broker/limits/usage_sampler.h"
#include "broker/results/outcome.h"

/* Bytes of memory that a processor is taken to fill in a nanosecond, and how many are taken to do so at once.
 */
#define FILL_RATE 4
#define MOST_FILLERS 4

#define LEAST_BUSY_INTERVAL (2 * MILLISECOND)
#define LEAST_IDLE_INTERVAL (50 * MILLISECOND)
#define MOST_BUSY_INTERVAL (50 * MILLISECOND)
#define MOST_IDLE_INTERVAL (500 * MILLISECOND)
/* After a census the warden rests this many times as long as that took. */
#define REST_FACTOR 4

static struct {
    struct warden_duties duties;
    const struct allotment *limits;
    struct allotment_ledger *ledger;
    int procfs;
    uint64_t fillers;
    struct timer timer;
    struct census census;
    uint64_t cpu_time, peak;

    /* The last exact count of memory, what the rough one said then, and the processor time by then. */
    uint64_t exact, rough, cpu_time_at_exact;
    int64_t next_affordable;

    int64_t credit, credited_at; /* processor time that the quota still allows */
    uint64_t cpu_time_charged;
    bool throttled;
} warden;

static bool keeps_memory(void)
{
    return warden.duties.memory && warden.limits->memory != ALLOTMENT_UNLIMITED;
}

static bool keeps_quota(void)
{
    return warden.duties.cpu_quota && warden.limits->cpu_quota != ALLOTMENT_UNLIMITED;
}

static bool take_census(void)
{
    /* This first: whatever it includes has exited, and so is not counted again. */
    uint64_t exited = warden.ledger->exited_cpu_time;
    if (warden.procfs < 0 || census_take(&warden.census))
        return false;
    warden.cpu_time = MAX(warden.cpu_time, MIN(exited, INT64_MAX / 2) + warden.census.cpu_time);
    warden.ledger->cpu_time = warden.cpu_time;
    return true;
}

static uint64_t count_shared(void)
{
    uint64_t in_memfds = warden.ledger->memfd_bytes;
    warden.ledger->shared = tmpfs_usage_bytes() + MIN(in_memfds, INT64_MAX / 2);
    return warden.ledger->shared;
}

static void count_exactly(uint64_t stored)
{
    int64_t began = clock_now();
    warden.exact = census_exact_memory(stored);
    warden.rough = warden.census.memory + stored;
    warden.cpu_time_at_exact = warden.cpu_time;
    int64_t ended = clock_now();
    warden.next_affordable = ended + (ended - began) * REST_FACTOR * REST_FACTOR;
}

/* At most this much is in use. Writing to a page that a fork has shared adds nothing to the rough count. */
static uint64_t bound_memory(uint64_t rough)
{
    uint64_t filled = (warden.cpu_time - warden.cpu_time_at_exact) * FILL_RATE;
    return MIN(rough, warden.exact + filled + (rough - MIN(rough, warden.rough)));
}

/* Returns how long the limit is sure to hold. */
static int64_t watch_memory(void)
{
    uint64_t limit = keeps_memory() ? warden.limits->memory : INT64_MAX;
    uint64_t stored = count_shared();
    uint64_t bound = bound_memory(warden.census.memory + stored);
    bool may_be_peak = warden.duties.peak && bound > warden.peak && clock_now() >= warden.next_affordable;
    if (bound > limit || may_be_peak) {
        count_exactly(stored);
        /* Pages change hands during a count, as processes fork and exit, so only two in a row convict. */
        if (warden.exact > limit && take_census())
            count_exactly(count_shared());
        bound = warden.exact;
        warden.peak = MAX(warden.peak, bound);
    }
    warden.ledger->memory = bound;
    if (bound <= limit)
        return (int64_t)((limit - bound) / (FILL_RATE * warden.fillers));
    warden.duties.excess(warden.census.largest);
    return 0;
}

/* Holds the guests for as long as they are in debt. Returns when to look again. */
static int64_t watch_quota(bool busy)
{
    int64_t now = clock_now(), period = (int64_t)MIN(warden.limits->cpu_period, 1000000) * MICROSECOND;
    double share = (double)warden.limits->cpu_quota / (double)warden.limits->cpu_period;
    share = MIN(share, CPU_SETSIZE);
    double earned = (double)(now - warden.credited_at) * share;
    double credit = (double)warden.credit + earned - (double)(warden.cpu_time - warden.cpu_time_charged);
    warden.credit = (int64_t)MIN(credit, (double)period * share);
    warden.credited_at = now;
    warden.cpu_time_charged = warden.cpu_time;
    if (warden.credit < 0)
        return (int64_t)((double)-warden.credit / share);
    return busy ? period / 4 : period;
}

static void set_throttled(bool throttled)
{
    if (throttled != warden.throttled)
        sandbox_throttle(throttled);
    warden.throttled = throttled;
}

static void patrol(struct timer *timer)
{
    int64_t began = clock_now();
    uint64_t before = warden.cpu_time;
    if (!take_census()) {
        outcome_abort("the limits cannot be enforced: the broker cannot read its /proc");
        return;
    }
    bool busy = warden.cpu_time != before;
    int64_t interval = busy ? MOST_BUSY_INTERVAL : MOST_IDLE_INTERVAL;
    if (keeps_memory() || warden.duties.peak) {
        int64_t safe = watch_memory();
        interval = MIN(interval, safe);
    }
    if (keeps_quota()) {
        int64_t next = watch_quota(busy);
        interval = MIN(interval, next);
    }
    set_throttled(keeps_quota() && warden.credit < 0);

    /* Near a limit on memory, to be late costs more than to be busy. */
    int64_t now = clock_now(), rest = MIN((now - began) * REST_FACTOR, MOST_BUSY_INTERVAL);
    int64_t least = busy || warden.throttled ? LEAST_BUSY_INTERVAL : LEAST_IDLE_INTERVAL;
    loop_arm(timer, now + MAX(MAX(interval, least), rest));
}

static bool is_needed(void)
{
    return keeps_memory() || keeps_quota() || warden.duties.peak;
}

int warden_prepare(const struct warden_duties *duties, const struct allotment *limits,
                   struct allotment_setup *shared, struct buffer *kept, struct error *error)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof(cpus), &cpus) ? MOST_FILLERS : CPU_COUNT(&cpus);
    warden.duties = *duties;
    warden.limits = limits;
    warden.ledger = shared->ledger;
    warden.fillers = (uint64_t)MIN(count, MOST_FILLERS);
    warden.timer.expire = patrol;
    warden.procfs = shared->anonymous_tmpfs = -1;
    /* An update can bring a limit when it is too late to mount anything. */
    bool needed = is_needed() || duties->cpu_time;
    if (!needed && !(duties->updatable && (duties->memory || duties->cpu_quota)))
        return 0;
    warden.procfs = census_prepare();
    if (warden.procfs < 0)
        return error_system(error, -warden.procfs, "cannot mount a /proc by which to enforce limits");
    buffer_append(kept, &warden.procfs, sizeof(warden.procfs));
    warden.ledger->wants_exits = needed;
    if (!keeps_memory() && !duties->peak && !(duties->updatable && duties->memory))
        return 0;
    shared->anonymous_tmpfs = tmpfs_usage_prepare(kept);
    if (shared->anonymous_tmpfs < 0)
        return error_system(error, -shared->anonymous_tmpfs, "cannot create a tmpfs for shared memory");
    return 0;
}

void warden_review(void)
{
    if (!is_needed()) {
        loop_disarm(&warden.timer);
        set_throttled(false);
        return;
    }
    warden.ledger->wants_exits = true;
    take_census();
    warden.credit = 0;
    warden.credited_at = clock_now();
    warden.cpu_time_charged = warden.cpu_time;
    warden.ledger->memory = warden.census.memory;
    loop_arm(&warden.timer, warden.credited_at + LEAST_BUSY_INTERVAL);
}

uint64_t warden_cpu_time(void)
{
    if (warden.ledger->wants_exits)
        take_census();
    return warden.cpu_time;
}

uint64_t warden_peak_memory(void)
{
    return warden.peak;
}
