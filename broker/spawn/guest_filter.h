/* The guests' seccomp filter, compiled from the table of calls. */
#pragma once

#include <seccomp.h>

#include "base/buffer.h"
#include "sentry/stub/slot.h"

/* Every call in the table has a lower number. */
#define CALL_NUMBERS 512

/*
 * A filter with watched calls kills whoever makes one of these two, which is how the sentry has the host
 * carry out a profile's verdict. They are no calls of Linux's.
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
    /* The sentry is to see it, whatever its class. It still cannot let a refused call through. */
    bool watched;
    struct slot_shape shape; /* for the fast path */
};

enum fast_path_mode {
    FAST_PATH_ON,
    FAST_PATH_OFF,
    FAST_PATH_EAGER, /* from a thread's first call, which is slow and tests it */
};

struct platform_options {
    bool notify; /* the seccomp platform, as against the ptrace one */
    bool strict;
    enum fast_path_mode fast_path;
    bool report_results; /* call the `returned` hook for whatever the host runs, too */
    /* NULL for a number that is not in the table. */
    const struct call_policy *(*policy)(long number);
};

/* Appends the BPF program. Returns 0 or -errno. */
int filter_compile(const struct platform_options *options, struct buffer *program);

/* Can a call with this number arrive as a notification? */
bool filter_may_notify(const struct platform_options *options, long number);

/* The flags to load it with. With `notify` the load returns the listener. */
unsigned long filter_flags(bool notify);

/* In place of seccomp_init. NULL if memory is short. */
scmp_filter_ctx filter_create(uint32_t default_action);
/* Appends a finished libseccomp filter as BPF. Returns 0 or -errno. */
int filter_export(scmp_filter_ctx filter, struct buffer *program);
/* Loads BPF with these SECCOMP_FILTER_FLAG_ values, some of which libseccomp does not know. */
int filter_load(const struct buffer *program, unsigned long flags);
