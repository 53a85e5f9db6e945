#include "sentry/kernel/fast_path.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/resource_limits.h"

#define MAX_MAPS_BYTES (16 * MIB)

/* Code that a program generates lies in memory that is anonymous, writable or shared, and is left alone. */
static bool is_program_code(const char *maps, guest_address address)
{
    for (const char *line = maps; line && *line; line = strchr(line, '\n'), line += !!line) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = *rest ? strtoull(rest + 1, &rest, 16) : 0,
                 inode = 0;
        if (address >= end)
            continue;
        return address >= start && sscanf(rest, " r-xp %*x %*x:%*x %" SCNu64, &inode) == 1 && inode;
    }
    return false;
}

void fast_path_keep_program_code(const struct task *task, guest_address *addresses, size_t count)
{
    AUTO_BUFFER struct buffer maps = BUFFER_INIT(MAX_MAPS_BYTES);
    host_read_task_file(task->process->pid, task->tid, HOST_TASK_MAPS, &maps);
    for (size_t i = 0; i < count; i++)
        if (addresses[i] && !is_program_code(buffer_text(&maps), addresses[i]))
            addresses[i] = 0;
}

enum processor_supply fast_path_processor_supply(unsigned sharing)
{
    unsigned usable = resource_limits_whole_cpus();
    if (usable < 2)
        return PROCESSORS_ONE;
    if (!sharing)
        return PROCESSORS_BUSY;
    /* The host's count has the sentry in it, and the threads that wait in their stubs. */
    AUTO_BUFFER struct buffer load = BUFFER_INIT(PAGE_BYTES);
    unsigned running;
    host_read_system_file(HOST_LOADAVG, &load);
    bool spare =
        sscanf(buffer_text(&load), "%*s %*s %*s %u", &running) == 1 && running + 1 <= usable + sharing;
    return spare ? PROCESSORS_SPARE : PROCESSORS_BUSY;
}
