/* What the files of sentry/kernel/ptrace share. tracee.h has the model. */
#pragma once

#include "sentry/kernel/ptrace/tracee.h"

/* Makes `task` a tracee, with no permission check. NULL without memory. */
struct tracee *tracee_create(struct task *tracer, struct task *task, bool privileged);
/* Has a tracee stop that was not seized: by a SIGSTOP with this code. */
void tracee_send_stop(struct tracee *tracee, int code);
/* Gives the tracer a wait status to collect and, if `code` is not 0, a SIGCHLD with that CLD_ code. */
void tracee_announce(struct tracee *tracee, int status, int code);
