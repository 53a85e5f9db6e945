/*
 * Processes started by exec. The sentry's reports on them are believed, since it could cause whatever it
 * reports.
 */
#include <errno.h>
#include <signal.h>

#include "base/fd.h"
#include "broker/control/workload_internal.h"
#include "protocol/exit_status.h"
#include "protocol/flat_process.h"

static struct list execs = LIST_INIT(execs);
static uint64_t last_id;

static size_t list_streams(const struct guest_streams *streams, int *out)
{
    size_t count = 0;
    if (streams->terminal >= 0)
        out[count++] = streams->terminal;
    for (int fd = 0; streams->terminal < 0 && fd < 3; fd++)
        out[count++] = streams->stdio[fd];
    for (size_t i = 0; i < streams->preserved_count; i++)
        out[count++] = streams->preserved[i];
    return count;
}

int workload_send_process(const struct sentry_message *request, int flat, const struct guest_streams *streams)
{
    int fds[3 + GUEST_MAX_PRESERVED];
    if (streams->preserved_count > GUEST_MAX_PRESERVED)
        return -EINVAL;
    return channel_send_with(fds, list_streams(streams, fds), request, flat);
}

int workload_exec(struct workload_exec *exec, const struct oci_process *process,
                  const struct guest_streams *streams, struct error *error)
{
    if (!workload_is_running())
        return error_set(error, ESRCH, "cannot exec in a stopped container");
    if (streams->preserved_count > GUEST_MAX_PRESERVED)
        return error_set(error, EINVAL, "--preserve-fds: at most %d can be passed on", GUEST_MAX_PRESERVED);

    struct oci_process described = *process;
    described.terminal = streams->terminal >= 0;
    AUTO_CLOSE int flat = flat_process_write(&described);
    const struct sentry_message request = {.type = MESSAGE_EXEC, .id = ++last_id};
    int err = flat < 0 ? flat : workload_send_process(&request, flat, streams);
    if (err)
        return error_system(error, -err, "cannot pass the process to the sentry");
    exec->id = request.id;
    exec->running = false;
    list_append(&execs, &exec->link);
    return 0;
}

void workload_exec_signal(struct workload_exec *exec, int signal)
{
    channel_send(MESSAGE_SIGNAL_EXEC, signal, exec->id);
}

void workload_terminals_resized(void)
{
    channel_send(MESSAGE_RESIZED, 0, 0);
}

void workload_exec_forget(struct workload_exec *exec)
{
    list_remove(&exec->link);
    workload_exec_signal(exec, SIGKILL);
}

static struct workload_exec *find(uint64_t id)
{
    list_for_each (exec, &execs, struct workload_exec, link)
        if (exec->id == id)
            return exec;
    return NULL;
}

void workload_exec_handle(const struct sentry_message *message)
{
    struct workload_exec *exec = find(message->id);
    struct error failure;
    if (!exec || exec->running != (message->type == MESSAGE_EXITED))
        return;
    if (message->type == MESSAGE_STARTED) {
        exec->running = true;
        exec->started(exec, NULL);
    } else if (message->type == MESSAGE_FAILED) {
        list_remove(&exec->link);
        channel_take_error(message, &failure);
        exec->started(exec, &failure);
    } else {
        list_remove(&exec->link);
        exec->exited(exec, exit_status_of(message->number));
    }
}

void workload_exec_end_all(void)
{
    struct error failure = {0};
    error_set(&failure, ESRCH, "cannot exec in a stopped container");
    for (struct workload_exec *exec; (exec = list_first(&execs, struct workload_exec, link));) {
        list_remove(&exec->link);
        if (exec->running)
            exec->exited(exec, EXIT_SIGNAL_BASE + SIGKILL);
        else
            exec->started(exec, &failure);
    }
}
