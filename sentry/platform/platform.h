/* Starting the platform, and what a guest process must look like on the host for it to work. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "broker/spawn/guest_filter.h"
#include "sentry/platform/thread.h"

/*
 * A guest's host descriptors. They have nothing to do with the descriptors that it knows, and it can use none
 * of them by itself. Those below these three are lent for mmap.
 */
#define GUEST_FD_INJECTION_SOCKET 253 /* the ptrace platform's: loans arrive on it */
#define GUEST_FD_INJECTED 254         /* the seccomp platform's loan for an injected mmap */
#define GUEST_FD_STUB 255
#define GUEST_FD_LIMIT 256

/* How an injected mmap names its loan, so that the filter stops it. The host ignores the upper half. */
#define INJECTED_MMAP_FD (UINT64_C(1) << 32 | GUEST_FD_INJECTED)

/*
 * `injection_sockets` are both ends of the socket pair whose second end guests have, or -1 on the seccomp
 * platform. SIGCHLD must be blocked. Returns 0 or -errno.
 */
int platform_init(const struct platform_options *options, const struct platform_callbacks *callbacks,
                  const int injection_sockets[2]);

/*
 * The spawner is a process with the guests' confinement and filter that calls clone over and over, and is
 * left stopped in that call. The sixth argument is the filter's listener at first, and later the last call's
 * result. Each child calls execve with these arguments.
 */
enum newborn_argument {
    NEWBORN_EMPTY, /* the address of a NUL byte */
    NEWBORN_ROOM,  /* that of NEWBORN_ROOM_BYTES, for the argv that the host is to show */
};
#define NEWBORN_ROOM_BYTES 16384

struct newborn {
    pid_t pid, host_pid;
};

/* Starts tracing the spawner, which is to install the filter next. */
int platform_seize_spawner(pid_t host_pid, struct error *error);
/* Waits for its first clone, and takes the listener. */
int platform_await_spawner(struct error *error);

/* Makes a session's leader, stopped in its execve. Adopt or kill it before the loop turns. */
int platform_spawn(struct newborn *newborn, struct error *error);
/* The thread is then stopped in that call, and the `call` hook is not told. */
void platform_adopt(struct thread *thread, const struct newborn *newborn);
/* Has an adopted thread execute the stub, and leaves it stopped before the first instruction. */
void platform_make_idle(struct thread *thread);

/* Clones that the host has been allowed to make, and whose children the hooks have not heard of yet. */
size_t platform_clones_under_way(void);

/* While `*wanted`, the processor time of each process that exits is added to `*total`. */
void platform_count_exits(const atomic_bool *wanted, _Atomic uint64_t *total);

/* The sentry may be keeping itself on one processor. After this, its affinity is the sandbox's again. */
void platform_regain_processors(void);

/* No further call arrives, and a thread that stops stays stopped, until the release. See thread_hold(). */
void platform_hold(void);
void platform_release(void);

enum notify_support {
    NOTIFY_WORKS,
    NOTIFY_UNAVAILABLE,   /* before Linux 5.19, or a filter above us has the one listener */
    NOTIFY_LOSES_RESULTS, /* a reply that races with a signal is dropped */
    NOTIFY_UNDECIDED,     /* the trial could not bring that race about */
};

/*
 * Tries it out in a child process, with `race` for lost results too, which takes some tens of milliseconds.
 * Without `killable`, which guests' filters always are, every kernel loses them.
 */
enum notify_support platform_try_notify(bool killable, bool race);
