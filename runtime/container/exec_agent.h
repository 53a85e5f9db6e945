/*
 * The process that stands for an exec'd guest on the host, since the guest itself is the broker's child. It
 * passes signals and resizes on, and exits with the guest's status. When it dies the broker kills the guest.
 */
#pragma once

#include "runtime/io/guest_io.h"

/*
 * Runs `process` through a connection to the broker. Attached, the caller is the agent, and gets the exit
 * status. Detached, it gets 0 once a child of its own has taken over. Returns -errno on failure.
 */
int exec_agent_run(int connection, const struct oci_process *process, const struct guest_io_request *request,
                   const char *pid_file, struct error *error);

/* Forks the agent of a detached process or step that has started. Call with all signals blocked. Returns 0 or
 * -errno. */
int exec_agent_fork(int connection, struct guest_io *io, const char *pid_file, struct error *error);
