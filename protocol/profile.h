/*
 * The profile: what linux.seccomp and --deny-syscall forbid to all guests. The runtime compiles it
 * (runtime/container/seccomp_profile.h), and the sentry applies it, since as a filter on the host it would
 * hit the stub too. Zeroed, it allows everything.
 */
#pragma once

#include "base/buffer.h"
#include "base/seccomp.h"
#include "protocol/calls.h"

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

/* Marks in the table of calls those that the profile has to see. Each process calls it once. */
void profile_adapt_calls(void);
