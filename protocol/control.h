/*
 * The control protocol, by which the command line talks to a broker. It runs over SOCK_SEQPACKET, on the
 * socket in the state directory or on the connection that the creator has from the start. A container may
 * outlast an upgrade of csbx, so requests carry a version, which also covers protocol/flat_process.h.
 */
#pragma once

#include <stddef.h>

#include "base/clock.h"
#include "oci/process.h"
#include "protocol/guest_process.h"
#include "protocol/resource_limits.h"

#define CONTROL_VERSION 1

/* How long a client waits for a request that the broker should answer at once. */
#define CONTROL_TIMEOUT (30 * SECOND)

enum control_type {
    /* Each of these gets one reply. */
    CONTROL_DETACH, /* from now on the container outlives its creator's connection */
    CONTROL_START,
    CONTROL_SIGNAL,     /* `number`, to the first process */
    CONTROL_SIGNAL_ALL, /* `number`, to every guest */
    CONTROL_HOLD,
    CONTROL_RELEASE,
    CONTROL_UPDATE, /* with `resources` */
    /*
     * With a flat process attached. If it starts, a second reply has its `status`. Closing the connection
     * before that kills it.
     */
    CONTROL_EXEC,
    /* These get none. The first two attach a descriptor for the next CONTROL_EXEC, streams in order. */
    CONTROL_EXEC_TERMINAL,
    CONTROL_EXEC_STREAM,
    CONTROL_EXEC_SIGNAL, /* `number` */
    CONTROL_EXEC_RESIZED,
    /* Later additions, which get one reply unless they say otherwise. */
    CONTROL_CHANNEL,     /* `number` is an enum channel_kind; a socket is attached (protocol/channel.h) */
    CONTROL_SET_TIMEOUT, /* a lasting sandbox is to end `timeout` from now */
    CONTROL_USAGE,       /* the broker writes a `struct sandbox_usage` to the attached memfd */
    /*
     * As CONTROL_EXEC, with a flat step attached. A `struct step_identity` follows the first reply in a
     * packet of its own, and a `struct step_result` the second, with the file for a report attached
     * (protocol/step.h).
     */
    CONTROL_STEP,
    CONTROL_STEP_SIGNAL, /* `number`, to every process of the connection's step; it gets no reply */
    CONTROL_NETWORK,     /* a memfd is attached (protocol/network_control.h) */
    CONTROL_PUBLISH,     /* a listening socket is attached, whose callers are for the guests' port `number` */
    CONTROL_DIAL,        /* the same with one end of a stream socket pair, which does not block */
    CONTROL_TIE,         /* a lasting sandbox is to end when this connection closes */
    CONTROL_SECRET,      /* the socket of a PROXY_SECRET order is attached (protocol/proxy_messages.h) */
    /* For the audit log. `number` is 0 for a new snapshot and 1 for a rollback; a memfd has the name. */
    CONTROL_AUDIT_SNAPSHOT,
    CONTROL_TYPE_COUNT,
};

struct control_request {
    uint32_t version; /* control_send() fills it in */
    enum control_type type;
    int number;
    union {
        struct resource_limits resources;
        int64_t timeout;
    };
};

struct control_reply {
    struct error error; /* with code 0 for success */
    int status;
};

_Static_assert(sizeof(struct control_reply) == 1036 && offsetof(struct control_reply, error.text) == 8 &&
                   offsetof(struct control_reply, status) == 1032,
               "running brokers of CONTROL_VERSION 1 send this layout");

/*
 * The client's side. All return 0 or -errno: -ESRCH if the broker has gone, and -ETIMEDOUT if it says nothing
 * within `timeout`.
 */

/* Attaches `fd` unless it is negative. */
int control_send(int connection, struct control_request request, int fd, struct error *error);
/* Takes one reply. `status` may be NULL. */
int control_await(int connection, int64_t timeout, int *status, struct error *error);
/* Sends a request and takes its reply. */
int control_ask(int connection, struct control_request request, int64_t timeout, struct error *error);
/* Sends the streams, and then CONTROL_EXEC or CONTROL_STEP with `flat`, which may be a -errno. */
int control_send_process(int connection, enum control_type type, int flat,
                         const struct guest_streams *streams, struct error *error);
/* Returns once the process runs. */
int control_exec(int connection, const struct oci_process *process, const struct guest_streams *streams,
                 struct error *error);
