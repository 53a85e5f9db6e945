/* The files of a cgroup that the broker and the sentry keep open. */
#include "broker/limits/cgroup_meters.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "runtime/cgroups/files.h"

/* How far below its limit a cgroup's peak can stay although a charge has failed. */
#define PEAK_SLACK MIB

static int open_meter(const struct cgroups *cgroups, enum cgroup_controller controller, const char *v1,
                      const char *v2)
{
    int fd =
        cgroup_open(cgroups->directories[controller], cgroup_is_v2(cgroups, controller) ? v2 : v1, O_RDONLY);
    return MAX(fd, -1);
}

void cgroups_open_meters(const struct cgroups *cgroups, int meters[METER_COUNT])
{
    meters[METER_MEMORY] = open_meter(cgroups, CGROUP_MEMORY, "memory.usage_in_bytes", "memory.current");
    meters[METER_MEMORY_STAT] = open_meter(cgroups, CGROUP_MEMORY, "memory.stat", "memory.stat");
    meters[METER_CPU] = open_meter(cgroups, CGROUP_CPUACCT, "cpuacct.usage", "cpu.stat");
}

int cgroup_open_oom_signal(const struct cgroups *cgroups, int *out, struct error *error)
{
    if (!cgroups->directories[CGROUP_MEMORY] || cgroup_is_v2(cgroups, CGROUP_MEMORY))
        return 0;
    int signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (signal < 0)
        return error_system(error, errno, "eventfd");
    *out = signal;
    return 0;
}

int cgroup_connect_oom_signal(const struct cgroups *cgroups, int signal, struct error *error)
{
    const char *directory = cgroups->directories[CGROUP_MEMORY];
    AUTO_CLOSE int counter = cgroup_open(directory, "memory.oom_control", O_RDONLY);
    int err =
        counter < 0 ? counter : cgroup_write(directory, "cgroup.event_control", "%d %d", signal, counter);
    /* A real-time kernel gives no such signal. Its count of kills is still read at the end. */
    if (err == -EOPNOTSUPP)
        return 0;
    return err ? error_system(error, -err, "cannot watch the cgroup %s", directory) : 0;
}

int cgroup_meters_open(struct cgroup_meters *meters, const struct cgroups *cgroups, struct error *error)
{
    int with_swap =
        cgroup_open(cgroups->directories[CGROUP_MEMORY], "memory.memsw.max_usage_in_bytes", O_RDONLY);
    /* A kernel without CONFIG_CFS_BANDWIDTH has the controller, and not this file. */
    AUTO_CLOSE int quota = open_meter(cgroups, CGROUP_CPU, "cpu.cfs_quota_us", "cpu.max");
    *meters = (struct cgroup_meters){
        .cpu = open_meter(cgroups, CGROUP_CPUACCT, "cpuacct.usage", "cpu.stat"),
        .peak_memory = open_meter(cgroups, CGROUP_MEMORY, "memory.max_usage_in_bytes", "memory.peak"),
        .peak_with_swap = MAX(with_swap, -1),
        .oom_counter = open_meter(cgroups, CGROUP_MEMORY, "memory.oom_control", "memory.events"),
        .oom_signal = -1,
        .cpu_is_v2 = cgroup_is_v2(cgroups, CGROUP_CPUACCT),
        .memory_is_v2 = cgroup_is_v2(cgroups, CGROUP_MEMORY),
        .limits_cpu = quota >= 0,
    };
    meters->oom_kills = cgroup_number_at(meters->oom_counter, "oom_kill");
    if (cgroups->oom_signal) {
        meters->oom_signal = cgroups->oom_signal;
        return 0;
    }
    int err = cgroup_open_oom_signal(cgroups, &meters->oom_signal, error);
    if (!err && meters->oom_signal >= 0)
        err = cgroup_connect_oom_signal(cgroups, meters->oom_signal, error);
    if (err)
        cgroup_meters_close(meters);
    return err;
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

/* Version 2 marks the counter's own file. */
int cgroup_meters_watch_oom(const struct cgroup_meters *meters, struct loop_watch *watch)
{
    bool v1 = meters->oom_signal >= 0;
    watch->fd = v1 ? meters->oom_signal : meters->oom_counter;
    return watch->fd < 0 ? 0 : loop_add(watch, v1 ? EPOLLIN : EPOLLPRI);
}

bool cgroup_meters_ran_out(struct cgroup_meters *meters)
{
    /* Version 1 signals before it kills and counts, so that one kill is not to be reported again. */
    eventfd_t signals = 0;
    eventfd_read(meters->oom_signal, &signals);
    /* It also signals the cgroup's removal. */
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
