#include "sentry/kernel/limits/rlimits.h"

#include <errno.h>

#include "base/fd.h"

static bool is_enforced_by_host(int resource)
{
    return resource == RLIMIT_AS || resource == RLIMIT_DATA || resource == RLIMIT_STACK ||
           resource == RLIMIT_CPU || resource == RLIMIT_MEMLOCK || resource == RLIMIT_SIGPENDING;
}

static int set_on_host(const struct process *process, int resource, struct rlimit limit)
{
    struct rlimit host;
    if (prlimit(process->host_pid, resource, NULL, &host))
        return -errno;
    /*
     * The sentry could not raise the host's hard limit again, so it lowers it only where that means SIGKILL.
     */
    if (resource == RLIMIT_CPU)
        host.rlim_max = MIN(host.rlim_max, limit.rlim_max);
    host.rlim_cur = MIN(limit.rlim_cur, host.rlim_max);
    return (int)errno_result(prlimit(process->host_pid, resource, &host, NULL));
}

int process_set_limit(struct process *process, int resource, struct rlimit limit)
{
    int err = is_enforced_by_host(resource) && !process->zombie ? set_on_host(process, resource, limit) : 0;
    if (!err)
        process->limits[resource] = limit;
    return err;
}
