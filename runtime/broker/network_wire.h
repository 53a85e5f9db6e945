/*
 * Handing a veth to the sentry. A packet socket sees frames before netfilter does, so an ingress chain that
 * drops everything hides them from the host's stack alone. The chain's table belongs to a netlink socket of
 * the broker's: however the broker ends, the host gets the interface back as it was.
 */
#pragma once

#include "sentry/net/layout.h"

/*
 * Makes sure that the wire can be taken later, and that no other sandbox in the namespace can. It changes
 * nothing for traffic. Returns 0 or -errno.
 */
int wire_reserve(void);
/* Returns a packet socket on the interface, which the caller owns, or -errno. It works once. */
int wire_take(const struct net_interface *interface);
