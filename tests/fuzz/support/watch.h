/* Traced threads, for the fake platform. */
#pragma once

#include "sentry/kernel/task.h"

/* Offers a traced task's tracer the trap that `choice` picks. Returns whether the task is trapped now. */
bool fake_trap(struct task *task, uint64_t choice);
void fake_inherit_tracer(struct task *parent, struct thread *child);
/* Runs the task's own seccomp filters. Returns whether the call is to run. */
bool fake_filter(struct task *task, const struct call *call, long *result);
