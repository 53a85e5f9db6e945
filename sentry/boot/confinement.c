#include "sentry/boot/confinement.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/mounts.h"

/*
 * Enough to act for any guest user on the files of its mounts. Its power over the guests themselves comes
 * from owning their user namespace.
 */
#define SENTRY_CAPABILITIES \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) | CAPABILITY(CAP_FSETID))

/*
 * In a user namespace capabilities count only for files whose owner and group are both mapped. With the first
 * process's ids, where those are mapped, the sentry can still use that user's own files.
 */
static void act_as_first_user(const struct sentry_plan *plan)
{
    if (!plan->in_user_namespace)
        return;
    setfsgid(plan->process.gid);
    setfsuid(plan->process.uid);
}

int confinement_start(const struct sentry_plan *plan)
{
    /* Its working directory is its own fd directory and nothing else of /proc: see sentry/fs/host_io.h. */
    int own_fds = mounts_detach("/proc/self/fd", false, 0);
    int err = own_fds < 0 ? own_fds : mounts_pivot_to_empty_root();
    if (err)
        return err;
    act_as_first_user(plan);
    if (fchdir(own_fds) || prctl(PR_SET_DUMPABLE, 0))
        return -errno;
    return capabilities_limit(SENTRY_CAPABILITIES);
}
