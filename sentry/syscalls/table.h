/* The table of calls (table.def) as data. */
#pragma once

#include "broker/spawn/guest_filter.h"
#include "sentry/syscalls/handlers.h"

struct syscall {
    const char *name;
    struct call_policy policy;
    syscall_handler *handler; /* NULL if the host or the filter answers, or nobody can */
    const char *arguments;
    const char *note; /* for the docs; may be NULL */
    bool quiet;
};

/* NULL for a number that is not in the table. */
const struct syscall *syscall_find(long number);
const struct call_policy *syscall_policy(long number);
/* -1 for a name that is not in the table. */
long syscall_number(const char *name);

/* For the profile, before any filter is compiled. The number must be in the table. */
void syscall_set_policy(long number, const struct call_policy *policy);

/* Runs the task's present call. */
long syscall_dispatch(struct task *task);
