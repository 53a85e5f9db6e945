/*
 * The netstack's interface to sentry/boot and sentry/fs: its start, and its files in /proc and /sys. System
 * calls use socket/socket.h.
 *
 * The directories, from the top down: socket/ is common to all sockets; unix/, netlink/ and inet/ are the
 * address families; link/ connects inet sockets to the outside; tcpip/ is the TCP/IP stack of the packet
 * link.
 */
#pragma once

#include <net/if.h>

#include "base/buffer.h"

/* Call once, after loop_init(). Takes over the channel to broker/net/network.h. Returns 0 or -errno. */
int net_init(int broker_channel, bool host_sockets);

struct net_proc_file {
    const char *name;
    void (*show)(struct buffer *out); /* NULL for a list of the sockets of one kind */
    int family, protocol;
};

/* All read-only, and ended by a NULL name: /proc/net, and /proc/sys/net (as in "core/somaxconn"). */
extern const struct net_proc_file net_proc_files[];
extern const struct net_proc_file net_sysctl_files[];

void net_proc_file_show(const struct net_proc_file *file, struct buffer *out);

/* For /sys/class/net. The name of the interface at `position`, counted from 0, or NULL after the last. */
const char *net_interface_name(size_t position);
/*
 * The name of an interface's file number `file` (as in "mtu" or "statistics/rx_bytes"), or NULL after the
 * last.
 */
const char *net_interface_file_name(size_t file);
/* Appends that file's text. Both numbers are valid. */
void net_interface_file_show(size_t position, size_t file, struct buffer *out);
