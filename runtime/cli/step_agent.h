/*
 * `csbx exec` for a step (runtime/sandbox/step.h). It gives the step the caller's streams or terminal, passes
 * signals on, and ends as `csbx do` does: with the closing message, the report and the exit status.
 */
#pragma once

#include "runtime/container/container.h"
#include "runtime/sandbox/step.h"

struct step_agent_request {
    const struct oci_process *process;
    struct step_request step;
    struct guest_io_request io;
    const char *pid_file;
    struct results *results; /* with the places for the report noted */
};

/* Returns the exit status, or -errno if the step did not start. A detached one has status 0. */
int step_agent_run(struct container *container, const struct step_agent_request *request,
                   struct error *error);
