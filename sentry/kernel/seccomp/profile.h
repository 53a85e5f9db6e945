/*
 * Applies the container's seccomp profile (protocol/profile.h) to the calls that reach the sentry. Linux:
 * kernel/seccomp.c.
 */
#pragma once

#include "protocol/profile.h"
#include "sentry/kernel/task.h"

/* linux.seccomp's action for a call whose number is in the table. */
uint32_t profile_action(const struct call *call);

/*
 * Applies the profile to the task's current call, named `name`, on the first run of its handler. Returns
 * whether the call may go on; if not, `*result` is what the handler is to return.
 */
bool profile_admits(struct task *task, const char *name, long *result);
