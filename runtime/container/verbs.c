#include <errno.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/unix_socket.h"
#include "base/waiting.h"
#include "runtime/container/container.h"
#include "runtime/container/durable.h"

/* Time for a broker to finish its output and its records, before it is killed too. */
#define ORDERLY_END (3 * SECOND)
/* Time for a lasting sandbox's broker that no longer answers, as while it syncs a large file of changes. */
#define SILENT_END (60 * SECOND)

static int not_running(struct error *error)
{
    return error_set(error, ESRCH, "container not running");
}

int container_connect(struct container *container, struct error *error)
{
    if (container->control >= 0)
        return 0;
    int connection = unix_socket_connect(container->state.directory, STATE_CONTROL, SOCK_SEQPACKET);
    if (connection == -ECONNREFUSED || connection == -ENOENT || container->state.directory < 0)
        return not_running(error);
    if (connection < 0)
        return error_system(error, -connection, "cannot connect to the container's broker");
    container->control = connection;
    return 0;
}

static int ask(struct container *container, struct control_request request, int64_t timeout,
               struct error *error)
{
    return container_connect(container, error) ?: control_ask(container->control, request, timeout, error);
}

int container_tell(struct container *container, const struct control_request *request, struct error *error)
{
    if (!container->record.paused || *container->record.durable)
        return ask(container, *request, CONTROL_TIMEOUT, error);
    return container_connect(container, error) ?: control_send(container->control, *request, -1, error);
}

/* The broker of a lasting sandbox must go on keeping its deadline, so there the guests are only held. */
static int set_frozen(const struct container *container, bool frozen, struct error *error)
{
    int err = *container->record.durable ? 0 : cgroups_freeze(&container->cgroups, frozen, error);
    return err == -EOPNOTSUPP ? 0 : err;
}

/* A process that cgroup v1 has frozen does not die until it is thawed. */
static int kill_broker(const struct container *container, int broker, struct error *error)
{
    if (pidfd_send_signal(broker, SIGKILL, NULL, 0) && errno != ESRCH)
        return error_system(error, errno, "cannot kill the container's broker");
    set_frozen(container, false, error);
    if (!waiting_for_input(broker, CONTROL_TIMEOUT))
        return error_set(error, ETIMEDOUT, "container init still running");
    return 0;
}

/* A broker that answers is still writing the results, and itself bounds the time that the sentry takes. */
static int await_results(struct container *container, int broker, struct error *error)
{
    const struct control_request ping = {.type = CONTROL_SIGNAL};
    do {
        if (waiting_for_input(broker, ORDERLY_END))
            return 0;
    } while (!ask(container, ping, CONTROL_TIMEOUT, error));
    return waiting_for_input(broker, SILENT_END) ? 0 : kill_broker(container, broker, error);
}

/* By a signal, which reaches the broker also when the state root has been wiped. */
int container_end_lasting(struct container *container, struct error *error)
{
    AUTO_CLOSE int broker = host_process_open(container->record.broker);
    if (broker < 0)
        return broker == -ESRCH ? 0 : error_system(error, -broker, "cannot find the container's broker");
    if (container->record.phase == CONTAINER_CREATING || pidfd_send_signal(broker, SIGTERM, NULL, 0))
        return kill_broker(container, broker, error);
    /* Somebody may have stopped it. */
    pidfd_send_signal(broker, SIGCONT, NULL, 0);
    return await_results(container, broker, error);
}

/* Returns once the broker has exited, which it is first given the chance to do by itself. */
static int stop(struct container *container, struct error *error)
{
    AUTO_CLOSE int broker = host_process_open(container->record.broker);
    if (broker < 0)
        return broker == -ESRCH ? 0 : error_system(error, -broker, "cannot find the container's broker");
    struct control_request request = {.type = CONTROL_SIGNAL, .number = SIGKILL};
    bool asked = container->record.phase != CONTAINER_CREATING && !container_connect(container, error) &&
                 !control_send(container->control, request, -1, error);
    if (*container->record.durable && container->record.phase == CONTAINER_RUNNING)
        return container_end_lasting(container, error);
    set_frozen(container, false, error);
    return asked && waiting_for_input(broker, ORDERLY_END) ? 0 : kill_broker(container, broker, error);
}

int container_start(struct container *container, struct error *error)
{
    static const char *const refusals[] = {
        [CONTAINER_CREATING] = "a container that is still being created",
        [CONTAINER_RUNNING] = "an already running container",
        [CONTAINER_PAUSED] = "a container in the paused state",
        [CONTAINER_STOPPED] = "a container that has stopped",
    };
    enum container_status status = container_status(container);
    if (status != CONTAINER_CREATED)
        return error_set(error, EINVAL, "cannot start %s", refusals[status]);
    if (!container->config->process.args.count)
        return error_set(error, EINVAL, "cannot start a container whose config.json has no process");
    if (container_connect(container, error))
        return -error->code;

    struct hook_state state = container_hook_state(container, CONTAINER_CREATED);
    if (hooks_run_inside(&state, container->control, error)) {
        stop(container, &(struct error){0});
        return -error->code;
    }
    int err = ask(container, (struct control_request){.type = CONTROL_START}, CONTROL_TIMEOUT, error);
    /* A start that was killed may have got no further than the broker. */
    if (err && err != -EALREADY)
        return err;
    container->record.phase = state.status = CONTAINER_RUNNING;
    if (container_save(container, error) || err)
        return -error->code;
    state_unlock(&container->state);
    return hooks_run(&state, OCI_HOOK_POSTSTART, error);
}

int container_signal(struct container *container, int signal, bool all, struct error *error)
{
    enum container_status status = container_status(container);
    if (status == CONTAINER_STOPPED && all)
        return 0;
    if (status == CONTAINER_STOPPED || (status == CONTAINER_CREATING && signal != SIGKILL))
        return not_running(error);
    if (signal == SIGKILL)
        return stop(container, error);
    struct control_request request = {.type = all ? CONTROL_SIGNAL_ALL : CONTROL_SIGNAL, .number = signal};
    int err = container_tell(container, &request, error);
    return err == -ESRCH && all ? 0 : err;
}

static int unpause(struct container *container, struct error *error)
{
    int err = set_frozen(container, false, error);
    if (!err)
        err = ask(container, (struct control_request){.type = CONTROL_RELEASE}, CONTROL_TIMEOUT, error);
    if (err)
        return err;
    container->record.paused = false;
    return container_save(container, error);
}

int container_pause(struct container *container, struct error *error)
{
    enum container_status status = container_status(container);
    if (*container->record.durable && status == CONTAINER_PAUSED)
        return error_set(error, EALREADY, "the sandbox %s is paused already", container->state.id);
    if (status != CONTAINER_CREATED && status != CONTAINER_RUNNING)
        return not_running(error);
    /* Recorded first, so that `resume` can undo a pause that was killed half way. */
    container->record.paused = true;
    int err = container_save(container, error);
    if (!err)
        err = ask(container, (struct control_request){.type = CONTROL_HOLD}, CONTROL_TIMEOUT, error);
    if (!err)
        err = set_frozen(container, true, error);
    if (err)
        unpause(container, &(struct error){0});
    return err;
}

int container_resume(struct container *container, struct error *error)
{
    enum container_status status = container_status(container);
    if (*container->record.durable && status == CONTAINER_STOPPED)
        return not_running(error);
    if (*container->record.durable && status != CONTAINER_PAUSED)
        return error_set(error, EALREADY, "the sandbox %s is not paused", container->state.id);
    if (status != CONTAINER_PAUSED)
        return error_set(error, EINVAL, "container not paused");
    return unpause(container, error);
}

int container_delete(struct container *container, struct error *error)
{
    int err = stop(container, error);
    if (!err && container->child > 0) {
        kill(container->child, SIGKILL);
        waitpid(container->child, NULL, 0);
        container->child = 0;
    }
    if (!err)
        scratch_remove(&container->scratch);
    if (!err)
        err = cgroups_destroy(&container->cgroups, error);
    if (!err)
        err = durable_remove(container, error);
    if (!err && container->state.directory >= 0)
        err = state_remove(&container->state, error);
    if (err || !container->config)
        return err;
    state_unlock(&container->state);
    struct hook_state state = container_hook_state(container, CONTAINER_STOPPED);
    return hooks_run(&state, OCI_HOOK_POSTSTOP, error);
}
