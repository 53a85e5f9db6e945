/*
 * The broker's main sequence, and its list of modules. Each module is prepared while the host's file systems
 * are visible, adds to `kept` the descriptors that it needs after pivot_root, and is then started on the
 * event loop (base/loop.h).
 */
#include "broker/broker.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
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
#include "broker/control/server.h"
#include "broker/control/workload.h"
#include "broker/limits/ceilings.h"
#include "broker/limits/lifetime.h"
#include "broker/limits/watchdog.h"
#include "broker/proxy/process.h"
#include "broker/results/changes_file.h"
#include "broker/results/messages.h"
#include "broker/results/outcome.h"
#include "broker/results/output_end.h"
#include "broker/spawn/procfs_relay.h"
#include "protocol/exit_status.h"

static struct {
    struct buffer kept;
    struct loop_watch signals;
    int network_channel;
    int *copier; /* the socket to whoever copies the streams */
    bool is_job; /* started by `do`: as in a shell's job, terminal signals reach all processes */
} broker = {.kept.limit = MIB};

static void keep(const int *fds, size_t count)
{
    buffer_append(&broker.kept, fds, count * sizeof(*fds));
}

int broker_prepare(struct broker_setup *setup, struct error *error)
{
    int ends[2];
    broker.copier = setup->copier;
    keep((int[]){setup->creator, setup->listener, log_fd(), *setup->copier, setup->report_copy}, 5);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    broker.network_channel = ends[0];
    setup->sandbox.network = ends[1];
    keep(&broker.network_channel, 1);

    lifetime_prepare(&setup->sandbox, setup->first_timeout);
    int err = outcome_prepare(&setup->sandbox, workload_kill, setup->report_copy, &broker.kept, error);
    if (!err && lifetime_is_lasting())
        err = messages_prepare(&broker.kept, error);
    if (!err)
        err = audit_sink_prepare(&setup->sandbox, &setup->sandbox.audit, &broker.kept, error);
    if (!err)
        err = ceilings_prepare(&setup->sandbox, &setup->meters, setup->listener >= 0, &broker.kept, error);
    if (!err)
        err = changes_file_prepare(&setup->sandbox, &setup->sandbox.changes, &broker.kept, error);
    if (!err)
        err = proxy_prepare(&setup->sandbox, &broker.kept, error);
    return err;
}

/* Prepares the modules that need the sentry to be running. */
static int prepare_late_modules(struct broker_setup *setup, struct error *error)
{
    int err = broker_network_prepare(&setup->network, error);
    keep((int[]){setup->network.fd_directory, setup->network.proc_net}, 2);
    return err;
}

static int start_modules(struct broker_setup *setup, struct error *error)
{
    int err = workload_serve(error);
    if (!err)
        err = messages_start(error);
    if (!err)
        err = audit_sink_start(error);
    if (!err)
        err = changes_file_start(error);
    if (!err)
        err = proxy_start(error);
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
    lifetime_start();
    messages_flush();
    workload_start();
    return 0;
}

void broker_update(const struct resource_limits *change)
{
    ceilings_update(change);
}

/* `failure` is NULL if the sandbox has ended by itself. Returns the exit status. */
static int finish_modules(const struct error *failure)
{
    messages_finish();
    ceilings_finish();
    broker_network_finish(!failure);
    proxy_finish();
    watchdog_stop();
    if (failure)
        return outcome_finish(failure->status ? failure->status : EXIT_SANDBOX_FAILED, 0, failure->text);
    output_end_await(broker.copier);
    if (workload_failure())
        log_error("%s", workload_failure());
    int lost = changes_file_finish();
    if (lost && lifetime_is_lasting())
        outcome_note_lost_changes();
    else if (lost && !workload_exit_status())
        return outcome_finish(EXIT_SANDBOX_FAILED, 0, "the changes could not be written");
    return outcome_finish(workload_exit_status(), workload_exit_signal(), workload_failure());
}

static int close_all_but_kept(void)
{
    /* fd_close_others() sorts its argument, so it gets a copy. */
    AUTO_FREE int *fds = broker.kept.failed ? NULL : memory_copy(broker.kept.data, broker.kept.size);
    return fds ? fd_close_others(fds, broker.kept.size / sizeof(*fds)) : -ENOMEM;
}

static int enter_root(struct broker_setup *setup, int view, struct error *error)
{
    if (prepare_late_modules(setup, error))
        return -error->code;
    keep((int[]){workload_descriptor(), workload_guest_procfs()}, 2);
    procfs_relay_keep(&broker.kept);
    int err = mounts_pivot(view) ?: close_all_but_kept();
    return err ? error_system(error, -err, "cannot enter the root file system") : 0;
}

/* The broker enters its root while the sentry is still looking for the program. */
static int create(struct broker_setup *setup, int view, struct error *error)
{
    const struct policy_ceilings *ceilings = &setup->sandbox.policy->ceilings;
    int err = watchdog_prepare(ceilings->timeout ? ceilings->timeout + ceilings->kill_after : 0, error);
    if (!err)
        err = workload_create(&setup->sandbox, error);
    if (!err)
        err = enter_root(setup, view, error);
    if (!err)
        err = workload_await_creation(error);
    if (watchdog_has_fired())
        return error_set(error, ETIMEDOUT,
                         "the sandbox was not ready in time; a larger --timeout allows more");
    /* A detached container may wait for `start` for as long as its engine likes. */
    if (setup->detached)
        watchdog_stop();
    return err;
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
        workload_reap();
    else if (info.ssi_pid || lifetime_signal(number))
        return;
    else if (of_terminal && broker.is_job)
        workload_signal_all(number);
    else
        workload_signal(number);
}

static int start_serving(struct broker_setup *setup, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    if (setup->sandbox.policy->ceilings.timeout)
        sigdelset(&all, WATCHDOG_SIGNAL);
    broker.is_job = setup->sandbox.options.init;
    broker.signals = (struct loop_watch){signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), on_signal};
    int err = broker.signals.fd < 0 || prctl(PR_SET_PDEATHSIG, 0) ? -errno : loop_init();
    if (!err)
        err = loop_add(&broker.signals, EPOLLIN);
    return err ? error_system(error, -err, "cannot start the broker") : start_modules(setup, error);
}

int broker_create(struct broker_setup *setup, int view, struct error *error)
{
    return create(setup, view, error) ?: start_serving(setup, error);
}

int broker_refuse(const struct broker_setup *setup, struct error *error)
{
    outcome_explain(&audit_sink_counters()->latest, error);
    /* Finish before replying: the creator kills the broker as soon as it learns of the failure. */
    int status = finish_modules(error);
    /* To the creator, ESRCH means that the broker itself has gone. */
    error->code = error->code == ESRCH ? ECHILD : error->code;
    control_reply(setup->creator, error, 0);
    return status;
}

int broker_serve(const struct broker_setup *setup, bool *failed)
{
    struct error error = {0};
    int err = 0;
    control_reply(setup->creator, NULL, 0);
    while (!err && !workload_has_ended())
        err = loop_turn();
    *failed = err;
    if (!err)
        return finish_modules(NULL);
    error_system(&error, -err, "the broker failed, and the container with it");
    log_error("%s", error.text);
    return finish_modules(&error);
}
