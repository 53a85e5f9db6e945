/*
 * Shares the container's veth with the sentry's own TCP/IP stack (the packet link). A packet socket sees
 * frames before netfilter does, so an ingress rule that drops the segments for some TCP ports hides them from
 * the host's stack alone. The rule's table belongs to a netlink socket of the broker's: however the broker
 * ends, the host gets those ports back.
 */
#pragma once

#include "protocol/network_layout.h"

/* The nftables table, of the family netdev. */
#define VETH_TABLE "csbx"

/*
 * Makes sure that the veth can be taken later, and that no other sandbox in the namespace can. It changes
 * nothing for traffic. Returns 0 or -errno.
 */
int veth_reserve(void);
/* Returns a packet socket on the interface, which the caller owns, or -errno. It works once. */
int veth_take(const struct net_interface *interface);
/* Afterwards: hides a TCP port from the host's stack, or shows it again. Returns 0 or -errno. */
int veth_divert_port(uint16_t port, bool diverted);
/* Undoes all of the above, but for the packet socket that has been taken. */
void veth_release(void);
