/*
 * The table of system calls (calls.def) as data, the counterpart of Linux's sys_call_table. The broker
 * compiles the guests' filter from it, and the sentry dispatches by it.
 */
#pragma once

#include <seccomp.h> /* for its types alone */
#include <sys/syscall.h>

#include "base/macros.h"
#include "protocol/slot_shape.h"

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

/* Every call in the table has a lower number. */
#define CALL_NUMBERS 512

/*
 * The filter kills whoever makes one of these two, which is how the sentry has the host carry out the verdict
 * of a profile or of a guest's own filter. They are no calls of Linux's.
 */
#define CALL_KILL_THREAD 0x3c5b0000
#define CALL_KILL_PROCESS 0x3c5b0001

/* The si_errno of the SIGSYS by which the filter reports a watched call that it has refused. */
#define FILTER_REFUSAL_MARK 0xc5b

enum call_class {
    CALL_UNLISTED,
    CALL_SENTRY,
    CALL_CHECKED,
    CALL_HOST,
    CALL_HOST_OR_CHECKED,
    CALL_REFUSED,
    CALL_MISSING,
};

enum verdict {
    VERDICT_NONE,      /* ends a list of rules */
    VERDICT_HOST,      /* the host runs it; with --strict or if it is watched, after a stop */
    VERDICT_INTERCEPT, /* a notification, or on the ptrace platform a stop */
    VERDICT_STOP,      /* a ptrace stop on both platforms */
    VERDICT_FORBID,    /* EPERM */
    VERDICT_NO_FAMILY, /* EAFNOSUPPORT */
};

/* Applies when all its tests hold. Unused tests are zeroed. */
struct filter_rule {
    enum verdict verdict;
    struct scmp_arg_cmp tests[2];
};

struct call_policy {
    enum call_class class;
    int error; /* of a refused call */
    /*
     * Replaces what the class implies. Rules that differ in verdict must not overlap. No match means EINVAL.
     */
    const struct filter_rule *rules;
    /* The sentry must see the call, whatever its class. It still cannot let a refused call through. */
    bool watched;
    struct slot_shape shape; /* for the fast path */
};

struct syscall {
    const char *name;
    struct call_policy policy;
    const char *arguments;
    const char *note; /* for the docs; may be NULL */
    bool keeps_cache;
};

/* NULL for a number that is not in the table. */
const struct syscall *syscall_find(long number);
const struct call_policy *syscall_policy(long number);
/* -1 for a name that is not in the table. */
long syscall_number(const char *name);

/* For protocol/profile.h. The number must be in the table. */
void syscall_set_policy(long number, const struct call_policy *policy);

/* On the seccomp platform, can a call with this number arrive as a notification? */
bool syscall_may_notify(long number);
