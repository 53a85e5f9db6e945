#include "sentry/kernel/limits/resource_limits.h"

#include "base/memory.h"

#define MAX_SENTRY_BUDGET GIB
#define MIN_SENTRY_BUDGET (2 * MIB)

static struct shared_usage private_usage;

static struct {
    struct resource_limits_setup setup;
    size_t memory_at_start;
    cpu_set_t cpus;
    unsigned cpu_count;
} state = {.setup = {RESOURCE_LIMITS_INIT, {-1, -1, -1}, &private_usage, -1, -1}};

static const struct resource_limits *const limits = &state.setup.limits;

void resource_limits_init(const struct resource_limits_setup *setup)
{
    if (setup->shared_usage)
        state.setup = *setup;
    state.memory_at_start = memory_in_use();
    resource_limits_update(&(struct resource_limits){0});
}

void resource_limits_update(const struct resource_limits *change)
{
    resource_limits_merge(&state.setup.limits, change);
    memory_set_budget(state.memory_at_start + resource_limits_sentry_budget());
    if (sched_getaffinity(0, sizeof(state.cpus), &state.cpus))
        CPU_SET(0, &state.cpus);
    resource_limits_narrow_cpus(&state.cpus);
    state.cpu_count = (unsigned)CPU_COUNT(&state.cpus);
}

const struct resource_limits *resource_limits_current(void)
{
    return limits;
}

struct shared_usage *resource_limits_shared_usage(void)
{
    return state.setup.shared_usage;
}

int resource_limits_meter(enum resource_meter meter)
{
    return state.setup.meters[meter];
}

int resource_limits_anonymous_tmpfs(void)
{
    return state.setup.anonymous_tmpfs;
}

unsigned resource_limits_cpu_count(void)
{
    return state.cpu_count;
}

unsigned resource_limits_whole_cpus(void)
{
    return resource_limits_has_cpu_quota()
               ? (unsigned)MIN(state.cpu_count, limits->cpu_quota / limits->cpu_period)
               : state.cpu_count;
}

bool resource_limits_has_cpu_quota(void)
{
    return limits->cpu_quota != RESOURCE_UNLIMITED;
}

void resource_limits_narrow_cpus(cpu_set_t *cpus)
{
    if (!resource_limits_has_cpu_quota())
        return;
    uint64_t left = (limits->cpu_quota - 1) / limits->cpu_period + 1;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!left)
            CPU_CLR(cpu, cpus);
        else if (CPU_ISSET(cpu, cpus))
            left--;
    }
}

const cpu_set_t *resource_limits_cpus(void)
{
    return &state.cpus;
}

/*
 * The OOM killer gives a guest a head start of half the limit, so below that the sentry is never its choice.
 */
size_t resource_limits_sentry_budget(void)
{
    return MAX(MIN(limits->memory / 3, MAX_SENTRY_BUDGET), MIN_SENTRY_BUDGET);
}

uint64_t resource_limits_storage_room(void)
{
    uint64_t for_processes = resource_limits_for_processes(limits->memory);
    uint64_t taken = for_processes + memory_in_use() + state.setup.shared_usage->stored;
    return limits->memory - MIN(taken, limits->memory);
}
