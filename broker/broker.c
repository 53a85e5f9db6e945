/*
 * The broker's life, and its list of modules. A module is prepared while the host's file systems are in view,
 * adds to `kept` the descriptors that it needs after the pivot, and is then started on base/loop.
 */
#include "broker/broker.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/mounts.h"
#include "broker/audit/sink.h"
#include "broker/confinement.h"
#include "broker/control/sandbox.h"
#include "broker/limits/ceilings.h"
#include "broker/limits/watchdog.h"
#include "broker/results/changes_file.h"
#include "broker/results/outcome.h"
#include "broker/results/output_end.h"
#include "broker/spawn/procfs_relay.h"
#include "protocol/control.h"
#include "protocol/exit_status.h"
#include "runtime/mounts/setup.h"
#include "runtime/mounts/sources.h"

static struct {
    struct buffer kept;
    struct loop_watch signals;
    int network_channel;
    int *copier; /* the socket to whoever copies the streams */
    bool is_job; /* of `do`, which stands for a shell's job: a terminal's signals reach all its processes */
} broker = {.kept.limit = MIB};

static void keep(const int *fds, size_t count)
{
    buffer_append(&broker.kept, fds, count * sizeof(*fds));
}

/* Before the mounts are made and the sentry is forked. */
static int prepare_early_modules(struct broker_setup *setup, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    broker.network_channel = ends[0];
    setup->sentry.network = ends[1];
    keep(&broker.network_channel, 1);

    int err = outcome_prepare(&setup->sentry, sandbox_kill, setup->report_copy, &broker.kept, error);
    if (!err)
        err = audit_sink_prepare(&setup->sentry, &setup->sentry.audit, &broker.kept, error);
    if (!err)
        err = ceilings_prepare(&setup->sentry, setup->cgroups, setup->listener >= 0, &broker.kept, error);
    if (!err)
        err = changes_file_prepare(&setup->sentry, &setup->sentry.changes, &broker.kept, error);
    return err;
}

/* Once the sentry is forked, which so has nothing of these. */
static int prepare_late_modules(struct broker_setup *setup, struct error *error)
{
    int err = broker_network_prepare(&setup->network, error);
    keep((int[]){setup->network.fd_directory, setup->network.proc_net}, 2);
    return err;
}

static int start_modules(struct broker_setup *setup, struct error *error)
{
    int err = sandbox_serve(error);
    if (!err)
        err = audit_sink_start(error);
    if (!err)
        err = changes_file_start(error);
    if (!err)
        err = broker_network_start(broker.network_channel, &setup->network, error);
    if (!err)
        err = control_serve(setup->creator, setup->listener, error);
    return err ? err : confinement_enter(&setup->network, error);
}

int broker_start_workload(struct error *error)
{
    broker_network_settle();
    outcome_job_started();
    watchdog_start();
    if (ceilings_start(error))
        return -error->code;
    sandbox_start();
    return 0;
}

void broker_update(const struct resource_limits *change)
{
    ceilings_update(change);
}

/* `failure` is NULL if the sandbox has ended by itself. Returns the exit status. */
static int finish_modules(const struct error *failure)
{
    ceilings_finish();
    broker_network_finish(!failure);
    watchdog_stop();
    if (failure)
        return outcome_finish(failure->status ? failure->status : EXIT_SANDBOX_FAILED, 0, failure->text);
    output_end_await(broker.copier);
    if (sandbox_failure())
        log_error("%s", sandbox_failure());
    if (changes_file_finish() && !sandbox_exit_status())
        return outcome_finish(EXIT_SANDBOX_FAILED, 0, "the changes could not be written");
    return outcome_finish(sandbox_exit_status(), sandbox_exit_signal(), sandbox_failure());
}

/* The sentry and the first guest start as copies of this process, and are to know nothing of the host's. */
static void forget_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}

static int close_all_but_kept(void)
{
    /* A copy, because it gets sorted. */
    AUTO_FREE int *fds = broker.kept.failed ? NULL : memory_copy(broker.kept.data, broker.kept.size);
    return fds ? fd_close_others(fds, broker.kept.size / sizeof(*fds)) : -ENOMEM;
}

/* Lets go of all that is the creator's. */
static int become_broker(struct broker_setup *setup, struct error *error)
{
    const struct sentry_setup *sentry = &setup->sentry;
    forget_environment();
    /* Until it serves its creator's connection, the broker would not notice that one's death. */
    if (setsid() < 0 || prctl(PR_SET_NAME, "csbx-broker") || prctl(PR_SET_PDEATHSIG, SIGKILL))
        return error_system(error, errno, "cannot set up the broker");
    if (setup->relayed && streams_fork_relay(setup->relayed, error))
        return -error->code;

    broker.copier = setup->relayed && setup->relayed->relay ? &setup->relayed->lifeline : &setup->drain;
    keep((int[]){setup->creator, setup->listener, setup->log, *broker.copier, setup->report_copy}, 5);
    size_t lasting = broker.kept.size;
    keep((int[]){sentry->terminal, sentry->strace, setup->cgroups->oom_signal ?: -1}, 3);
    keep(sentry->stdio, ARRAY_SIZE(sentry->stdio));
    keep(sentry->preserved, sentry->preserved_count);
    mount_sources_keep(&broker.kept);
    int err = close_all_but_kept();
    buffer_truncate(&broker.kept, lasting);
    return err ? error_system(error, -err, "cannot set up the broker") : 0;
}

bool broker_waits_for_hooks(const struct oci_config *config)
{
    return config->hooks[OCI_HOOK_PRESTART].count || config->hooks[OCI_HOOK_CREATE_RUNTIME].count;
}

static int run_hooks(struct broker_setup *setup, struct error *error)
{
    struct control_request done;
    if (broker_waits_for_hooks(setup->sentry.config) &&
        (control_reply(setup->creator, NULL, 0) ||
         fd_receive(setup->creator, &done, sizeof(done), NULL) <= 0))
        return error_set(error, EPIPE, "the container's creator has gone");
    setup->hook_state.pid = getpid();
    return hooks_run(&setup->hook_state, OCI_HOOK_CREATE_CONTAINER, error);
}

/* The sentry holds files of the cgroup, and could open them anew for writing: that resets the processor time.
 */
static int seal_cgroups(const struct cgroups *cgroups, struct error *error)
{
    const char *metered[] = {cgroups->directories[CGROUP_MEMORY], cgroups->directories[CGROUP_CPUACCT]};
    for (size_t i = 0; i < ARRAY_SIZE(metered); i++) {
        int err = metered[i] ? mounts_seal_around(metered[i]) : 0;
        if (err)
            return error_system(error, -err, "cannot make %s read-only for the sandbox", metered[i]);
    }
    return 0;
}

static int create_sandbox(struct broker_setup *setup, struct error *error)
{
    const struct policy_ceilings *ceilings = &setup->sentry.policy->ceilings;
    int err = watchdog_prepare(ceilings->timeout ? ceilings->timeout + ceilings->kill_after : 0, error);
    if (!err)
        err = sandbox_create(&setup->sentry, error);
    if (watchdog_has_fired())
        return error_set(error, ETIMEDOUT,
                         "the sandbox was not ready in time; a larger --timeout allows more");
    /* A detached container may wait for its start as long as its engine likes. */
    if (setup->relayed)
        watchdog_stop();
    return err;
}

static int create(struct broker_setup *setup, struct error *error)
{
    int view = -1;
    int err = become_broker(setup, error);
    if (!err)
        err = prepare_early_modules(setup, error);
    /* Only now, since the modules' files on the host get the user's. */
    umask(0);
    if (!err)
        err = mount_setup_prepare(&setup->sentry, &view, error);
    if (!err)
        err = run_hooks(setup, error);
    if (!err)
        err = seal_cgroups(setup->cgroups, error);
    if (!err)
        err = create_sandbox(setup, error);
    if (!err)
        err = prepare_late_modules(setup, error);
    if (err)
        return err;
    keep((int[]){sandbox_descriptor(), sandbox_guest_procfs()}, 2);
    procfs_relay_keep(&broker.kept);
    err = mounts_pivot(view) ?: close_all_but_kept();
    return err ? error_system(error, -err, "cannot enter the root file system") : 0;
}

/* A sender outside the broker's pid namespace has no pid here. */
static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    int number = (int)info.ssi_signo;
    bool of_terminal = number == SIGINT || number == SIGQUIT || number == SIGHUP;
    if (number == SIGCHLD)
        sandbox_reap();
    else if (!info.ssi_pid && of_terminal && broker.is_job)
        sandbox_signal_all(number);
    else if (!info.ssi_pid)
        sandbox_signal(number);
}

static int start_serving(struct broker_setup *setup, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    if (setup->sentry.policy->ceilings.timeout)
        sigdelset(&all, WATCHDOG_SIGNAL);
    broker.is_job = setup->sentry.options.init;
    broker.signals = (struct loop_watch){signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), on_signal};
    int err = broker.signals.fd < 0 || prctl(PR_SET_PDEATHSIG, 0) ? -errno : loop_init();
    if (!err)
        err = loop_add(&broker.signals, EPOLLIN);
    return err ? error_system(error, -err, "cannot start the broker") : start_modules(setup, error);
}

static int serve(struct error *error)
{
    int err = 0;
    while (!err && !sandbox_has_ended())
        err = loop_turn();
    if (!err)
        return 0;
    error_system(error, -err, "the broker failed, and the container with it");
    log_error("%s", error->text);
    return err;
}

int broker_run(struct broker_setup *setup)
{
    struct error error = {0};
    log_redirect(setup->log);
    if (setup->log == setup->sentry.terminal)
        log_set_line_end("\r\n");
    log_set_timeout(DRAIN_MESSAGE_GRACE);
    if (create(setup, &error) || start_serving(setup, &error)) {
        outcome_explain(&error);
        /* The creator kills the broker as soon as it knows. */
        int status = finish_modules(&error);
        /* To the creator, ESRCH means that the broker itself has gone. */
        error.code = error.code == ESRCH ? ECHILD : error.code;
        control_reply(setup->creator, &error, 0);
        return status;
    }
    control_reply(setup->creator, NULL, 0);
    int err = serve(&error);
    int status = finish_modules(err ? &error : NULL);
    /* The broker's exit would kill the relay, whose log has not ended while the broker holds it. */
    fd_close(&setup->log);
    if (setup->relayed && !err)
        streams_finish_relay(setup->relayed, DRAIN_GRACE);
    return status;
}
