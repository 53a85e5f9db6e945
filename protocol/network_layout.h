/* The interfaces, addresses and routes of a network namespace, as plain data that the broker can send. */
#pragma once

#include <net/if.h>

#include "base/net/address.h"

#define LOOPBACK_INDEX 1
#define LOOPBACK_MTU 65536

struct net_interface {
    uint32_t index, flags, mtu;
    uint16_t type; /* ARPHRD_ */
    uint8_t mac[MAC_ADDRESS_BYTES];
    char name[IF_NAMESIZE];
};

struct net_address {
    uint32_t interface;
    struct ip_prefix prefix;
    uint8_t scope; /* RT_SCOPE_ */
};

/* A unicast route of the main table. */
struct net_route {
    uint32_t interface;
    struct ip_route route;
    struct ip_address source; /* "any" if it prefers none */
    uint8_t protocol, scope;  /* RTPROT_ and RT_SCOPE_ */
};

/* What does not fit is left out. */
struct net_layout {
    uint32_t interface_count, address_count, route_count;
    struct net_interface interfaces[64];
    struct net_address addresses[128];
    struct net_route routes[256];
};
