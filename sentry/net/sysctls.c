/*
 * The files of /proc/sys/net that a configuration cannot set in the sentry (for the others see
 * protocol/tunables.h). Those about TCP's wire protocol describe the sentry's own stack, tcpip/.
 */
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/link.h"
#include "sentry/net/net.h"
#include "sentry/net/unix/unix.h"

#define RECOVERY_BY_RACK 1
#define SMALLEST_TCP_BUFFER 4096

/* Each row is a name for the function, the path, and the format with its values. */
#define SYSCTLS(X) \
    X(optmem_max, "core/optmem_max", "%d", SOCKET_MAX_CONTROL) \
    X(rmem_default, "core/rmem_default", "%d", SOCKET_DEFAULT_BUFFER) \
    X(rmem_max, "core/rmem_max", "%d", SOCKET_MAX_BUFFER) \
    X(wmem_default, "core/wmem_default", "%d", SOCKET_DEFAULT_BUFFER) \
    X(wmem_max, "core/wmem_max", "%d", SOCKET_MAX_BUFFER) \
    X(forwarding, "ipv4/conf/all/forwarding", "%d", false) \
    X(icmp_echo_ignore_all, "ipv4/icmp_echo_ignore_all", "%d", false) \
    X(igmp_max_memberships, "ipv4/igmp_max_memberships", "%d", UDP_MAX_GROUPS) \
    X(ip_default_ttl, "ipv4/ip_default_ttl", "%d", INET_DEFAULT_TTL) \
    X(ip_forward, "ipv4/ip_forward", "%d", false) \
    X(ip_local_reserved_ports, "ipv4/ip_local_reserved_ports", "%s", "") \
    X(ip_nonlocal_bind, "ipv4/ip_nonlocal_bind", "%d", false) \
    X(ip_unprivileged_port_start, "ipv4/ip_unprivileged_port_start", "%u", link_first_unprivileged_port()) \
    X(ipfrag_time, "ipv4/ipfrag_time", "%d", TCPIP_REASSEMBLY_SECONDS) \
    X(tcp_available_congestion_control, "ipv4/tcp_available_congestion_control", "%s", "reno") \
    X(tcp_congestion_control, "ipv4/tcp_congestion_control", "%s", "reno") \
    X(tcp_dsack, "ipv4/tcp_dsack", "%d", true) \
    X(tcp_ecn, "ipv4/tcp_ecn", "%d", false) \
    X(tcp_fastopen, "ipv4/tcp_fastopen", "%d", false) \
    X(tcp_fin_timeout, "ipv4/tcp_fin_timeout", "%d", TCP_DEFAULT_FIN_TIMEOUT) \
    X(tcp_max_tw_buckets, "ipv4/tcp_max_tw_buckets", "%d", TCP_MAX_TIME_WAITS) \
    X(tcp_mtu_probing, "ipv4/tcp_mtu_probing", "%d", false) \
    X(tcp_recovery, "ipv4/tcp_recovery", "%d", RECOVERY_BY_RACK) \
    X(tcp_retries2, "ipv4/tcp_retries2", "%d", TCPIP_DATA_RETRIES) \
    X(tcp_rmem, "ipv4/tcp_rmem", "%d\t%d\t%d", SMALLEST_TCP_BUFFER, (int)TCP_DEFAULT_RECEIVE_BUFFER, \
      (int)TCPIP_MAX_BUFFER) \
    X(tcp_sack, "ipv4/tcp_sack", "%d", true) \
    X(tcp_slow_start_after_idle, "ipv4/tcp_slow_start_after_idle", "%d", true) \
    X(tcp_synack_retries, "ipv4/tcp_synack_retries", "%d", TCPIP_SYN_ACK_RETRIES) \
    X(tcp_syncookies, "ipv4/tcp_syncookies", "%d", true) \
    X(tcp_timestamps, "ipv4/tcp_timestamps", "%d", true) \
    X(tcp_window_scaling, "ipv4/tcp_window_scaling", "%d", true) \
    X(tcp_wmem, "ipv4/tcp_wmem", "%d\t%d\t%d", SMALLEST_TCP_BUFFER, (int)TCP_DEFAULT_SEND_BUFFER, \
      (int)TCPIP_MAX_BUFFER) \
    X(v6_auto_flowlabels, "ipv6/auto_flowlabels", "%d", false) \
    X(v6_disable_ipv6, "ipv6/conf/all/disable_ipv6", "%d", false) \
    X(v6_forwarding, "ipv6/conf/all/forwarding", "%d", false) \
    X(v6_default_disable_ipv6, "ipv6/conf/default/disable_ipv6", "%d", false) \
    X(v6_lo_disable_ipv6, "ipv6/conf/lo/disable_ipv6", "%d", false) \
    X(v6_ip6frag_time, "ipv6/ip6frag_time", "%d", TCPIP_REASSEMBLY_SECONDS) \
    X(v6_ip_nonlocal_bind, "ipv6/ip_nonlocal_bind", "%d", false) \
    X(max_dgram_qlen, "unix/max_dgram_qlen", "%d", UNIX_MAX_DATAGRAM_QUEUE)

#define X(name, path, format, ...) \
    static void show_##name(struct buffer *out) \
    { \
        buffer_printf(out, format "\n", __VA_ARGS__); \
    }
SYSCTLS(X)
#undef X

#define X(name, path, ...) {path, .show = show_##name},
const struct net_proc_file net_sysctl_files[] = {SYSCTLS(X){0}};
#undef X
