#include "protocol/profile.h"

struct profile profile;

/* Watching a refused call would cost a signal, so the filter returns a plain errno by itself. */
static void adapt_table(long number, const struct profile_entry *entry)
{
    struct call_policy policy = *syscall_policy(number);
    if (policy.class == CALL_REFUSED && !entry->denied &&
        (entry->action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO)
        policy.error = (int)(entry->action & SECCOMP_RET_DATA);
    else if (policy.class != CALL_REFUSED || entry->denied || entry->action != SECCOMP_RET_LOG)
        policy.watched = true;
    syscall_set_policy(number, &policy);
}

void profile_adapt_calls(void)
{
    for (long number = 0; number < CALL_NUMBERS; number++)
        if (syscall_find(number) && !profile_always_allows(number))
            adapt_table(number, &profile.calls[number]);
}
