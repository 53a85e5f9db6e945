/*
 * /proc/net/snmp, snmp6 and netstat: the sums of inet/counters.h and the packet link's counters. snmp has all
 * of Linux's Ip, Tcp and Udp columns, since some programs find them by position; the other two have only what
 * the sentry counts.
 */
#pragma once

#include "base/buffer.h"

void proc_show_snmp(struct buffer *out);
void proc_show_snmp6(struct buffer *out);
void proc_show_netstat(struct buffer *out);
