/*
 * The broker's only interface to the sentry and the guests. Only the creation blocks on the sentry.
 * Every other request is queued, and takes effect in order. Callbacks run from the event loop or from
 * workload_reap(), never from the call that made the request.
 */
#pragma once

#include "base/list.h"
#include "broker/setup.h"

/*
 * Starts the sentry and the first process. Call before the pivot, with
 * the setup complete but for `broker` and `injection_sockets`. It closes `network`; the streams and mounts
 * stay the caller's to close. Returns 0 or -errno.
 */
int workload_create(struct sandbox_setup *setup, struct error *error);
/* Then waits until the sentry has found and checked the program. Works after the pivot. Returns 0 or -errno.
 */
int workload_await_creation(struct error *error);
/*
 * These two must stay open afterwards: the channel to the sentry, and a procfs of the guests' pid namespace.
 */
int workload_descriptor(void);
int workload_guest_procfs(void);
/* Call after loop_init(), and before any of the following. Returns 0 or -errno. */
int workload_serve(struct error *error);

/* Lets the first process run its program. */
void workload_start(void);
/*
 * After workload_start(): calls `loaded` when the program has been loaded or has ended, or after a second at
 * most.
 */
void workload_await_loading(void (*loaded)(void));

/*
 * Signals the first process (with `options.init`, the command), or every guest. SIGKILL acts as
 * workload_kill().
 */
void workload_signal(int signal);
void workload_signal_all(int signal);
/*
 * Sends SIGTERM to every guest. With `options.init` the sandbox then lasts until all have ended, or
 * workload_kill().
 */
void workload_terminate(void);
/*
 * Whether `signal`, once the first process has ended, cuts short the wait for peers to take what guests have
 * sent.
 */
bool workload_signal_asks_to_end(int signal);
/*
 * Kills every guest without the sentry's help, held or not. The sentry gets a moment to pass on their last
 * output, and is then killed too.
 */
void workload_kill(void);
/* Kills the sentry at once, and every guest with it. Async-signal-safe. */
void workload_kill_sentry(void);
/*
 * Adds to the time for which the sentry may outlive the last guest, to send the changes layer. Until that is
 * up, neither of the two kills it.
 */
void workload_allow_export(int64_t time);

/*
 * Stops every guest thread where a cgroup's freezer can freeze it, and then calls `held`, unless
 * workload_release() or the sandbox's end comes first. Guests notice nothing but the time that has passed.
 */
void workload_hold(void (*held)(void));
void workload_release(void);
/* Stops or resumes the guests to enforce a CPU quota. They run only while neither throttled nor held. */
void workload_throttle(bool throttled);
/* Tells the sentry of new limits. */
void workload_set_limits(const struct resource_limits *change);

/* Call on SIGCHLD. It reaps every child of the broker. */
void workload_reap(void);
/* The first process has not been reaped yet. */
bool workload_is_running(void);
bool workload_is_init(pid_t pid);
/* The sentry and all guests have been reaped, and every exec has had its last callback. */
bool workload_has_ended(void);
/* After the end: the first process's exit code, 128 plus its signal, or 125 if the sentry failed. */
int workload_exit_status(void);
/* A line that says how the sentry failed, or NULL. */
const char *workload_failure(void);
/* The signal that ended the first process, or 0. */
int workload_exit_signal(void);
/* Whether the sandbox was killed, or a signal has ended the job or the wait for its peers. */
bool workload_is_drain_cut_short(void);
/* The bytes that guests had sent and that the sentry dropped at its exit, as the sentry reports them. */
uint64_t workload_undelivered(void);

/*
 * A process started by `csbx exec` or as a hook. The caller sets the callbacks, and keeps the structure until
 * the last callback or workload_exec_forget().
 */
struct workload_exec {
    /*
     * `failure` is NULL if the process runs. Otherwise this is the last callback, and `failure->status` may
     * be 126 or 127.
     */
    void (*started)(struct workload_exec *exec, const struct error *failure);
    /* `status` is its exit code, or 128 plus its signal. Its terminal's output has been written by then. */
    void (*exited)(struct workload_exec *exec, int status);

    struct list link;
    uint64_t id;
    bool running;
};

/*
 * Starts such a process, also before workload_start(). It takes copies of the process and of the descriptors,
 * so the caller closes its own at once. After a failure here there is no callback. Returns 0 or -errno.
 */
int workload_exec(struct workload_exec *exec, const struct oci_process *process,
                  const struct guest_streams *streams, struct error *error);
void workload_exec_signal(struct workload_exec *exec, int signal);
/*
 * Tells the sentry that an exec's or a step's terminal has a new size. The sentry gets SIGWINCH only for the
 * container's own terminal, which is its controlling one.
 */
void workload_terminals_resized(void);
/* Kills the process, with no further callback. Call only before the last one. */
void workload_exec_forget(struct workload_exec *exec);
