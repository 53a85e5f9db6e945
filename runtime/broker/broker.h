/*
 * The broker: the small trusted process of a sandbox. It is pid 1 of the outermost pid namespace, so its
 * death ends everything. The sentry is pid 1 of a namespace inside that, so its death ends every guest and it
 * cannot name the broker; the guests' own namespace is inside the sentry's.
 */
#pragma once

#include "runtime/broker/network.h"

struct broker_setup {
    /* The config, the options and the streams are given; the broker adds the rest. */
    struct sentry_setup sentry;
    struct network_terms network;
    /* The broker sends a `struct error`, with code 0 once the container is created. Any message starts it. */
    int control;
    int log;
};

/* Call in the container's namespaces, with all signals blocked. Returns the container's exit status. */
int broker_run(struct broker_setup *setup);
