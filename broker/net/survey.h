/* Reads the interfaces, addresses, routes and sockets of the container's network namespace, over netlink. */
#pragma once

#include "protocol/network_layout.h"

struct network_survey {
    struct net_layout layout;
    size_t outward_count;  /* of the interfaces, besides the loopback, that are up */
    uint32_t veth;         /* one of those that is a veth, or 0 */
    bool has_other_routes; /* besides those in the layout, such as a blackhole or a tunnel */
};

/* Returns 0 or -errno. */
int network_survey(struct network_survey *out);
/* Whether any process has a TCP or UDP socket there that the outside could reach. */
bool network_has_other_users(void);
/* Whether traffic to `address` stays in the namespace, or is broadcast. True if that cannot be determined. */
bool network_is_own_address(const struct ip_address *address);
