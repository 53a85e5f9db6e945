/*
 * The broker: the small trusted process of a sandbox, like the monitor in OpenSSH's privilege separation. It
 * starts the sentry and the guests (spawn/), serves the command line (control/), opens host sockets (net/),
 * applies the egress rules (egress/), enforces limits (limits/), and writes the audit log (audit/) and the
 * results (results/). It distrusts all that the sentry sends.
 *
 * The broker is pid 1 of the outermost of three nested pid namespaces, so its death ends everything. The
 * sentry is pid 1 of the second, so its death ends every guest and it cannot name the broker. The guests live
 * in the third.
 */
#pragma once

#include "broker/limits/cgroup_meters.h"
#include "broker/net/network.h"

struct broker_setup {
    struct sandbox_setup sandbox;
    struct network_settings network;
    struct cgroup_meters meters;
    /*
     * Control sockets (protocol/control.h). The creator, the csbx process that forked the broker, gets one
     * unsolicited reply, which says whether the container was created.
     */
    int creator, listener;
    int *copier;     /* the socket to whoever copies the streams, for drain_ask() */
    int report_copy; /* see runtime/container/results.h and protocol/sandbox_end.h; or -1 */
    bool detached;
    int64_t first_timeout; /* see lifetime_prepare() */
};

/*
 * Call these in order, with all signals blocked. The first two run while the host's file systems are visible,
 * the first before the mounts are made, and return 0 or -errno. `view` is the root to pivot to, or -1.
 */
int broker_prepare(struct broker_setup *setup, struct error *error);
int broker_create(struct broker_setup *setup, int view, struct error *error);
/*
 * Then call either broker_refuse(), if an earlier step failed, or broker_serve(). Both return the exit
 * status.
 */
int broker_refuse(const struct broker_setup *setup, struct error *error);
/* Returns when the sandbox has ended, or with `*failed` when the broker cannot go on. */
int broker_serve(const struct broker_setup *setup, bool *failed);

/* Called by the control server, to tell the modules that the workload starts or that its limits change. */
int broker_start_workload(struct error *error);
void broker_update(const struct resource_limits *change);
