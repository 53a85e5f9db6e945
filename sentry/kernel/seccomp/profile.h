/*
 * The profile: what linux.seccomp and --deny-syscall forbid to all guests. It is the sentry's to apply, since
 * as a filter on the host it would hit the stub too. The runtime compiles it before it forks anything (see
 * runtime/container/seccomp_profile.h); until then it allows everything.
 */
#pragma once

#include "broker/spawn/guest_filter.h"
#include "sentry/kernel/task.h"

/* Not an action: `profile.program` has to look at the arguments. */
#define PROFILE_CONDITIONAL SECCOMP_RET_USER_NOTIF

struct profile {
    bool has_filter; /* from linux.seccomp */
    bool logs_refusals;
    struct profile_entry {
        bool restricted; /* the rest counts only then */
        bool denied;     /* by the policy */
        uint32_t action; /* linux.seccomp's */
    } calls[CALL_NUMBERS];
    struct buffer program;
};
extern struct profile profile;

/* Is the call allowed whatever its arguments, with nothing to log? Only such a call may bypass the sentry. */
static inline bool profile_always_allows(long number)
{
    return number >= 0 && number < CALL_NUMBERS && !profile.calls[number].restricted;
}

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
