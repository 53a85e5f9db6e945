/* The files of /proc/net that list sockets. */
#pragma once

#include "base/buffer.h"

void proc_show_tcp(struct buffer *out);
void proc_show_tcp6(struct buffer *out);
void proc_show_udp(struct buffer *out);
void proc_show_udp6(struct buffer *out);
void proc_show_icmp(struct buffer *out);
void proc_show_icmp6(struct buffer *out);
/* Of both versions. There are no raw sockets, so it is only the heading. */
void proc_show_raw(struct buffer *out);
void proc_show_unix(struct buffer *out);
void proc_show_sockstat(struct buffer *out);
void proc_show_snmp(struct buffer *out);
