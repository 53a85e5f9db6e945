/*
 * Starts the processes that have no parent in the sandbox: the container's first process, each `csbx exec`,
 * and the idle init. Linux's counterpart is kernel_init(), which starts pid 1.
 */
#pragma once

#include "protocol/plan.h"
#include "sentry/kernel/task.h"
#include "sentry/platform/platform.h"

struct console;

/* Call before the sentry changes its own limits. `fs` has the container's root, and is kept. */
void launch_init(struct fs_context *fs, unsigned personality);

struct launch {
    struct process *process; /* a reference, or NULL */
    struct console *console; /* or NULL */
};

/*
 * Makes `newborn` a task with copies of the streams, and finds and checks its program. On failure it is
 * killed. Either way the caller owns what is in `out`. Returns 0 or -errno.
 */
int launch_prepare(const struct newborn *newborn, const struct oci_process *process,
                   const struct guest_streams *streams, struct launch *out, struct error *error);
/* Its two halves, for a caller that changes the task in between. After a failure of the second, kill the
 * task. */
int launch_adopt(const struct newborn *newborn, const struct oci_process *process, struct launch *out,
                 struct error *error);
int launch_complete(const struct oci_process *process, const struct guest_streams *streams,
                    struct launch *out, struct error *error);
/* Lets it run the program, unless it has died or has been started. */
void launch_start(const struct launch *launch);

/* The value of the variable that starts with `prefix`, such as "PATH=", or NULL. The last counts, as under
 * runc. */
const char *launch_variable(const struct oci_strings *environment, const char *prefix);

/* Makes `newborn`, which is pid 1, a process that never runs. Returns 0 or -errno. */
int launch_idle_init(const struct newborn *newborn, struct error *error);
