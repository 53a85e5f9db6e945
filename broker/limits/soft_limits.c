#include "broker/limits/soft_limits.h"

#include <sched.h>

#include "base/loop.h"
#include "broker/control/workload.h"
#include "broker/limits/tmpfs_usage.h"
#include "broker/limits/usage_sampler.h"
#include "broker/results/outcome.h"

/*
 * The assumed worst case: bytes of memory that one CPU fills in a nanosecond, and how many CPUs do so at
 * once.
 */
#define FILL_RATE 4
#define MAX_FILLERS 4

#define MIN_BUSY_INTERVAL (2 * MILLISECOND)
#define MIN_IDLE_INTERVAL (50 * MILLISECOND)
#define MAX_BUSY_INTERVAL (50 * MILLISECOND)
#define MAX_IDLE_INTERVAL (500 * MILLISECOND)
/* After a sample, wait this many times as long as it took, to bound the sampler's own CPU use. */
#define REST_FACTOR 4

static struct {
    struct soft_limits_config config;
    const struct resource_limits *limits;
    struct shared_usage *shared_usage;
    int procfs;
    uint64_t fillers;
    struct timer timer;
    struct usage_sample sample;
    uint64_t cpu_time, peak;

    /* The last exact count of memory, with the rough count and the CPU time at that moment. */
    uint64_t exact, rough, cpu_time_at_exact;
    int64_t next_affordable;

    int64_t credit, credited_at; /* processor time that the quota still allows */
    uint64_t cpu_time_charged;
    bool throttled;
} soft_limits;

static bool keeps_memory(void)
{
    return soft_limits.config.memory && soft_limits.limits->memory != RESOURCE_UNLIMITED;
}

static bool keeps_quota(void)
{
    return soft_limits.config.cpu_quota && soft_limits.limits->cpu_quota != RESOURCE_UNLIMITED;
}

static bool take_sample(void)
{
    /* Read this before the sample: whatever it includes has exited, and so is not counted twice. */
    uint64_t exited = soft_limits.shared_usage->exited_cpu_time;
    if (soft_limits.procfs < 0 || usage_sampler_take(&soft_limits.sample))
        return false;
    soft_limits.cpu_time =
        MAX(soft_limits.cpu_time, MIN(exited, INT64_MAX / 2) + soft_limits.sample.cpu_time);
    soft_limits.shared_usage->cpu_time = soft_limits.cpu_time;
    return true;
}

static uint64_t count_shared(void)
{
    uint64_t in_memfds = soft_limits.shared_usage->memfd_bytes;
    soft_limits.shared_usage->shared = tmpfs_usage_bytes() + MIN(in_memfds, INT64_MAX / 2);
    return soft_limits.shared_usage->shared;
}

static void count_exactly(uint64_t stored)
{
    int64_t began = clock_now();
    soft_limits.exact = usage_sampler_exact_memory(stored);
    soft_limits.rough = soft_limits.sample.memory + stored;
    soft_limits.cpu_time_at_exact = soft_limits.cpu_time;
    int64_t ended = clock_now();
    soft_limits.next_affordable = ended + (ended - began) * REST_FACTOR * REST_FACTOR;
}

/* An upper bound on the memory in use. A copy-on-write fault after a fork adds nothing to the rough count. */
static uint64_t bound_memory(uint64_t rough)
{
    uint64_t filled = (soft_limits.cpu_time - soft_limits.cpu_time_at_exact) * FILL_RATE;
    return MIN(rough, soft_limits.exact + filled + (rough - MIN(rough, soft_limits.rough)));
}

/* Checks the memory limit. Returns how long it is sure not to be exceeded. */
static int64_t watch_memory(void)
{
    uint64_t limit = keeps_memory() ? soft_limits.limits->memory : INT64_MAX;
    uint64_t stored = count_shared();
    uint64_t bound = bound_memory(soft_limits.sample.memory + stored);
    bool may_be_peak =
        soft_limits.config.peak && bound > soft_limits.peak && clock_now() >= soft_limits.next_affordable;
    if (bound > limit || may_be_peak) {
        count_exactly(stored);
        /*
         * Pages move between processes during a count, as those fork and exit, so it takes two counts in a
         * row over the limit.
         */
        if (soft_limits.exact > limit && take_sample())
            count_exactly(count_shared());
        bound = soft_limits.exact;
        soft_limits.peak = MAX(soft_limits.peak, bound);
    }
    soft_limits.shared_usage->memory = bound;
    if (bound <= limit)
        return (int64_t)((limit - bound) / (FILL_RATE * soft_limits.fillers));
    soft_limits.config.excess(soft_limits.sample.largest);
    return 0;
}

/* Throttles the guests while they have overdrawn their CPU quota. Returns when to check again. */
static int64_t watch_quota(bool busy)
{
    int64_t now = clock_now(), period = (int64_t)MIN(soft_limits.limits->cpu_period, 1000000) * MICROSECOND;
    double share = (double)soft_limits.limits->cpu_quota / (double)soft_limits.limits->cpu_period;
    share = MIN(share, CPU_SETSIZE);
    double earned = (double)(now - soft_limits.credited_at) * share;
    double credit =
        (double)soft_limits.credit + earned - (double)(soft_limits.cpu_time - soft_limits.cpu_time_charged);
    soft_limits.credit = (int64_t)MIN(credit, (double)period * share);
    soft_limits.credited_at = now;
    soft_limits.cpu_time_charged = soft_limits.cpu_time;
    if (soft_limits.credit < 0)
        return (int64_t)((double)-soft_limits.credit / share);
    return busy ? period / 4 : period;
}

static void set_throttled(bool throttled)
{
    if (throttled != soft_limits.throttled)
        workload_throttle(throttled);
    soft_limits.throttled = throttled;
}

static void patrol(struct timer *timer)
{
    int64_t began = clock_now();
    uint64_t before = soft_limits.cpu_time;
    if (!take_sample()) {
        outcome_abort("the limits cannot be enforced: the broker cannot read its /proc");
        return;
    }
    bool busy = soft_limits.cpu_time != before;
    int64_t interval = busy ? MAX_BUSY_INTERVAL : MAX_IDLE_INTERVAL;
    if (keeps_memory() || soft_limits.config.peak) {
        int64_t safe = watch_memory();
        interval = MIN(interval, safe);
    }
    if (keeps_quota()) {
        int64_t next = watch_quota(busy);
        interval = MIN(interval, next);
    }
    set_throttled(keeps_quota() && soft_limits.credit < 0);

    /* Near the memory limit, a late sample costs more than frequent ones do. */
    int64_t now = clock_now(), rest = MIN((now - began) * REST_FACTOR, MAX_BUSY_INTERVAL);
    int64_t minimum = busy || soft_limits.throttled ? MIN_BUSY_INTERVAL : MIN_IDLE_INTERVAL;
    loop_arm(timer, now + MAX(MAX(interval, minimum), rest));
}

static bool is_needed(void)
{
    return keeps_memory() || keeps_quota() || soft_limits.config.peak;
}

int soft_limits_prepare(const struct soft_limits_config *config, const struct resource_limits *limits,
                        struct resource_limits_setup *shared, struct buffer *kept, struct error *error)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_FILLERS : CPU_COUNT(&cpus);
    soft_limits.config = *config;
    soft_limits.limits = limits;
    soft_limits.shared_usage = shared->shared_usage;
    soft_limits.fillers = (uint64_t)MIN(count, MAX_FILLERS);
    soft_limits.timer.expire = patrol;
    soft_limits.procfs = shared->anonymous_tmpfs = -1;
    /* An update can bring a limit when it is too late to mount anything. */
    bool needed = is_needed() || config->cpu_time;
    if (!needed && !(config->updatable && (config->memory || config->cpu_quota)))
        return 0;
    soft_limits.procfs = usage_sampler_prepare();
    if (soft_limits.procfs < 0)
        return error_system(error, -soft_limits.procfs, "cannot mount a /proc by which to enforce limits");
    buffer_append(kept, &soft_limits.procfs, sizeof(soft_limits.procfs));
    soft_limits.shared_usage->wants_exits = needed;
    if (!keeps_memory() && !config->peak && !(config->updatable && config->memory))
        return 0;
    shared->anonymous_tmpfs = tmpfs_usage_prepare(kept);
    if (shared->anonymous_tmpfs < 0)
        return error_system(error, -shared->anonymous_tmpfs, "cannot create a tmpfs for shared memory");
    return 0;
}

void soft_limits_review(void)
{
    if (!is_needed()) {
        loop_disarm(&soft_limits.timer);
        set_throttled(false);
        return;
    }
    soft_limits.shared_usage->wants_exits = true;
    take_sample();
    soft_limits.credit = 0;
    soft_limits.credited_at = clock_now();
    soft_limits.cpu_time_charged = soft_limits.cpu_time;
    soft_limits.shared_usage->memory = soft_limits.sample.memory;
    loop_arm(&soft_limits.timer, soft_limits.credited_at + MIN_BUSY_INTERVAL);
}

uint64_t soft_limits_cpu_time(void)
{
    if (soft_limits.shared_usage->wants_exits)
        take_sample();
    return soft_limits.cpu_time;
}

uint64_t soft_limits_memory(void)
{
    return take_sample() ? usage_sampler_exact_memory(count_shared()) : 0;
}

uint64_t soft_limits_peak_memory(void)
{
    return soft_limits.peak;
}
