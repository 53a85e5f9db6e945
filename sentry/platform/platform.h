/* Starting the platform, and what a guest process must look like on the host for it to work. */
#pragma once

#include "base/error.h"
#include "sentry/platform/filter.h"
#include "sentry/platform/thread.h"

/*
 * A guest's host descriptors. They have nothing to do with the descriptors that it knows, and it can use none
 * of them by itself. Those below these three are lent for mmap.
 */
#define GUEST_FD_LOAN_SOCKET 253 /* the ptrace platform's: loans arrive on it */
#define GUEST_FD_INJECTED 254    /* the seccomp platform's loan for an injected mmap */
#define GUEST_FD_STUB 255
#define GUEST_FD_LIMIT 256

/* How an injected mmap names its loan, so that the filter stops it. The host ignores the upper half. */
#define INJECTED_MMAP_FD (UINT64_C(1) << 32 | GUEST_FD_INJECTED)

/*
 * `loan_sockets` are both ends of the datagram pair whose second end guests have, or -1 on the seccomp
 * platform. SIGCHLD must be blocked. Returns 0 or -errno.
 */
int platform_init(const struct platform_options *options, const struct platform_hooks *hooks,
                  const int loan_sockets[2]);

/* Starts tracing the first guest process, which is to install the filter next. */
int platform_seize(struct thread *thread, pid_t host_pid, struct error *error);

/*
 * Waits until that process calls execve with the filter's listener as a fourth argument, and takes the
 * listener. The thread is then stopped in its call, and the `call` hook is not told.
 */
int platform_await_first_call(struct thread *thread, struct error *error);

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
