#include "sentry/kernel/limits/resource_limits.h"

#include "base/memory.h"

#define MOST_SENTRY_BUDGET GIB
#define LEAST_SENTRY_BUDGET (2 * MIB)

static struct allotment_ledger unshared_ledger;

static struct {
    struct allotment_setup setup;
    size_t memory_at_start;
    cpu_set_t cpus;
    unsigned cpu_count;
} state = {.setup = {ALLOTMENT_INIT, {-1, -1, -1}, &unshared_ledger, -1}};

static const struct allotment *const limits = &state.setup.limits;

void allotment_merge(struct allotment *allotment, const struct allotment *change)
{
    allotment->memory = change->memory ?: allotment->memory;
    allotment->memory_and_swap = change->memory_and_swap ?: allotment->memory_and_swap;
    allotment->tasks = change->tasks ?: allotment->tasks;
    allotment->cpu_quota = change->cpu_quota ?: allotment->cpu_quota;
    allotment->cpu_period = change->cpu_period ?: allotment->cpu_period;
    allotment->cpu_weight = change->cpu_weight ?: allotment->cpu_weight;
}

void allotment_init(const struct allotment_setup *setup)
{
    if (setup->ledger)
        state.setup = *setup;
    state.memory_at_start = memory_in_use();
    allotment_update(&(struct allotment){0});
}

void allotment_update(const struct allotment *change)
{
    allotment_merge(&state.setup.limits, change);
    memory_set_budget(state.memory_at_start + allotment_sentry_budget());
    if (sched_getaffinity(0, sizeof(state.cpus), &state.cpus))
        CPU_SET(0, &state.cpus);
    allotment_narrow_cpus(&state.cpus);
    state.cpu_count = (unsigned)CPU_COUNT(&state.cpus);
}

const struct allotment *allotment_current(void)
{
    return limits;
}

struct allotment_ledger *allotment_ledger(void)
{
    return state.setup.ledger;
}

int allotment_meter(enum allotment_meter meter)
{
    return state.setup.meters[meter];
}

int allotment_anonymous_tmpfs(void)
{
    return state.setup.anonymous_tmpfs;
}

unsigned allotment_cpu_count(void)
{
    return state.cpu_count;
}

bool allotment_has_cpu_quota(void)
{
    return limits->cpu_quota != ALLOTMENT_UNLIMITED;
}

void allotment_narrow_cpus(cpu_set_t *cpus)
{
    if (!allotment_has_cpu_quota())
        return;
    uint64_t left = (limits->cpu_quota - 1) / limits->cpu_period + 1;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!left)
            CPU_CLR(cpu, cpus);
        else if (CPU_ISSET(cpu, cpus))
            left--;
    }
}

const cpu_set_t *allotment_cpus(void)
{
    return &state.cpus;
}

/* The OOM killer gives a guest a head start of half the limit, so below that the sentry is never its choice.
 */
size_t allotment_sentry_budget(void)
{
    return MAX(MIN(limits->memory / 3, MOST_SENTRY_BUDGET), LEAST_SENTRY_BUDGET);
}

uint64_t allotment_storage_room(void)
{
    uint64_t for_processes = MIN(limits->memory / 2, 8 * MIB + limits->memory / 16);
    uint64_t taken = for_processes + memory_in_use() + state.setup.ledger->stored;
    return limits->memory - MIN(taken, limits->memory);
}
