/*
 * The virtual interface that guests see on an outward link, so that they learn nothing of the host's
 * addresses.
 */
#pragma once

#include "protocol/network_layout.h"

void virtual_interface_layout(struct net_layout *out);
/* What guests see for one of the host's addresses. The loopback's and "any" stay as they are. */
struct ip_address virtual_interface_address(const struct ip_address *real);
struct ip_address virtual_interface_gateway(int family);
