#include "sentry/kernel/memory/policy.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <string.h>

#include "base/memory.h"

/* Ranges that were unmapped long ago must not make mbind fail, so the oldest gives way. */
#define MAX_RANGES 256

struct range_policy {
    guest_address start, end;
    uint16_t policy;
};

/* Oldest first. A later range overrides an earlier one. */
struct range_policies {
    size_t count;
    struct range_policy ranges[MAX_RANGES];
};

int memory_policy_set(struct process *process, guest_address start, guest_address end, uint16_t policy)
{
    if (!process->memory_policies && policy == MPOL_DEFAULT)
        return 0;
    if (!process->memory_policies)
        process->memory_policies = memory_alloc(sizeof(*process->memory_policies));
    struct range_policies *all = process->memory_policies;
    if (!all)
        return -ENOMEM;
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->ranges[i].start < start || all->ranges[i].end > end)
            all->ranges[kept++] = all->ranges[i];
    if (kept == MAX_RANGES)
        memmove(all->ranges, all->ranges + 1, --kept * sizeof(*all->ranges));
    all->ranges[kept] = (struct range_policy){start, end, policy};
    all->count = kept + 1;
    return 0;
}

uint16_t memory_policy_at(const struct process *process, guest_address address)
{
    const struct range_policies *all = process->memory_policies;
    for (size_t i = all ? all->count : 0; i--;)
        if (address >= all->ranges[i].start && address < all->ranges[i].end)
            return all->ranges[i].policy;
    return MPOL_DEFAULT;
}

void memory_policies_inherit(struct process *child, const struct process *parent)
{
    if (parent->memory_policies)
        child->memory_policies = memory_copy(parent->memory_policies, sizeof(*parent->memory_policies));
}

void memory_policies_release(struct process *process)
{
    memory_free(process->memory_policies);
    process->memory_policies = NULL;
}
