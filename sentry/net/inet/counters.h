/*
 * The counters of /proc/net/snmp and snmp6, like Linux's MIBs. Connections and datagrams are counted on every
 * transport. TCP segments are counted only on the loopback: the packet link has counters of its own
 * (tcpip.h), and the relay's segments are the host's.
 */
#pragma once

#include <stdint.h>

struct inet_counters {
    struct {
        uint64_t received, sent, no_routes;
    } ip[2]; /* IPv4's and IPv6's, as are `icmp` and `udp` */
    struct {
        uint64_t echos_in, echos_out, replies_in, replies_out, unreachables_in, unreachables_out;
    } icmp[2];
    struct {
        uint64_t received, sent, no_ports;
        uint64_t errors, buffer_errors; /* the first includes the second, and what filters drop */
    } udp[2];
    struct {
        uint64_t active_opens, passive_opens, attempt_fails, established_resets;
        uint64_t segments_in, segments_out, data_segments_out, resets_out, listen_overflows;
    } tcp;
};

extern struct inet_counters inet_counters;
