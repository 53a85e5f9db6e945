/*
 * The broker: the small trusted process of a sandbox. It is pid 1 of the outermost pid namespace, so its
 * death ends everything. The sentry is pid 1 of a namespace inside that, so its death ends every guest and it
 * cannot name the broker; the guests' own namespace is inside the sentry's.
 */
#pragma once

#include "broker/net/network.h"
#include "runtime/cgroups/cgroups.h"
#include "runtime/container/hooks.h"
#include "runtime/io/streams.h"

struct broker_setup {
    /* The config, the options and the streams are given; the broker adds the rest. */
    struct sentry_setup sentry;
    struct network_settings network;
    const struct cgroups *cgroups;
    struct hook_state hook_state;
    /* The streams that the broker is to have copied, or NULL if its creator stays to do that. */
    struct streams *relayed;
    /*
     * See control.h. Unasked, the creator gets a reply when the container has been created or cannot be. If
     * the broker waits for hooks, an earlier one says that they are due, and any message that they have run.
     */
    int creator, listener;
    int log;         /* may be `sentry.terminal` */
    int drain;       /* to an attached creator, for drain_ask(); or -1 */
    int report_copy; /* see results.h; or -1 */
};

/* Call in the container's namespaces, with all signals blocked. Returns the container's exit status. */
int broker_run(struct broker_setup *setup);

bool broker_waits_for_hooks(const struct oci_config *config);

/* For the control socket: what the modules do at the workload's start, and when its limits change. */
int broker_start_workload(struct error *error);
void broker_update(const struct resource_limits *change);
