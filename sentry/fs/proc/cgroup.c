/* /sys/fs/cgroup: the sandbox as one read-only cgroup of version 2, whichever version the host has. */
#include <inttypes.h>
#include <linux/magic.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/limits/usage.h"

enum figure {
    MEMORY_LIMIT,
    MEMORY_IN_USE,
    SWAP_LIMIT,
    TASK_LIMIT,
    TASKS,
    CPU_LIMIT,
    CPU_WEIGHT,
};

static uint64_t read_figure(enum figure figure)
{
    const struct resource_limits *limits = resource_limits_current();
    switch (figure) {
    case MEMORY_LIMIT:
        return limits->memory;
    case MEMORY_IN_USE:
        return usage_memory().total;
    case SWAP_LIMIT:
        if (limits->memory_and_swap == RESOURCE_UNLIMITED || limits->memory == RESOURCE_UNLIMITED)
            return RESOURCE_UNLIMITED;
        return limits->memory_and_swap - MIN(limits->memory, limits->memory_and_swap);
    case TASK_LIMIT:
        return limits->tasks;
    case TASKS:
        return usage_tasks();
    case CPU_LIMIT:
        return limits->cpu_quota;
    default:
        return limits->cpu_weight;
    }
}

static int show_figure(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    uint64_t figure = read_figure((enum figure)key->entry->variant);
    if (figure == RESOURCE_UNLIMITED)
        buffer_printf(out, "max");
    else
        buffer_printf(out, "%" PRIu64, figure);
    if (key->entry->variant == CPU_LIMIT)
        buffer_printf(out, " %" PRIu64, resource_limits_current()->cpu_period);
    buffer_printf(out, "\n");
    return 0;
}

static int show_memory_stat(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    struct memory_usage usage = usage_memory();
    buffer_printf(out, "anon %" PRIu64 "\nfile %" PRIu64 "\nshmem %" PRIu64 "\n", usage.anonymous, usage.file,
                  usage.shared);
    buffer_printf(out, "inactive_file %" PRIu64 "\nactive_file %" PRIu64 "\n", usage.inactive_file,
                  usage.active_file);
    return 0;
}

static int show_cpu_stat(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "usage_usec %" PRIu64 "\n", usage_cpu_time() / MICROSECOND);
    return 0;
}

static int show_processes(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    list_for_each (process, &kernel.processes, struct process, link)
        if (!process->zombie)
            buffer_printf(out, "%d\n", process->pid);
    return 0;
}

const struct synthetic_entry proc_cgroup_entries[] = {
    {"cgroup.controllers", SYNTHETIC_FILE, .text = "cpuset cpu memory pids\n"},
    {"cgroup.procs", SYNTHETIC_FILE, .show = show_processes},
    {"cgroup.subtree_control", SYNTHETIC_FILE, .text = ""},
    {"cgroup.type", SYNTHETIC_FILE, .text = "domain\n"},
    {"cpu.max", SYNTHETIC_FILE, .variant = CPU_LIMIT, .show = show_figure},
    {"cpu.stat", SYNTHETIC_FILE, .show = show_cpu_stat},
    {"cpu.weight", SYNTHETIC_FILE, .variant = CPU_WEIGHT, .show = show_figure},
    {"cpuset.cpus", SYNTHETIC_FILE, .show = proc_show_online_processors},
    {"cpuset.cpus.effective", SYNTHETIC_FILE, .show = proc_show_online_processors},
    {"memory.current", SYNTHETIC_FILE, .variant = MEMORY_IN_USE, .show = show_figure},
    {"memory.high", SYNTHETIC_FILE, .text = "max\n"},
    {"memory.max", SYNTHETIC_FILE, .variant = MEMORY_LIMIT, .show = show_figure},
    {"memory.stat", SYNTHETIC_FILE, .show = show_memory_stat},
    {"memory.swap.max", SYNTHETIC_FILE, .variant = SWAP_LIMIT, .show = show_figure},
    {"pids.current", SYNTHETIC_FILE, .variant = TASKS, .show = show_figure},
    {"pids.max", SYNTHETIC_FILE, .variant = TASK_LIMIT, .show = show_figure},
    {0},
};

int cgroupfs_create(struct dentry **root)
{
    static const struct synthetic_entry top = {.mode = SYNTHETIC_DIRECTORY, .children = proc_cgroup_entries};
    return synthetic_create("cgroup2", CGROUP2_SUPER_MAGIC, &top, root);
}
