/* The sandbox's creation, its signals and its end. */
#include "broker/control/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/loop.h"
#include "broker/control/steps.h"
#include "broker/control/workload_internal.h"
#include "broker/spawn/procfs_relay.h"
#include "broker/spawn/spawn.h"
#include "protocol/exit_status.h"

#define LAST_FAULT_SIGNAL SIGSEGV
/* How long the sentry may outlive workload_kill(). */
#define GRACE SECOND
/*
 * How long the sentry may wait for peers to take sent data, after the job has died of a signal or somebody
 * has asked it to end.
 */
#define DRAIN_AFTER_SIGNAL (3 * SECOND)
#define DRAIN_AFTER_REQUEST (GRACE / 4)

static struct {
    /* 0 once reaped. Unless an idle init has a command beside it, `init` is `first`. */
    pid_t sentry, init, first;
    int sentry_status, first_status;
    int procfs;
    bool finished; /* the sentry has sent MESSAGE_FINISHED */
    int fatal_signal;
    uint64_t undelivered;
    bool drain_cut_short;

    struct timer grace;
    /* The watchdog's signal handler reads these two. */
    _Atomic int64_t guests_ended_at, export_time;
    bool terminating, killed, sentry_killed;
    struct timer loading;
    void (*loaded)(void);
    void (*held)(void);
    uint64_t hold_id;
    bool paused, throttled; /* the guests are stopped while either is set */
} sandbox = {.procfs = -1};

/*
 * Receives a guest's pid. It can be trusted: the sentry has read no guest's input yet, and can name no
 * process but its own guests.
 */
static int expect_guest(pid_t *pid, struct error *error)
{
    AUTO_CLOSE int label = -1;
    int err = channel_expect(MESSAGE_SPAWNED, &label, error);
    if (err)
        return err;
    *pid = fcntl(label, F_GETOWN);
    return *pid > 1 ? 0 : error_set(error, ESRCH, "cannot identify the workload's process");
}

static int send_procfs(void)
{
    sandbox.procfs = spawn_guest_procfs(sandbox.init);
    int fd = sandbox.procfs == -EPERM ? procfs_relay_open() : sandbox.procfs;
    return fd < 0 ? fd : channel_send_with(NULL, 0, &(struct sentry_message){.type = MESSAGE_PROCFS}, fd);
}

static int create_guests(const struct sandbox_setup *setup, const struct spawner *spawner,
                         struct error *error)
{
    channel_send(MESSAGE_SPAWNER, spawner->pid_for_sentry, 0);
    int err = channel_expect(MESSAGE_TRACING, NULL, error);
    if (err)
        return err;
    spawner_release(spawner);
    err = expect_guest(&sandbox.init, error);
    sandbox.first = sandbox.init;
    if (!err && setup->options.init && !setup->options.lasting)
        err = expect_guest(&sandbox.first, error);
    if (err) {
        spawner_explain_failure(spawner, error);
        return err;
    }
    err = send_procfs();
    return err ? error_system(error, -err, "cannot confine the workload: a procfs of its own") : 0;
}

int workload_await_creation(struct error *error)
{
    procfs_relay_serve_until(workload_descriptor());
    return channel_expect(MESSAGE_CREATED, NULL, error);
}

int workload_create(struct sandbox_setup *setup, struct error *error)
{
    struct spawner spawner = {.channel = -1};
    int err = channel_open(setup, error);
    if (!err)
        err = spawn_sentry(setup, &sandbox.sentry, error);
    if (!err)
        err = spawner_fork(setup, &spawner, error);
    if (!err)
        err = create_guests(setup, &spawner, error);
    fd_close(&spawner.channel);
    return err;
}

int workload_guest_procfs(void)
{
    return sandbox.procfs;
}

static void on_held(uint64_t id)
{
    void (*held)(void) = sandbox.held;
    if (!held || id != sandbox.hold_id)
        return;
    sandbox.held = NULL;
    held();
}

static void end_loading(struct timer *unused)
{
    void (*loaded)(void) = sandbox.loaded;
    sandbox.loaded = NULL;
    loop_disarm(&sandbox.loading);
    if (loaded)
        loaded();
}

static void on_message(const struct sentry_message *message)
{
    switch (message->type) {
    case MESSAGE_STARTED:
    case MESSAGE_FAILED:
    case MESSAGE_EXITED:
        workload_exec_handle(message);
        break;
    case MESSAGE_LOADED:
        end_loading(NULL);
        break;
    case MESSAGE_HELD:
        on_held(message->id);
        break;
    case MESSAGE_FINISHED:
        sandbox.finished = true;
        sandbox.undelivered = message->id;
        sandbox.fatal_signal =
            message->number > 0 && message->number <= LAST_FAULT_SIGNAL ? message->number : 0;
        break;
    default:
        steps_handle(message);
        break;
    }
}

int workload_serve(struct error *error)
{
    int err = channel_serve(on_message) ?: procfs_relay_serve();
    return err ? error_system(error, -err, "cannot start the broker") : 0;
}

void workload_start(void)
{
    channel_send(MESSAGE_START, 0, 0);
}

void workload_await_loading(void (*loaded)(void))
{
    sandbox.loaded = loaded;
    sandbox.loading.expire = end_loading;
    loop_arm(&sandbox.loading, clock_now() + SECOND);
}

static void cut_drain_short(int64_t remaining)
{
    sandbox.drain_cut_short = true;
    if (sandbox.sentry)
        channel_send(MESSAGE_LIMIT_DRAIN, 0, (uint64_t)remaining);
}

bool workload_signal_asks_to_end(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

void workload_signal(int signal)
{
    /*
     * Once the command has exited, a further signal cuts short the grace period of the processes that
     * outlived it.
     */
    if (signal == SIGKILL || (sandbox.terminating && !sandbox.first && workload_signal_asks_to_end(signal)))
        workload_kill();
    else if (!sandbox.first && workload_signal_asks_to_end(signal))
        cut_drain_short(DRAIN_AFTER_REQUEST);
    else if (sandbox.first && !kill(sandbox.first, signal))
        channel_send(MESSAGE_SIGNALLED, 0, 0);
}

void workload_signal_all(int signal)
{
    if (signal == SIGKILL || !sandbox.first)
        workload_signal(signal);
    else
        channel_send(MESSAGE_SIGNAL_ALL, signal, 0);
}

void workload_terminate(void)
{
    sandbox.terminating = true;
    channel_send(MESSAGE_SIGNAL_ALL, SIGTERM, 1);
}

void workload_kill_sentry(void)
{
    pid_t sentry = sandbox.sentry;
    bool exports = sandbox.guests_ended_at && clock_now() - sandbox.guests_ended_at < sandbox.export_time;
    if (sentry > 0 && !exports && !kill(sentry, SIGKILL))
        sandbox.sentry_killed = true;
}

/* Guests that have died cannot be reaped until their tracer has seen it, or has gone. */
static void kill_sentry(struct timer *timer)
{
    workload_kill_sentry();
    if (!sandbox.sentry_killed)
        loop_arm(timer, clock_now() + GRACE);
}

void workload_allow_export(int64_t time)
{
    sandbox.export_time += time;
}

void workload_kill(void)
{
    if (sandbox.killed)
        return;
    sandbox.killed = true;
    cut_drain_short(DRAIN_AFTER_REQUEST);
    /* When its pid 1 exits, the kernel kills every process in a pid namespace and allows no new ones. */
    if (sandbox.init)
        kill(sandbox.init, SIGKILL);
    sandbox.grace.expire = kill_sentry;
    loop_arm(&sandbox.grace, clock_now() + GRACE);
}

void workload_hold(void (*held)(void))
{
    sandbox.held = held;
    sandbox.paused = true;
    channel_send(MESSAGE_HOLD, 0, ++sandbox.hold_id);
}

void workload_release(void)
{
    sandbox.held = NULL;
    sandbox.paused = false;
    if (!sandbox.throttled)
        channel_send(MESSAGE_RELEASE, 0, 0);
}

void workload_throttle(bool throttled)
{
    sandbox.throttled = throttled;
    if (!sandbox.paused)
        channel_send(throttled ? MESSAGE_HOLD : MESSAGE_RELEASE, 0, 0);
}

void workload_set_limits(const struct resource_limits *change)
{
    channel_send_with(NULL, 0, &(struct sentry_message){.type = MESSAGE_SET_LIMITS, .resources = *change},
                      -1);
}

void workload_reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid == sandbox.init) {
            sandbox.init = 0;
            sandbox.guests_ended_at = clock_now();
        }
        if (pid == sandbox.first) {
            sandbox.first = 0;
            end_loading(NULL);
            sandbox.first_status = status;
            if (WIFSIGNALED(status))
                cut_drain_short(DRAIN_AFTER_SIGNAL);
        } else if (pid == sandbox.sentry) {
            sandbox.sentry = 0;
            sandbox.sentry_status = status;
        }
    }
    if (workload_has_ended()) {
        channel_drain();
        workload_exec_end_all();
        steps_end_all();
    }
}

bool workload_is_running(void)
{
    return sandbox.first;
}

bool workload_is_init(pid_t pid)
{
    return pid == sandbox.init;
}

/* The pid 1 of a namespace is the last in it to be reaped. */
bool workload_has_ended(void)
{
    return !sandbox.sentry;
}

bool workload_is_drain_cut_short(void)
{
    return sandbox.drain_cut_short;
}

uint64_t workload_undelivered(void)
{
    return sandbox.undelivered;
}

static bool sentry_failed(void)
{
    return !sandbox.sentry_killed && (WIFSIGNALED(sandbox.sentry_status) || !sandbox.finished);
}

int workload_exit_signal(void)
{
    if (sentry_failed() || !WIFSIGNALED(sandbox.first_status))
        return 0;
    return sandbox.fatal_signal ? sandbox.fatal_signal : WTERMSIG(sandbox.first_status);
}

int workload_exit_status(void)
{
    if (sentry_failed())
        return EXIT_SANDBOX_FAILED;
    return workload_exit_signal() ? EXIT_SIGNAL_BASE + workload_exit_signal()
                                  : WEXITSTATUS(sandbox.first_status);
}

const char *workload_failure(void)
{
    static struct error failure;
    if (!sentry_failed())
        return NULL;
    if (!WIFSIGNALED(sandbox.sentry_status))
        return "the sentry failed, and the container with it";
    error_set(&failure, ECHILD, "the sentry was killed by signal %d, and the container with it",
              WTERMSIG(sandbox.sentry_status));
    return failure.text;
}
