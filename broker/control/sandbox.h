/*
 * The broker's only door to the sentry and the guests. Only sandbox_create() waits for the sentry. All else
 * is queued, and takes effect in the order in which it was asked for. Callbacks come from base/loop or from
 * sandbox_reap(), never from the call that asks.
 */
#pragma once

#include "base/list.h"
#include "broker/setup.h"

/*
 * Forks the sentry and the first process, and has the program found and checked. Call before the pivot, with
 * the setup complete but for `broker` and `injection_sockets`. It closes `network`; the streams and mounts
 * stay the caller's to close. Returns 0 or -errno.
 */
int sandbox_create(struct sandbox_setup *setup, struct error *error);
/* These two must stay open afterwards: the channel to the sentry, and a procfs of the guests' pid namespace.
 */
int sandbox_descriptor(void);
int sandbox_guest_procfs(void);
/* Call after loop_init(), and before any of the following. Returns 0 or -errno. */
int sandbox_serve(struct error *error);

/* Lets the first process run its program. */
void sandbox_start(void);
/* After that: calls `loaded` when the program has been loaded or has ended, and within a second at any rate.
 */
void sandbox_await_loading(void (*loaded)(void));

/* To the first process (with `options.init`, the command), or to every guest. SIGKILL is sandbox_kill(). */
void sandbox_signal(int signal);
void sandbox_signal_all(int signal);
/* SIGTERM to every guest. With `options.init` the sandbox then lasts until all have ended, or sandbox_kill().
 */
void sandbox_terminate(void);
/* Once the first process has ended, such a signal ends the wait for peers to take what guests have sent. */
bool sandbox_signal_asks_to_end(int signal);
/*
 * Kills every guest without the sentry's help, held or not. The sentry gets a moment to pass on their last
 * output, and is then killed too.
 */
void sandbox_kill(void);
/* At once, and every guest with it. A signal's handler may call this. */
void sandbox_kill_sentry(void);

/*
 * Stops every guest thread where a cgroup's freezer can freeze it, and then calls `held`, unless
 * sandbox_release() or the sandbox's end comes first. Guests notice nothing but the time that has passed.
 */
void sandbox_hold(void (*held)(void));
void sandbox_release(void);
/* The same, for a quota of processor time. Guests run only while neither holds them. */
void sandbox_throttle(bool throttled);
/* Tells the sentry of new limits. */
void sandbox_set_limits(const struct resource_limits *change);

/* Call on SIGCHLD. It reaps every child of the broker. */
void sandbox_reap(void);
/* The first process has not been reaped yet. */
bool sandbox_is_running(void);
/* The sentry and all guests have been reaped, and every exec has had its last callback. */
bool sandbox_has_ended(void);
/* Once it has: the first process's code, 128 plus its signal, or 125 if the sentry failed. */
int sandbox_exit_status(void);
/* A line that says how the sentry failed, or NULL. */
const char *sandbox_failure(void);
/* The signal that ended the first process, or 0. */
int sandbox_exit_signal(void);
/* Whether the sandbox was killed, or a signal has ended the job or the wait for its peers. */
bool sandbox_is_drain_cut_short(void);
/* The bytes that guests had sent and that the sentry dropped at its end, by its own account. */
uint64_t sandbox_undelivered(void);

/* A further process. The caller sets the callbacks, and keeps it until the last one or forgets it. */
struct sandbox_exec {
    /* With NULL it runs. Otherwise this is the last callback, and `failure->status` may be 126 or 127. */
    void (*started)(struct sandbox_exec *exec, const struct error *failure);
    /* With its code, or 128 plus its signal. Its terminal's output has been written by then. */
    void (*exited)(struct sandbox_exec *exec, int status);

    struct list link;
    uint64_t id;
    bool running;
};

/*
 * Starts one, also before sandbox_start(). It takes copies of the process and of the descriptors, so the
 * caller closes its own at once. After a failure here there is no callback. Returns 0 or -errno.
 */
int sandbox_exec(struct sandbox_exec *exec, const struct oci_process *process,
                 const struct guest_streams *streams, struct error *error);
void sandbox_exec_signal(struct sandbox_exec *exec, int signal);
/*
 * Its terminal has a new size. Only the container's own terminal is the sentry's controlling one, so for an
 * exec's somebody else has to take SIGWINCH.
 */
void sandbox_exec_resized(struct sandbox_exec *exec);
/* Kills it, with no further callback. Call only before the last one. */
void sandbox_exec_forget(struct sandbox_exec *exec);
