/*
 * The messages between the broker and the sentry, one `struct sentry_message` to a packet of a SOCK_SEQPACKET
 * channel. broker/control/workload.c is the broker's side, and validates what it receives. Network requests
 * have a channel of their own (protocol/network_requests.h).
 */
#pragma once

#include "base/error.h"
#include "protocol/resource_limits.h"
#include "protocol/step.h"

enum sentry_message_type {
    /* From the broker, while it creates the sandbox */
    MESSAGE_SPAWNER, /* `number` is its pid */
    MESSAGE_PROCFS,  /* a procfs of the guests' pid namespace is attached */
    /* From the broker, afterwards */
    MESSAGE_START,
    MESSAGE_SIGNALLED,  /* the broker has sent the first process a signal */
    MESSAGE_SIGNAL_ALL, /* `number`; with an `id` of 1, the others may outlive the command from now on */
    MESSAGE_STREAM,     /* attached, for the next exec */
    MESSAGE_EXEC,       /* to be known as `id`; its flat process is attached */
    MESSAGE_SIGNAL_EXEC,
    MESSAGE_RESIZED,
    MESSAGE_HOLD, /* `id` comes back in MESSAGE_HELD */
    MESSAGE_RELEASE,
    MESSAGE_SET_LIMITS,  /* `resources` is the change */
    MESSAGE_LIMIT_DRAIN, /* the sentry may wait for peers for only `id` more nanoseconds */
    MESSAGE_CHANNEL,     /* `number` is an enum channel_kind; its socket is attached */
    MESSAGE_STEP, /* to be known as `id`; its flat step is attached, and its streams have come as an exec's do
                   */
    MESSAGE_SIGNAL_STEP_COMMAND, /* `number` */
    MESSAGE_SIGNAL_STEP,         /* `number`, to all its processes */
    MESSAGE_STEP_VERDICT, /* answers MESSAGE_STEP_LOST_PROCESS: `number` is SIGKILL if memory had run out, or
                             0 */
    MESSAGE_END_GREEDY_STEP, /* the usage sampler has found the memory limit exceeded */
    /* From the sentry, and so not to be trusted */
    MESSAGE_TRACING,
    MESSAGE_SPAWNED, /* the init if any, then the first process: each is the F_SETOWN of the attached file */
    MESSAGE_CREATED,
    MESSAGE_FAILED, /* with `error`: the creation, or the exec `id` */
    MESSAGE_LOADED, /* the first process, after MESSAGE_START */
    MESSAGE_STARTED,
    MESSAGE_EXITED, /* the exec `id`, with the wait status `number` */
    MESSAGE_HELD,
    MESSAGE_FINISHED, /* `number` is the fault that it killed pid 1 for, or 0; `id` is from drain_finish() */
    MESSAGE_STEP_STARTED,      /* `number` is its command's pid */
    MESSAGE_STEP_FAILED,       /* with `error` */
    MESSAGE_STEP_LOST_PROCESS, /* one has died of a SIGKILL from outside the sandbox */
    MESSAGE_STEP_ENDED,        /* with its command's wait status `number`, and `usage` */
    MESSAGE_STEP_GONE,         /* the last process of a killed step has exited */
};

struct sentry_message {
    enum sentry_message_type type;
    int number;
    uint64_t id;
    struct error error;
    struct resource_limits resources;
    struct step_usage usage;
};

/* Reports that the sentry could not be started. Then waits, since an early exit would hide the reason. */
void sentry_report_failure(int broker, int code, const char *what);
