/*
 * The network interfaces that guests see: the sentry's own loopback, followed by a copy of those in the
 * container's network namespace. Guests cannot change them.
 */
#pragma once

#include "protocol/network_layout.h"
#include "sentry/vfs/caller.h"

struct traffic {
    uint64_t packets, bytes;
};

struct interface_traffic {
    struct traffic received, sent;
};

/* What has passed through the loopback, and through the link. */
extern struct traffic loopback_traffic;
extern struct interface_traffic link_traffic;

static inline void traffic_count(struct traffic *traffic, size_t bytes)
{
    traffic->packets++;
    traffic->bytes += bytes;
}

/* The pointers that the functions here return are valid until the current system call's handler returns. */
const struct net_layout *interfaces_layout(void);
/* Replaces all but the loopback with a copy of `outside`. */
void interfaces_set(const struct net_layout *outside);

/* NULL if there is none. */
const struct net_interface *interface_by_index(uint32_t index);
const struct net_interface *interface_by_name(const char *name);
const struct net_route *interfaces_find_route(const struct ip_address *destination);

bool interfaces_is_local(const struct ip_address *address);
bool interfaces_is_broadcast(const struct ip_address *address);
/* Whether the address is a broadcast or multicast one. */
bool interfaces_is_group(const struct ip_address *address);
/* The index of the interface that has this address, or else of the first one that is not the loopback. */
uint32_t interfaces_index_for(const struct ip_address *address);
struct interface_traffic interface_traffic(const struct net_interface *interface);

/* The netmask of an IPv4 prefix, in network order. */
uint32_t prefix_mask(const struct ip_prefix *prefix);
uint32_t prefix_broadcast(const struct ip_prefix *prefix);

/* Answers the SIOC requests about interfaces, which work on any socket. -ENOTTY for other requests. */
long interface_ioctl(struct caller *caller, unsigned request, guest_address argument);
