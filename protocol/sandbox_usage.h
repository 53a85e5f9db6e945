/* What a lasting sandbox uses, as its broker answers CONTROL_USAGE. Members are only ever appended. */
#pragma once

#include <stdint.h>

/* Times are in nanoseconds and sizes in bytes. A limit is the one in force, or 0 for none. */
struct sandbox_usage {
    uint64_t cpu_time;
    uint64_t memory, memory_limit;
    uint64_t disk, disk_limit;
    uint64_t tasks, task_limit;
};
