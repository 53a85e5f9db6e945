/*
 * A process's resource limits, as in setrlimit(2). Those on memory, CPU time and signals are also set on the
 * host, which enforces them.
 */
#pragma once

#include "sentry/kernel/task.h"

/* Sets a limit that has been checked. Returns 0 or -errno. */
int process_set_limit(struct process *process, int resource, struct rlimit limit);
