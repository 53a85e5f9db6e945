/* The workload's first process, as the config describes it. */
#pragma once

#include "sentry/sentry.h"

/* The task for the guest with this host pid: its credentials and limits. Returns 0 or -errno. */
int first_process_create(const struct oci_process *process, pid_t host_pid, struct fs_context *fs,
                         struct task **out, struct error *error);

/* Opens its standard streams, then finds its program and prepares the exec. Returns 0 or -errno. */
int first_process_prepare(const struct sentry_setup *setup, struct task *task, struct error *error);
