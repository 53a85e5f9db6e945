/*
 * The sandbox's use of memory, CPU time and tasks, as guests are shown it. The figures come from its cgroup
 * or, without one, from the broker's usage sampler.
 */
#pragma once

#include "base/buffer.h"

/* In bytes. `file` includes `shared`, and `inactive_file` is what the host would take back first. */
struct memory_usage {
    uint64_t total, anonymous, file, shared, active_file, inactive_file;
};

struct memory_usage usage_memory(void);
/* In nanoseconds. */
uint64_t usage_cpu_time(void);
/* Threads and zombies, which is what a limit on tasks counts. */
size_t usage_tasks(void);

/* Appends /proc/meminfo: the host's, or under a limit that of a machine of that size. Returns 0 or -errno. */
int usage_describe_memory(struct buffer *out);
