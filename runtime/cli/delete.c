#include <errno.h>
#include <sys/socket.h>

#include "base/log.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/ending.h"

/* A creator or a start that is stuck in a hook holds the lock, and must not keep --force waiting. */
#define LOCK_TIMEOUT (2 * SECOND)

static const char help[] = "Usage: csbx [FLAG...] delete [--force] ID\n"
                           "\n"
                           "Removes a container that has stopped, or has not been started.\n"
                           "\n"
                           "  -f, --force  remove it in any state, and kill it first\n";

/* Without a record, the control socket still tells which process the broker is. */
static void find_broker(struct container *container)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (container_connect(container, &(struct error){0}) ||
        getsockopt(container->control, SOL_SOCKET, SO_PEERCRED, &peer, &size))
        return;
    container->record.broker = host_process_find(peer.pid);
    container->record.phase = CONTAINER_RUNNING;
}

/* Unlike `down` this does not fail for a result that is lost, but it says so. */
static int remove_container(struct container *container, struct error *error)
{
    if (*container->record.durable && container->record.phase == CONTAINER_RUNNING &&
        !container_signal(container, SIGKILL, true, error) && sandbox_has_lost_results(container))
        log_warning("the sandbox %s did not write all of its results", container->state.id);
    return container_delete(container, error);
}

static int delete_by_force(struct container *container, const char *root, const char *id, struct error *error)
{
    int err = container_open(container, root, id, error);
    if (err == -ENOENT || (!err && state_lock(&container->state, LOCK_TIMEOUT) == -ENOENT))
        return 0;
    if (err)
        return err;
    /* With no record at all, nothing had been made yet, and the cgroup's name is not this container's. */
    if (container_read(container, error) == -ENOENT && container_connect(container, error))
        return state_remove(&container->state, error);
    if (!container->record.broker.pid)
        find_broker(container);
    return remove_container(container, error);
}

int cli_delete(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    bool force = false;
    const struct cli_flag flags[] = {{"force", 'f', .given = &force}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    const char *id = argv[optind];
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    if (force)
        return delete_by_force(&container, options->state_root, id, error);
    if (container_load(&container, options->state_root, id, CONTAINER_LOCKED, error))
        return -error->code;
    enum container_status status = container_status(&container);
    if (status != CONTAINER_STOPPED && status != CONTAINER_CREATED)
        return error_set(error, EBUSY, "cannot delete container %s that is not stopped: %s", id,
                         container_status_name(status));
    return remove_container(&container, error);
}
