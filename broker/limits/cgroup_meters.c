#include "broker/limits/cgroup_meters.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

/* How far below its limit a cgroup's peak can stay although a charge has failed. */
#define PEAK_SLACK MIB

uint64_t cgroup_number_at(int fd, const char *key)
{
    char text[2 * PAGE_BYTES];
    ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
    text[MAX(size, 0)] = '\0';
    size_t length = key ? strlen(key) : 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (!key || (!strncmp(line, key, length) && line[length] == ' '))
            return strstr(line + length, "max") ? UINT64_MAX : strtoull(line + length, NULL, 10);
    return 0;
}

void cgroup_meters_close(struct cgroup_meters *meters)
{
    fd_close(&meters->cpu);
    fd_close(&meters->peak_memory);
    fd_close(&meters->peak_with_swap);
    fd_close(&meters->oom_counter);
    fd_close(&meters->oom_signal);
}

uint64_t cgroup_meters_cpu_time(const struct cgroup_meters *meters)
{
    if (meters->cpu_is_v2)
        return cgroup_number_at(meters->cpu, "usage_usec") * MICROSECOND;
    return cgroup_number_at(meters->cpu, NULL);
}

uint64_t cgroup_meters_peak_memory(const struct cgroup_meters *meters)
{
    return cgroup_number_at(meters->peak_memory, NULL);
}

/* Cgroup v2 raises its event on the file that holds the counter. */
int cgroup_meters_watch_oom(const struct cgroup_meters *meters, struct loop_watch *watch)
{
    bool v1 = meters->oom_signal >= 0;
    watch->fd = v1 ? meters->oom_signal : meters->oom_counter;
    return watch->fd < 0 ? 0 : loop_add(watch, v1 ? EPOLLIN : EPOLLPRI);
}

bool cgroup_meters_ran_out(struct cgroup_meters *meters)
{
    /* Cgroup v1 signals before it kills and counts, so the same kill must not be reported a second time. */
    eventfd_t signals = 0;
    eventfd_read(meters->oom_signal, &signals);
    /* The eventfd also signals the cgroup's removal. */
    char first;
    if (pread(meters->oom_counter, &first, sizeof(first), 0) < 0)
        return false;
    uint64_t kills = cgroup_number_at(meters->oom_counter, "oom_kill");
    bool ran_out = signals || kills > meters->oom_kills;
    meters->oom_kills = MAX(kills, meters->oom_kills + signals);
    return ran_out;
}

bool cgroup_meters_reached_limit(const struct cgroup_meters *meters, uint64_t limit)
{
    if (meters->memory_is_v2)
        return cgroup_number_at(meters->oom_counter, "oom");
    uint64_t peak = cgroup_meters_peak_memory(meters),
             with_swap = cgroup_number_at(meters->peak_with_swap, NULL);
    return MAX(peak, with_swap) + PEAK_SLACK >= limit;
}
