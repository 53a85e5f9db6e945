/* Judging guests' calls by the profile (protocol/profile.h), as Linux's seccomp would. */
#pragma once

#include "protocol/profile.h"
#include "sentry/kernel/task.h"

/* What guests are told of it. */
static inline int profile_mode(void)
{
    return profile.has_filter ? SECCOMP_MODE_FILTER : SECCOMP_MODE_DISABLED;
}

/* linux.seccomp's action for a call whose number is in the table. */
uint32_t profile_action(const struct call *call);

/*
 * Judges the task's present call, named `name`, on the first run of its handler. Returns whether it may go
 * on; if not, `*result` is what the handler is to return.
 */
bool profile_admits(struct task *task, const char *name, long *result);
