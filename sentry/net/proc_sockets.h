/* The files of /proc/net that list sockets. */
#pragma once

#include "base/buffer.h"

void proc_show_inet(struct buffer *out, int family, int protocol);
void proc_show_unix(struct buffer *out);
void proc_show_netlink(struct buffer *out);
void proc_show_sockstat(struct buffer *out);
void proc_show_sockstat6(struct buffer *out);
/* The TCP connections in ESTABLISHED or CLOSE_WAIT. */
size_t proc_count_established(void);
