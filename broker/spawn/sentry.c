#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mounts.h"
#include "broker/spawn/privileges.h"
#include "broker/spawn/sentry_filter.h"
#include "broker/spawn/spawn.h"
#include "runtime/container/namespaces/namespaces.h"
#include "sentry/boot/rules.h"

/*
 * Enough to act for any guest user on the files of its mounts. Its power over the guests themselves comes
 * from owning their user namespace.
 */
#define SENTRY_CAPABILITIES \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) | CAPABILITY(CAP_FSETID))

static int close_all_but_given(const struct sentry_setup *setup, int own_fds)
{
    const int single[] = {
        own_fds,
        log_fd(),
        setup->broker,
        setup->network,
        setup->terminal,
        setup->strace,
        setup->root,
        setup->scratch,
        setup->shared_backing,
        setup->dev_backing,
        setup->resources.shared_usage ? setup->resources.anonymous_tmpfs : -1,
        setup->policy->changes ? setup->changes.pipe : -1,
        setup->audit.ring ? setup->audit.doorbell : -1,
    };
    AUTO_BUFFER struct buffer keep = BUFFER_INIT(GIB);
    buffer_append(&keep, single, sizeof(single));
    buffer_append(&keep, setup->stdio, sizeof(setup->stdio));
    if (setup->preserved_count)
        buffer_append(&keep, setup->preserved, setup->preserved_count * sizeof(*setup->preserved));
    buffer_append(&keep, setup->injection_sockets, sizeof(setup->injection_sockets));
    if (setup->resources.shared_usage)
        buffer_append(&keep, setup->resources.meters, sizeof(setup->resources.meters));
    buffer_append(&keep, setup->system_files, sizeof(setup->system_files));
    buffer_append(&keep, setup->mounts, setup->config->mount_count * sizeof(*setup->mounts));
    return keep.failed ? -ENOMEM : fd_close_others((int *)(void *)keep.data, keep.size / sizeof(int));
}

/*
 * In a user namespace capabilities count only for files whose owner and group are both mapped. With the first
 * process's ids, where those are mapped, the sentry can still use that user's own files.
 */
static void act_as_first_user(const struct oci_config *config)
{
    if (!config->namespaces[OCI_NAMESPACE_USER].given)
        return;
    setfsgid(config->process.gid);
    setfsuid(config->process.uid);
}

static int confine(const struct sentry_setup *setup)
{
    if (unshare(SPAWN_NAMESPACES))
        return -errno;
    /* Its working directory is its own fd directory and nothing else of /proc: see sentry/fs/host_io.h. */
    int own_fds = mounts_detach("/proc/self/fd", false, 0);
    int err = own_fds < 0 ? own_fds : close_all_but_given(setup, own_fds) ?: mounts_pivot_to_empty_root();
    if (err)
        return err;
    act_as_first_user(setup->config);
    /* With the console as its controlling terminal it hears of resizes. */
    if (fchdir(own_fds) || setsid() < 0 || (setup->terminal >= 0 && ioctl(setup->terminal, TIOCSCTTY, 0)) ||
        prctl(PR_SET_NAME, "csbx-sentry") || prctl(PR_SET_DUMPABLE, 0))
        return -errno;
    /* Guests' timeouts are its timers, and already pay for a second wake-up. */
    prctl(PR_SET_TIMERSLACK, 1);
    return privileges_limit(SENTRY_CAPABILITIES);
}

static int run_sentry(const struct sentry_setup *setup)
{
    struct sentry_message failure = {.type = MESSAGE_FAILED};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int err = rules_survey(setup) ?: confine(setup);
    if (!err)
        return sentry_run(setup, sentry_filter_install);
    error_system(&failure.error, -err, "cannot confine the sentry");
    fd_send(setup->broker, &failure, sizeof(failure), -1);
    /* An exit before the broker's first message would kill the spawner under its hands, and hide the reason.
     */
    fd_receive(setup->broker, &failure, sizeof(failure), NULL);
    return 1;
}

int spawn_sentry(struct sentry_setup *setup, pid_t *pid, struct error *error)
{
    setup->injection_sockets[0] = setup->injection_sockets[1] = -1;
    /* Not datagram sockets, which can send to any abstract address of the broker's network namespace. */
    if (!setup->options.notify &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, setup->injection_sockets))
        return error_system(error, errno, "socketpair");
    *pid = unshare(CLONE_NEWPID) ? -1 : fork_with(0);
    if (*pid < 0)
        return error_system(error, errno, "cannot fork the sentry");
    if (!*pid)
        _exit(run_sentry(setup));
    fd_close(&setup->broker);
    fd_close(&setup->network);
    return 0;
}
