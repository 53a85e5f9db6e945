#include "runtime/container/broker_process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mounts.h"
#include "broker/control/server.h"
#include "protocol/output_drain.h"
#include "runtime/cgroups/meters.h"
#include "runtime/mounts/setup.h"
#include "runtime/mounts/sources.h"

/*
 * The broker reads what guests send, so it is not to hold the secrets that the caller's variables may have.
 */
static void forget_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}

/* Closes the descriptors that belong to the creator, and leaves its session. */
static int leave_creator(struct broker_process *process, struct error *error)
{
    struct broker_setup *setup = &process->broker;
    const struct sandbox_setup *sandbox = &setup->sandbox;
    forget_environment();
    /* Until it serves its creator's connection, the broker would not notice that one's death. */
    if (setsid() < 0 || prctl(PR_SET_NAME, "csbx-broker") || prctl(PR_SET_PDEATHSIG, SIGKILL))
        return error_system(error, errno, "cannot set up the broker");
    if (process->relayed && streams_fork_relay(process->relayed, error))
        return -error->code;
    setup->copier =
        process->relayed && process->relayed->relay ? &process->relayed->lifeline : &process->drain;

    AUTO_BUFFER struct buffer kept = BUFFER_INIT(MIB);
    const int single[] = {
        setup->creator,     setup->listener,   process->log,    *setup->copier,
        setup->report_copy, sandbox->terminal, sandbox->strace, process->cgroups->oom_signal ?: -1};
    buffer_append(&kept, single, sizeof(single));
    buffer_append(&kept, sandbox->stdio, sizeof(sandbox->stdio));
    if (sandbox->preserved_count)
        buffer_append(&kept, sandbox->preserved, sandbox->preserved_count * sizeof(*sandbox->preserved));
    buffer_append(&kept, &sandbox->snapshot, sizeof(sandbox->snapshot));
    mount_sources_keep(&kept);
    int err = kept.failed ? -ENOMEM : fd_close_others((int *)(void *)kept.data, kept.size / sizeof(int));
    return err ? error_system(error, -err, "cannot set up the broker") : 0;
}

static int open_meters(struct broker_process *process, struct error *error)
{
    struct sandbox_setup *sandbox = &process->broker.sandbox;
    sandbox->resources.limits = cgroups_resource_limits(process->cgroups, &sandbox->config->resources);
    cgroups_open_meters(process->cgroups, sandbox->resources.meters);
    return cgroup_meters_open(&process->broker.meters, process->cgroups, error);
}

bool broker_waits_for_hooks(const struct oci_config *config)
{
    return config->hooks[OCI_HOOK_PRESTART].count || config->hooks[OCI_HOOK_CREATE_RUNTIME].count;
}

static int run_hooks(struct broker_process *process, struct error *error)
{
    const struct broker_setup *setup = &process->broker;
    struct control_request done;
    if (broker_waits_for_hooks(setup->sandbox.config) &&
        (control_reply(setup->creator, NULL, 0) ||
         fd_receive(setup->creator, &done, sizeof(done), NULL) <= 0))
        return error_set(error, EPIPE, "the container's creator has gone");
    process->hook_state.pid = getpid();
    return hooks_run(&process->hook_state, OCI_HOOK_CREATE_CONTAINER, error);
}

/*
 * The sentry holds files of the cgroup, and could open them anew for writing: that resets the processor time.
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

/* `*view` becomes the root that the broker is to have, or stays -1 for an empty one. */
static int prepare(struct broker_process *process, int *view, struct error *error)
{
    int err = leave_creator(process, error) ?: open_meters(process, error) ?: broker_prepare(&process->broker, error);
    /* Only now, so that the broker's files on the host get the user's umask. */
    umask(0);
    /* Even after a failure: with a message left unread, the creator would get ECONNRESET and not the reason.
     */
    struct error ignored;
    int unconfirmed = mount_sources_await_confirmation(process->broker.creator, err ? &ignored : error);
    if (!err)
        err = unconfirmed ?: mount_setup_prepare(&process->broker.sandbox, view, error);
    if (!err)
        err = run_hooks(process, error);
    return err ? err : seal_cgroups(process->cgroups, error);
}

int broker_process_run(struct broker_process *process)
{
    struct error error = {0};
    int view = -1;
    log_redirect(process->log);
    log_set_timeout(DRAIN_MESSAGE_GRACE);
    if (prepare(process, &view, &error) || broker_create(&process->broker, view, &error))
        return broker_refuse(&process->broker, &error);
    bool failed;
    int status = broker_serve(&process->broker, &failed);
    /* The broker's exit would kill the relay, whose log has not ended while the broker holds it. */
    fd_close(&process->log);
    if (process->relayed && !failed)
        streams_finish_relay(process->relayed, DRAIN_GRACE);
    return status;
}
