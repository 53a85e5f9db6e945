#include "sentry/boot/sentry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/seccomp.h"
#include "sentry/boot/execs.h"
#include "sentry/boot/launch.h"
#include "sentry/boot/launched_steps.h"
#include "sentry/boot/mount_tree.h"
#include "sentry/boot/platform_callbacks.h"
#include "sentry/boot/rules.h"
#include "sentry/boot/services.h"
#include "sentry/fs/changes/changes.h"
#include "sentry/fs/hostfs/hostfs.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/callbacks.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/hold.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/memory/greedy_step.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/worker.h"
#include "sentry/net/link/drain.h"
#include "sentry/net/net.h"
#include "sentry/platform/platform.h"
#include "sentry/syscalls/dispatch.h"
#include "sentry/syscalls/strace.h"

#define GRACE_CHECK_INTERVAL (10 * MILLISECOND)

static void end_init_unless_in_grace(struct timer *timer);

static struct loop_watch broker, resizes;
static struct timer grace_check = {.expire = end_init_unless_in_grace};
static struct launch first;
static uint64_t hold_id;
static bool broker_gone, in_grace;
static bool grace_awaits_all; /* there is no command, whose exit would start the wait for the others */

static int tell_broker(struct sentry_message message, int fd)
{
    return fd_send(broker.fd, &message, sizeof(message), fd);
}

static void announce_held(void)
{
    tell_broker((struct sentry_message){.type = MESSAGE_HELD, .id = hold_id}, -1);
}

static void announce_loaded(void)
{
    tell_broker((struct sentry_message){.type = MESSAGE_LOADED}, -1);
}

static void start_first(void)
{
    struct task *task = process_leader(first.process);
    if (task && task->exec)
        task->exec->reports_end = true;
    launch_start(&first);
}

static void on_broker_message(struct loop_watch *watch, uint32_t events)
{
    struct sentry_message message;
    AUTO_CLOSE int fd = -1;
    if (fd_receive(broker.fd, &message, sizeof(message), &fd) != sizeof(message)) {
        broker_gone = true;
        return;
    }
    switch (message.type) {
    case MESSAGE_START:
        start_first();
        break;
    case MESSAGE_SIGNALLED:
        signal_notify(first.process);
        break;
    case MESSAGE_SIGNAL_ALL:
        in_grace |= message.id == 1;
        list_for_each (process, &kernel.processes, struct process, link)
            signal_send_from_outside(process, message.number);
        if (in_grace && grace_awaits_all)
            end_init_unless_in_grace(&grace_check);
        break;
    case MESSAGE_STREAM:
        execs_add_stream(fd_take(&fd));
        break;
    case MESSAGE_EXEC:
        execs_start(message.id, fd_take(&fd));
        break;
    case MESSAGE_SIGNAL_EXEC:
        signal_send_from_outside(execs_find(message.id), message.number);
        break;
    case MESSAGE_STEP:
        launched_steps_start((uint32_t)message.id, fd);
        break;
    case MESSAGE_SIGNAL_STEP_COMMAND:
    case MESSAGE_SIGNAL_STEP:
    case MESSAGE_STEP_VERDICT:
        launched_steps_signal(&message);
        break;
    case MESSAGE_END_GREEDY_STEP:
        greedy_step_end();
        break;
    case MESSAGE_RESIZED:
        tty_consoles_resized();
        break;
    case MESSAGE_HOLD:
        hold_id = message.id;
        hold_begin();
        break;
    case MESSAGE_SET_LIMITS:
        platform_regain_processors();
        resource_limits_update(&message.resources);
        break;
    case MESSAGE_LIMIT_DRAIN:
        drain_limit((int64_t)message.id);
        break;
    case MESSAGE_RELEASE:
        hold_end();
        break;
    case MESSAGE_CHANNEL:
        services_accept(message.number, fd_take(&fd));
        break;
    default:
        break;
    }
}

static void on_resize(struct loop_watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) > 0)
        tty_consoles_resized();
}

static void install_kernel_callbacks(const struct sentry_plan *plan)
{
    bool tracing = plan->strace >= 0;
    strace_start(plan->strace);
    kernel_callbacks_install(&(struct kernel_callbacks){
        .run_call = syscall_dispatch,
        .call_passed_on = tracing ? strace_passed_on : NULL,
        .call_finished = tracing ? strace_finished : NULL,
        .exec_ended = announce_loaded,
        .all_held = announce_held,
    });
}

static int start_subsystems(const struct sentry_plan *plan)
{
    uint64_t key[2];
    sigset_t resize;
    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    resizes = (struct loop_watch){signalfd(-1, &resize, SFD_NONBLOCK | SFD_CLOEXEC), on_resize};
    if (resizes.fd < 0 || getrandom(key, sizeof(key), 0) != sizeof(key))
        return -errno;
    hash_seed(key);
    hostfs_start_versions();
    resource_limits_init(&plan->resources);
    platform_count_exits(&resource_limits_shared_usage()->wants_exits,
                         &resource_limits_shared_usage()->exited_cpu_time);

    kernel.uid_mappings = plan->uid_mappings;
    kernel.gid_mappings = plan->gid_mappings;
    snprintf(kernel.hostname, sizeof(kernel.hostname), "%s", plan->hostname ? plan->hostname : "localhost");
    snprintf(kernel.domainname, sizeof(kernel.domainname), "%s",
             plan->domainname ? plan->domainname : "(none)");
    install_kernel_callbacks(plan);
    int err = loop_init();
    if (!err)
        err = loop_add(&broker, EPOLLIN);
    if (!err)
        err = loop_add(&resizes, EPOLLIN);
    if (!err)
        err = platform_callbacks_install(plan);
    if (!err)
        err = workers_start();
    return err ? err : net_init(plan->network, plan->options.host_sockets);
}

/* Guests may open as many host files as the sentry can. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int expect_from_broker(enum sentry_message_type type, int *number, int *fd, struct error *error)
{
    struct sentry_message message;
    if (fd_receive(broker.fd, &message, sizeof(message), fd) != sizeof(message) || message.type != type)
        return error_set(error, EPIPE, "the broker has gone");
    *number = message.number;
    return 0;
}

/*
 * The broker is in another pid namespace. So the pid is sent as a file's owner, which the host translates for
 * whoever asks with F_GETOWN.
 */
static int spawn_and_announce(struct newborn *newborn, struct error *error)
{
    int err = platform_spawn(newborn, error);
    if (err)
        return err;
    AUTO_CLOSE int label = eventfd(0, EFD_CLOEXEC);
    if (label < 0 || fcntl(label, F_SETOWN, newborn->host_pid))
        return error_system(error, errno, "cannot identify the workload's process");
    return tell_broker((struct sentry_message){.type = MESSAGE_SPAWNED}, label);
}

/* From here on the spawner executes its program and installs its filter, while the sentry builds the mounts.
 */
static int seize_spawner(struct error *error)
{
    int spawner = 0;
    int err =
        expect_from_broker(MESSAGE_SPAWNER, &spawner, NULL, error) ?: platform_seize_spawner(spawner, error);
    return err ? err : tell_broker((struct sentry_message){.type = MESSAGE_TRACING}, -1);
}

static bool others_remain(void)
{
    list_for_each (process, &kernel.processes, struct process, link)
        if (process != kernel.init && process != first.process && !process->zombie)
            return true;
    return false;
}

/* Under --kill-after a shell dies of SIGTERM at once, and it is its children that need the time. */
static void end_init_unless_in_grace(struct timer *timer)
{
    if (in_grace && others_remain())
        loop_arm(timer, clock_now() + GRACE_CHECK_INTERVAL);
    else
        signal_send_from_outside(kernel.init, SIGKILL);
}

static void end_init(struct waiter *waiter, uint32_t events)
{
    end_init_unless_in_grace(&grace_check);
}

static int prepare_first(const struct sentry_plan *plan, const struct newborn *newborn, struct error *error)
{
    static struct waiter exit = {.events = EVENTS_ALL, .wake = end_init};
    const struct guest_streams streams = plan->streams;
    int err = launch_prepare(newborn, &plan->process, &streams, &first, error);
    if (err)
        return err;
    tty_console_set_system(first.console);
    wait_queue_add(&first.process->exit_queue, &exit);

    /* Their other ends are to see the end of file as soon as guests let go of the copies. */
    for (int fd = 0; fd < 3; fd++)
        fd_close(&(int){streams.stdio[fd]});
    for (size_t i = 0; i < streams.preserved_count; i++)
        fd_close(&(int){streams.preserved[i]});
    return 0;
}

static int install_filter(const struct sentry_plan *plan, struct error *error)
{
    int err = filter_load(&plan->filter, SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH);
    return err ? error_system(error, -err, "cannot install the sentry's seccomp filter") : 0;
}

static int create(const struct sentry_plan *plan, struct error *error)
{
    struct fs_context *fs = NULL;
    int err = start_subsystems(plan);
    if (err)
        return error_system(error, -err, "cannot start the sentry");
    audit_start(plan);
    err = seize_spawner(error) ?: mount_tree_build(plan, &fs, error);
    if (!err)
        err = rules_start(plan, fs, error) ?: snapshot_mounts_end_setup(error);
    if (err)
        return err;
    launch_init(fs, plan->personality);
    execs_init(broker.fd);
    launched_steps_init(broker.fd);
    raise_descriptor_limit();

    struct newborn init, command;
    int procfs = -1;
    err = platform_await_spawner(error);
    if (!err && plan->options.init)
        err = spawn_and_announce(&init, error);
    if (!err && !plan->options.lasting)
        err = spawn_and_announce(&command, error);
    workers_await_start();
    if (!err)
        err = install_filter(plan, error);
    if (!err)
        err = expect_from_broker(MESSAGE_PROCFS, &(int){0}, &procfs, error);
    if (err)
        return err;
    host_view_init(procfs, plan->system_files);
    err = plan->options.init ? launch_idle_init(&init, error) : 0;
    if (err || !plan->options.lasting)
        return err ? err : prepare_first(plan, &command, error);
    first.process = process_get(kernel.init);
    grace_awaits_all = true;
    return 0;
}

int sentry_run(const struct sentry_plan *plan)
{
    struct error error = {.code = EPIPE, .text = "the broker has gone"};
    broker = (struct loop_watch){plan->broker, on_broker_message};
    if (create(plan, &error)) {
        tell_broker((struct sentry_message){.type = MESSAGE_FAILED, .error = error}, -1);
        return 1;
    }
    int err = tell_broker((struct sentry_message){.type = MESSAGE_CREATED}, -1);
    while (!err && !broker_gone &&
           !(kernel.init->zombie && tty_console_drained(first.console) && drain_is_over()))
        err = loop_turn();
    struct sentry_message finished = {MESSAGE_FINISHED, kernel.fatal_signal, .id = drain_finish()};
    if (!err && !broker_gone && plan->changes.pipe >= 0)
        changes_send(plan->changes.pipe, plan->changes.room);
    return err || broker_gone || tell_broker(finished, -1);
}
