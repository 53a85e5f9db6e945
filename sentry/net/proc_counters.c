#include "sentry/net/proc_counters.h"

#include <inttypes.h>

#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/link/packet.h"
#include "sentry/net/proc_sockets.h"

#define NOT_FORWARDING 2
#define RTO_ALGORITHM_OTHER 1
#define NO_LIMIT UINT64_MAX /* printed as -1 */

enum {
    V4,
    V6
};

/* A group of them ends with a NULL name. */
struct counter {
    const char *name;
    uint64_t value;
};

/* A line of names and a line of values. */
static void put_columns(struct buffer *out, const char *group, const struct counter *counters)
{
    buffer_printf(out, "%s:", group);
    for (const struct counter *counter = counters; counter->name; counter++)
        buffer_printf(out, " %s", counter->name);
    buffer_printf(out, "\n%s:", group);
    for (const struct counter *counter = counters; counter->name; counter++)
        buffer_printf(out, " %" PRId64, (int64_t)counter->value);
    buffer_printf(out, "\n");
}

static void put_rows(struct buffer *out, const char *group, const struct counter *counters)
{
    for (const struct counter *counter = counters; counter->name; counter++)
        buffer_printf(out, "%s%-*s\t%" PRIu64 "\n", group, 32 - (int)strlen(group), counter->name,
                      counter->value);
}

static const struct tcpip_counters *link_counters(void)
{
    static const struct tcpip_counters none;
    return packet_counters() ?: &none;
}

/* The packet link does not count its drops and fragments by IP version, so IPv4 gets them all. */
static void put_ip(struct buffer *out)
{
    const struct tcpip_counters *link = link_counters();
    const struct counter counters[] = {
        {"Forwarding", NOT_FORWARDING},
        {"DefaultTTL", INET_DEFAULT_TTL},
        {"InReceives", inet_counters.ip[V4].received},
        {"InHdrErrors", link->drop_malformed},
        {"InAddrErrors", link->drop_not_for_us + link->drop_bad_source},
        {"ForwDatagrams", 0},
        {"InUnknownProtos", link->drop_unsupported},
        {"InDiscards", link->drop_no_memory},
        {"InDelivers", inet_counters.ip[V4].received},
        {"OutRequests", inet_counters.ip[V4].sent},
        {"OutDiscards", link->drop_wire},
        {"OutNoRoutes", inet_counters.ip[V4].no_routes},
        {"ReasmTimeout", 0},
        {"ReasmReqds", 0},
        {"ReasmOKs", link->reassembled},
        {"ReasmFails", link->drop_fragment},
        {"FragOKs", 0},
        {"FragFails", 0},
        {"FragCreates", 0},
        {0},
    };
    put_columns(out, "Ip", counters);
}

static void put_icmp(struct buffer *out, int version)
{
    __auto_type icmp = &inet_counters.icmp[version];
    const struct counter counters[] = {
        {"InMsgs", icmp->echos_in + icmp->replies_in + icmp->unreachables_in},
        {"InDestUnreachs", icmp->unreachables_in},
        {"InEchos", icmp->echos_in},
        {version == V4 ? "InEchoReps" : "InEchoReplies", icmp->replies_in},
        {"OutMsgs", icmp->echos_out + icmp->replies_out + icmp->unreachables_out},
        {"OutDestUnreachs", icmp->unreachables_out},
        {"OutEchos", icmp->echos_out},
        {version == V4 ? "OutEchoReps" : "OutEchoReplies", icmp->replies_out},
        {0},
    };
    if (version == V4)
        put_columns(out, "Icmp", counters);
    else
        put_rows(out, "Icmp6", counters);
}

static void put_tcp(struct buffer *out)
{
    const struct tcpip_counters *link = link_counters();
    const struct counter counters[] = {
        {"RtoAlgorithm", RTO_ALGORITHM_OTHER},
        {"RtoMin", TCP_MIN_RTO / MILLISECOND},
        {"RtoMax", TCP_MAX_RTO / MILLISECOND},
        {"MaxConn", NO_LIMIT},
        {"ActiveOpens", inet_counters.tcp.active_opens},
        {"PassiveOpens", inet_counters.tcp.passive_opens},
        {"AttemptFails", inet_counters.tcp.attempt_fails},
        {"EstabResets", inet_counters.tcp.established_resets},
        {"CurrEstab", proc_count_established()},
        {"InSegs", inet_counters.tcp.segments_in + link->segments_in},
        {"OutSegs", inet_counters.tcp.segments_out + link->segments_out},
        {"RetransSegs", link->retransmissions},
        {"InErrs", link->drop_checksum},
        {"OutRsts", inet_counters.tcp.resets_out + link->resets_out},
        {"InCsumErrors", link->drop_checksum},
        {0},
    };
    put_columns(out, "Tcp", counters);
}

static void put_udp(struct buffer *out, int version)
{
    __auto_type udp = &inet_counters.udp[version];
    const struct counter counters[] = {
        {"InDatagrams", udp->received},
        {"NoPorts", udp->no_ports},
        {"InErrors", udp->errors},
        {"OutDatagrams", udp->sent},
        {"RcvbufErrors", udp->buffer_errors},
        {"SndbufErrors", 0},
        {"InCsumErrors", 0},
        {"IgnoredMulti", 0},
        {"MemErrors", 0},
        {0},
    };
    if (version == V4)
        put_columns(out, "Udp", counters);
    else
        put_rows(out, "Udp6", counters);
}

void proc_show_snmp(struct buffer *out)
{
    put_ip(out);
    put_icmp(out, V4);
    put_tcp(out);
    put_udp(out, V4);
}

void proc_show_snmp6(struct buffer *out)
{
    const struct counter counters[] = {
        {"InReceives", inet_counters.ip[V6].received},
        {"InDelivers", inet_counters.ip[V6].received},
        {"OutRequests", inet_counters.ip[V6].sent},
        {"OutNoRoutes", inet_counters.ip[V6].no_routes},
        {0},
    };
    put_rows(out, "Ip6", counters);
    put_icmp(out, V6);
    put_udp(out, V6);
}

void proc_show_netstat(struct buffer *out)
{
    const struct tcpip_counters *link = link_counters();
    uint64_t overflows = inet_counters.tcp.listen_overflows + link->drop_backlog;
    const struct counter counters[] = {
        {"SyncookiesSent", link->cookies_sent},
        {"SyncookiesRecv", link->cookies_accepted},
        {"SyncookiesFailed", link->drop_bad_cookie},
        {"PAWSEstab", link->drop_old_timestamp},
        {"ListenOverflows", overflows},
        {"ListenDrops", overflows},
        {"TCPSackRecovery", link->recoveries},
        {"TCPTimeouts", link->timeouts},
        {"TCPLossProbes", link->loss_probes},
        {"TCPDSACKRecv", link->dsacks_in},
        {"TCPDSACKOfoRecv", link->dsacks_ahead_in},
        {"TCPOFODrop", link->drop_reordered},
        {"TCPChallengeACK", link->drop_challenged},
        {"TCPSynRetrans", link->syn_retransmissions},
        {"TCPOrigDataSent", inet_counters.tcp.data_segments_out + link->data_segments_out},
        {0},
    };
    put_columns(out, "TcpExt", counters);
}
