/*
 * The proxy's confinement of itself. It parses what guests and servers send while it holds the secrets, so it
 * is left with nothing but its descriptors: the broker has started it in pid, mount, network, IPC and UTS
 * namespaces of its own, and here it gives up its root, its capabilities and all but a few system calls.
 */
#pragma once

#include "base/error.h"

/* Returns 0 or -errno. */
int proxy_confine(struct error *error);
