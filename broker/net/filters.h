/*
 * Detects the packet filters (nftables, iptables, tc) of a network namespace. Frames on a packet socket
 * bypass them, so a namespace that has any must not get the packet link.
 */
#pragma once

/*
 * Names a kind of rule that the namespace has or may have, as in "nftables rules", or returns NULL.
 * `proc_net` is a handle of its directory in a procfs.
 */
const char *network_filters_find(int proc_net);
/* Returns a non-blocking socket that gets a message whenever nftables changes, or -errno. */
int network_filters_subscribe(void);
