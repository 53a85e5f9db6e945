/*
 * The broker: the small trusted process of a sandbox. It is pid 1 of the outermost pid namespace, so its
 * death ends everything. The sentry is pid 1 of a namespace inside that, so its death ends every guest and it
 * cannot name the broker; the guests' own namespace is inside the sentry's.
 */
#pragma once

#include "broker/limits/cgroup_meters.h"
#include "broker/net/network.h"

struct broker_setup {
    struct sandbox_setup sandbox;
    struct network_settings network;
    struct cgroup_meters meters;
    /* See protocol/control.h. Unasked, the creator gets a reply when the container has been created or cannot
     * be. */
    int creator, listener;
    int *copier;     /* the socket to whoever copies the streams, for drain_ask() */
    int report_copy; /* see runtime/container/results.h; or -1 */
    bool detached;
};

/*
 * The broker's life, in this order and with all signals blocked. The first two run while the host's tree is
 * in view, the first before the mounts are made, and return 0 or -errno. `view` is the root to pivot to, or
 * -1.
 */
int broker_prepare(struct broker_setup *setup, struct error *error);
int broker_create(struct broker_setup *setup, int view, struct error *error);
/* One of these two follows, and returns the exit status. The first is for a failure of any earlier step. */
int broker_refuse(const struct broker_setup *setup, struct error *error);
/* Returns when the sandbox has ended, or with `*failed` when the broker cannot go on. */
int broker_serve(const struct broker_setup *setup, bool *failed);

/* For the control socket: what the modules do at the workload's start, and when its limits change. */
int broker_start_workload(struct error *error);
void broker_update(const struct resource_limits *change);
