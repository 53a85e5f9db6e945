/* What a config's resources come to under a policy's ceilings. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cgroups/limits.h"

#define MIN_QUOTA 1000
#define MAX_PERIOD 1000000

static int set_amount(struct oci_resources *resources, enum oci_resource resource, int64_t amount)
{
    return oci_resources_set(resources, &(struct oci_setting){.resource = resource, .amount = amount});
}

/* As the kernel reads it: "max", or a number with an optional unit. Zero if it is neither. */
static int64_t parse_limit(const char *text, char **end)
{
    static const char units[] = "kmgt";
    text += strspn(text, " ");
    int64_t amount = strtoll(text, end, 0);
    if (!strncmp(text, "max", strlen("max"))) {
        *end += strlen("max");
        return OCI_UNLIMITED;
    }
    const char *unit = **end ? strchr(units, **end | ' ') : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    *end += !!unit;
    return amount > 0 && amount <= INT64_MAX >> shift ? amount << shift : 0;
}

/*
 * A `unified` file that a ceiling bounds, or that guests are shown, becomes the setting that it stands for.
 */
static int add_unified(struct oci_resources *out, const struct oci_setting *setting,
                       const struct policy_ceilings *ceilings)
{
    static const char *const files[OCI_RESOURCE_COUNT] = {
        [OCI_MEMORY_LIMIT] = "memory.max", [OCI_CPU_QUOTA] = "cpu.max", [OCI_PIDS_LIMIT] = "pids.max"};
    if (ceilings->memory && !strcmp(setting->subject, "memory.swap.max"))
        return 0;
    for (int resource = 0; resource < OCI_RESOURCE_COUNT; resource++) {
        if (!files[resource] || strcmp(files[resource], setting->subject) != 0)
            continue;
        char *end;
        int64_t amount = parse_limit(setting->text, &end);
        if (resource == OCI_PIDS_LIMIT && !strcmp(setting->text, "0"))
            amount = 1;
        int64_t period = resource == OCI_CPU_QUOTA ? strtoll(end, &end, 10) : 0;
        if (!amount || period < 0 || end[strspn(end, " \n")])
            return -EINVAL;
        int err = period ? set_amount(out, OCI_CPU_PERIOD, period) : 0;
        return err ? err : set_amount(out, resource, amount);
    }
    return oci_resources_set(out, setting);
}

static int hold_within(struct oci_resources *resources, enum oci_resource resource, uint64_t ceiling)
{
    int64_t amount = oci_resources_amount(resources, resource), maximum = (int64_t)MIN(ceiling, INT64_MAX);
    return set_amount(resources, resource, amount > 0 ? MIN(amount, maximum) : maximum);
}

/*
 * The ceiling bounds the ratio, so both are set. One that is not given stays as `present` has it, if it may.
 */
static int tighten_cpu(struct oci_resources *resources, uint64_t millicpus, struct resource_limits present)
{
    int64_t quota = oci_resources_amount(resources, OCI_CPU_QUOTA) ?: (int64_t)present.cpu_quota;
    int64_t period = oci_resources_amount(resources, OCI_CPU_PERIOD) ?: (int64_t)present.cpu_period;
    period = period ? MIN(period, MAX_PERIOD) : DEFAULT_CPU_PERIOD;
    millicpus = MIN(millicpus, UINT32_MAX);
    if (millicpus * (uint64_t)period / 1000 < MIN_QUOTA)
        period = MAX_PERIOD;
    int err = set_amount(resources, OCI_CPU_PERIOD, period) ?: set_amount(resources, OCI_CPU_QUOTA, quota);
    return err ? err : hold_within(resources, OCI_CPU_QUOTA, millicpus * (uint64_t)period / 1000);
}

int cgroup_limits_tighten(const struct oci_resources *given, const struct policy_ceilings *ceilings,
                          const struct resource_limits *present, struct oci_resources *out)
{
    bool creating = !present;
    int err = 0;
    *out = (struct oci_resources){0};
    const struct oci_setting *items = given->items;
    /* Without the killer, a job at its ceiling would hang and not end. */
    for (size_t i = 0; !err && i < given->count; i++)
        if (items[i].resource != OCI_UNIFIED &&
            !(ceilings->memory && items[i].resource == OCI_MEMORY_DISABLE_OOM_KILLER))
            err = oci_resources_set(out, &items[i]);
    for (size_t i = 0; !err && i < given->count; i++)
        if (items[i].resource == OCI_UNIFIED)
            err = add_unified(out, &items[i], ceilings);

    bool sets_memory = creating || oci_resources_find(out, OCI_MEMORY_LIMIT);
    if (!err && ceilings->memory && sets_memory)
        err = hold_within(out, OCI_MEMORY_LIMIT, ceilings->memory);
    if (!err && ceilings->memory && (sets_memory || oci_resources_find(out, OCI_MEMORY_SWAP)))
        err = hold_within(out, OCI_MEMORY_SWAP, ceilings->memory);
    if (!err && ceilings->pids && (creating || oci_resources_find(out, OCI_PIDS_LIMIT)))
        err = hold_within(out, OCI_PIDS_LIMIT, ceilings->pids);
    if (!err && ceilings->millicpus &&
        (creating || oci_resources_find(out, OCI_CPU_QUOTA) || oci_resources_find(out, OCI_CPU_PERIOD)))
        err = tighten_cpu(out, ceilings->millicpus, creating ? (struct resource_limits){0} : *present);
    return err;
}

/*
 * The curve of runc 1.3.2 and later: the parabola, between the logarithms, through the two ranges' minimum
 * (2 and 1), default (1024 and 100) and maximum.
 */
uint64_t cgroup_weight_of_shares(int64_t shares)
{
    if (shares <= 2 || shares >= 262144)
        return shares <= 2 ? 1 : 10000;
    double bits = log2((double)shares);
    return (uint64_t)ceil(pow(10, (bits - 1) * (bits + 126) / 612));
}

void cgroup_set_limits(struct resource_limits *sandbox_limits, const struct oci_setting *setting)
{
    uint64_t *const amounts[OCI_RESOURCE_COUNT] = {
        [OCI_MEMORY_LIMIT] = &sandbox_limits->memory,   [OCI_MEMORY_SWAP] = &sandbox_limits->memory_and_swap,
        [OCI_PIDS_LIMIT] = &sandbox_limits->tasks,      [OCI_CPU_QUOTA] = &sandbox_limits->cpu_quota,
        [OCI_CPU_PERIOD] = &sandbox_limits->cpu_period,
    };
    if (amounts[setting->resource])
        *amounts[setting->resource] = setting->amount < 0 ? RESOURCE_UNLIMITED : (uint64_t)setting->amount;
    if (setting->resource == OCI_CPU_SHARES)
        sandbox_limits->cpu_weight = cgroup_weight_of_shares(setting->amount);
}

struct resource_limits cgroups_resource_limits(const struct cgroups *cgroups,
                                               const struct oci_resources *resources)
{
    CLEANUP(oci_resources_free) struct oci_resources limits;
    struct resource_limits sandbox_limits = {0};
    cgroup_limits_tighten(resources, &cgroups->ceilings, NULL, &limits);
    for (size_t i = 0; i < limits.count; i++)
        cgroup_set_limits(&sandbox_limits, &limits.items[i]);
    return sandbox_limits;
}
