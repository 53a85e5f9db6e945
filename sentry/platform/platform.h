/*
 * The platform as a whole: starting it, making processes, and holding all threads. The platform is what
 * intercepts guests' system calls, as in gVisor; thread.h has the interface for one thread. New processes are
 * cloned by the spawner, a small traced program that already has the guests' filter and namespaces.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "protocol/calls.h"
#include "protocol/guest_process.h"
#include "protocol/plan.h"
#include "sentry/platform/thread.h"

struct platform_options {
    bool notify; /* the seccomp platform, as against the ptrace one */
    bool strict;
    enum fast_path_mode fast_path;
    bool report_results; /* use the `returned` callback for whatever the host runs, too */
};

/*
 * `injection_sockets` are both ends of the socket pair whose second end guests have, or -1 on the seccomp
 * platform. SIGCHLD must be blocked. Returns 0 or -errno.
 */
int platform_init(const struct platform_options *options, const struct platform_callbacks *callbacks,
                  const int injection_sockets[2]);

struct newborn {
    pid_t pid, host_pid;
};

/* Starts tracing the spawner, which is to install the filter next. */
int platform_seize_spawner(pid_t host_pid, struct error *error);
/* Waits for its first clone, and takes the listener. */
int platform_await_spawner(struct error *error);

/* Makes a session's leader, stopped in its execve. Adopt or kill it before the loop turns. */
int platform_spawn(struct newborn *newborn, struct error *error);
/* Makes `thread` stand for a spawned process. It stays stopped in its execve, with no `call` callback. */
void platform_adopt(struct thread *thread, const struct newborn *newborn);
/* Has an adopted thread execute the stub, and leaves it stopped before the first instruction. */
void platform_make_idle(struct thread *thread);

/* Clones that the host has been allowed to make, and whose `cloned` callback is yet to come. */
size_t platform_clones_under_way(void);

/* While `*wanted`, the processor time of each process that exits is added to `*total`. */
void platform_count_exits(const atomic_bool *wanted, _Atomic uint64_t *total);

/*
 * Has `observer`, unless it is NULL, told of each process that has exited, before its `exited` callback: its
 * processor time in nanoseconds, and the most bytes that it or a child that it waited for had resident.
 */
typedef void exit_observer(struct thread *leader, uint64_t cpu_time, uint64_t peak_memory);
void platform_observe_exits(exit_observer *observer);

/* Unpins the sentry and the threads that it keeps on its processor. Call before reading any affinity. */
void platform_regain_processors(void);

/* No further call arrives, and a thread that stops stays stopped, until the release. See thread_hold(). */
void platform_hold(void);
void platform_release(void);
