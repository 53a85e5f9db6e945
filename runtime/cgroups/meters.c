/* Opening the files of a cgroup that the broker and the sentry keep. */
#include "runtime/cgroups/meters.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "runtime/cgroups/files.h"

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
