#include "sentry/boot/execs.h"

#include <errno.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/flat_process.h"
#include "sentry/boot/launch.h"
#include "sentry/fs/tty/tty.h"

struct exec {
    struct list link;
    uint64_t id;
    struct launch launch;
    struct waiter exit;
    struct loop_job wind_up, report;
};

static int broker;
static struct list execs = LIST_INIT(execs);
/* Those of the next exec: a terminal or the three standard ones, and then the rest. */
static int streams[3 + GUEST_MAX_PRESERVED];
static size_t stream_count;

void execs_init(int broker_channel)
{
    broker = broker_channel;
}

void execs_add_stream(int fd)
{
    if (stream_count < ARRAY_SIZE(streams))
        streams[stream_count++] = fd;
    else
        fd_close(&fd);
}

struct process *execs_find(uint64_t id)
{
    list_for_each (exec, &execs, struct exec, link)
        if (exec->id == id)
            return exec->launch.process;
    return NULL;
}

static void report_exit(struct loop_job *job)
{
    struct exec *exec = container_of(job, struct exec, report);
    struct sentry_message message = {
        .type = MESSAGE_EXITED, .number = exec->launch.process->wait_status, .id = exec->id};
    fd_send(broker, &message, sizeof(message), -1);
    list_remove(&exec->link);
    process_put(exec->launch.process);
    memory_free(exec);
}

static void wind_up(struct loop_job *job)
{
    struct exec *exec = container_of(job, struct exec, wind_up);
    waiter_remove(&exec->exit);
    if (exec->launch.console)
        tty_console_close(exec->launch.console, &exec->report);
    else
        report_exit(&exec->report);
}

static void exited(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct exec, exit)->wind_up);
}

int execs_sort_streams(bool terminal, struct guest_streams *out)
{
    size_t standard = terminal ? 1 : 3;
    if (stream_count < standard)
        return -EINVAL;
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i] < 0)
            return -EMFILE;
    *out = (struct guest_streams){terminal ? streams[0] : -1,
                                  {streams[0], streams[1], streams[2]},
                                  streams + standard,
                                  stream_count - standard};
    return 0;
}

void execs_drop_streams(void)
{
    while (stream_count)
        fd_close(&streams[--stream_count]);
}

static int prepare(int fd, struct launch *launch, struct error *error)
{
    AUTO_FREE struct oci_process *process = NULL;
    struct guest_streams sorted;
    struct newborn newborn;
    int err = fd < 0 ? -EMFILE : flat_process_read(fd, &process);
    if (!err)
        err = execs_sort_streams(process->terminal, &sorted);
    if (err)
        return error_system(error, -err, "cannot pass the process to the sentry");
    err = platform_spawn(&newborn, error);
    return err ? err : launch_prepare(&newborn, process, &sorted, launch, error);
}

static int start(uint64_t id, int fd, struct error *error)
{
    struct exec *exec = memory_alloc(sizeof(*exec));
    if (!exec)
        return error_system(error, ENOMEM, "cannot start a process");
    int err = prepare(fd, &exec->launch, error);
    if (err) {
        if (exec->launch.console)
            tty_console_close(exec->launch.console, NULL);
        process_put(exec->launch.process);
        memory_free(exec);
        return err;
    }
    exec->id = id;
    exec->exit = (struct waiter){.events = EVENTS_ALL, .wake = exited};
    exec->wind_up.run = wind_up;
    exec->report.run = report_exit;
    wait_queue_add(&exec->launch.process->exit_queue, &exec->exit);
    list_append(&execs, &exec->link);
    launch_start(&exec->launch);
    return 0;
}

void execs_start(uint64_t id, int fd)
{
    struct sentry_message answer = {.id = id};
    answer.type = start(id, fd, &answer.error) ? MESSAGE_FAILED : MESSAGE_STARTED;
    fd_close(&fd);
    execs_drop_streams();
    fd_send(broker, &answer, sizeof(answer), -1);
}
