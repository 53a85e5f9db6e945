/*
 * The child that becomes the broker. While the host's tree is in view, it does what only the runtime knows
 * how to: it lets go of the creator's descriptors, makes the mounts, runs hooks and opens the cgroup's files.
 * Then it hands over to broker/broker.h.
 */
#pragma once

#include "broker/broker.h"
#include "runtime/cgroups/cgroups.h"
#include "runtime/container/hooks.h"
#include "runtime/io/streams.h"

struct broker_process {
    struct broker_setup broker;
    const struct cgroups *cgroups;
    struct hook_state hook_state;
    /* The streams that it is to have copied, or NULL if its creator stays to do that. */
    struct streams *relayed;
    int log;   /* or -1 */
    int drain; /* to an attached creator, for drain_ask(); or -1 */
};

/* Call in the container's namespaces, with all signals blocked. Returns the container's exit status. */
int broker_process_run(struct broker_process *process);

/* If so, an early reply tells the creator that its hooks are due, and any message says that they have run. */
bool broker_waits_for_hooks(const struct oci_config *config);
