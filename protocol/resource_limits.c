#include "protocol/resource_limits.h"

void resource_limits_merge(struct resource_limits *resources, const struct resource_limits *change)
{
    resources->memory = change->memory ?: resources->memory;
    resources->memory_and_swap = change->memory_and_swap ?: resources->memory_and_swap;
    resources->tasks = change->tasks ?: resources->tasks;
    resources->cpu_quota = change->cpu_quota ?: resources->cpu_quota;
    resources->cpu_period = change->cpu_period ?: resources->cpu_period;
    resources->cpu_weight = change->cpu_weight ?: resources->cpu_weight;
}

uint64_t resource_limits_for_processes(uint64_t memory)
{
    return MIN(memory / 2, 8 * MIB + memory / 16);
}
