/* The files of /proc/net that list sockets. */
#pragma once

#include "base/buffer.h"

void proc_show_inet(struct buffer *out, int family, int protocol);
void proc_show_unix(struct buffer *out);
void proc_show_sockstat(struct buffer *out);
void proc_show_snmp(struct buffer *out);
