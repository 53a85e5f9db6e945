/* NETLINK_SOCK_DIAG's answers about TCP and UDP sockets (Linux's net/ipv4/inet_diag.c). */
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include "base/net/endpoint.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/netlink/inet_diag_filter.h"
#include "sentry/net/netlink/netlink.h"

#define TIMER_TIME_WAIT 3

struct socket_state {
    struct tcp_info info; /* only the state, for UDP */
    size_t unread, unsent;
};

static struct socket_state state_of(struct socket *socket)
{
    struct socket_state state = {0};
    if (socket->protocol == IPPROTO_TCP) {
        state.unsent = tcp_socket_describe(tcp_from(socket), &state.info);
        state.unread = tcp_socket_status(tcp_from(socket)).unread;
    } else {
        state.info.tcpi_state = inet_from(socket)->connected ? TCP_ESTABLISHED : TCP_CLOSE;
        state.unread = udp_from(socket)->received.charged;
    }
    return state;
}

static void encode_address(int family, const struct ip_address *address, uint32_t out[4])
{
    size_t skipped = family == AF_INET ? IP_V4_OFFSET : 0;
    memcpy(out, address->bytes + skipped, sizeof(*address) - skipped);
}

static struct inet_diag_msg summarise(struct socket *socket, const struct socket_state *state)
{
    const struct inet_socket *inet = inet_from(socket);
    struct inet_diag_msg summary = {
        .idiag_family = (uint8_t)socket->family,
        .idiag_state = state->info.tcpi_state,
        .id = {htons(inet->local.port), htons(inet->remote.port),
               .idiag_if = (uint32_t)socket->settings.device},
        .idiag_rqueue = (uint32_t)(socket->listening ? tcp_from(socket)->accept_count : state->unread),
        .idiag_wqueue = (uint32_t)(socket->listening ? tcp_from(socket)->backlog : state->unsent),
        .idiag_uid = socket->owner,
        .idiag_inode = (uint32_t)socket_inode(socket),
    };
    encode_address(socket->family, &inet->local.address, summary.id.idiag_src);
    encode_address(socket->family, &inet->remote.address, summary.id.idiag_dst);
    diag_get_cookie(socket, summary.id.idiag_cookie);
    if (socket->protocol == IPPROTO_TCP && tcp_from(socket)->time_wait_expiry) {
        int64_t left = tcp_from(socket)->time_wait_expiry - clock_now();
        summary.idiag_timer = TIMER_TIME_WAIT;
        summary.idiag_expires = (uint32_t)(MAX(left, 0) / MILLISECOND);
    }
    return summary;
}

static bool is_wanted(uint8_t extensions, int attribute)
{
    return extensions & 1 << (attribute - 1);
}

/* Appends the value that getsockopt() gives, as an attribute. */
static void put_tcp_option(struct buffer *out, uint16_t type, struct socket *socket, int name)
{
    AUTO_BUFFER struct buffer value = BUFFER_INIT(KIB);
    if (!socket_get_option(socket, SOL_TCP, name, &value))
        netlink_put(out, type, value.data, value.size);
}

static void put_details(struct buffer *out, struct socket *socket, const struct socket_state *state,
                        uint8_t extensions)
{
    const struct inet_settings *settings = &inet_from(socket)->settings;
    struct inet_diag_meminfo memory = {.idiag_rmem = (uint32_t)state->unread,
                                       .idiag_wmem = (uint32_t)state->unsent};
    netlink_put(out, INET_DIAG_SHUTDOWN, &(uint8_t){(uint8_t)socket->shutdown}, sizeof(uint8_t));
    if (is_wanted(extensions, INET_DIAG_TOS))
        netlink_put(out, INET_DIAG_TOS, &(uint8_t){(uint8_t)settings->ip[0].tos}, sizeof(uint8_t));
    if (socket->family == AF_INET6 && is_wanted(extensions, INET_DIAG_TCLASS))
        netlink_put(out, INET_DIAG_TCLASS, &(uint8_t){(uint8_t)settings->ip[1].tos}, sizeof(uint8_t));
    if (socket->family == AF_INET6 && (socket->listening || state->info.tcpi_state == TCP_CLOSE))
        netlink_put(out, INET_DIAG_SKV6ONLY, &(uint8_t){(uint8_t)settings->v6_only}, sizeof(uint8_t));
    if (is_wanted(extensions, INET_DIAG_MEMINFO))
        netlink_put(out, INET_DIAG_MEMINFO, &memory, sizeof(memory));
    if (is_wanted(extensions, INET_DIAG_SKMEMINFO))
        diag_put_memory(out, INET_DIAG_SKMEMINFO, socket, state->unread, state->unsent);
    if (is_wanted(extensions, INET_DIAG_INFO))
        put_tcp_option(out, INET_DIAG_INFO, socket, TCP_INFO);
    if (is_wanted(extensions, INET_DIAG_CONG))
        put_tcp_option(out, INET_DIAG_CONG, socket, TCP_CONGESTION);
}

static void describe(const struct netlink_request *request, struct socket *socket, uint8_t extensions)
{
    struct socket_state state = state_of(socket);
    struct inet_diag_msg summary = summarise(socket, &state);
    size_t start = netlink_reply(request, request->header.nlmsg_type, &summary, sizeof(summary));
    if (summary.idiag_state != TCP_TIME_WAIT)
        put_details(request->replies, socket, &state, extensions);
    netlink_end(request->replies, start);
}

/* Whether it is a socket of this protocol that /proc/net lists too. */
static bool is_listed(struct socket *socket, int protocol)
{
    return (socket->family == AF_INET || socket->family == AF_INET6) && socket->protocol == protocol &&
           inet_from(socket)->port &&
           (protocol == IPPROTO_UDP || state_of(socket).info.tcpi_state != TCP_CLOSE);
}

static int dump(const struct netlink_request *request, const struct inet_diag_req_v2 *asked)
{
    struct reader filter = netlink_find(request->body, INET_DIAG_REQ_BYTECODE);
    int err = inet_diag_filter_check(filter);
    if (err)
        return err;
    uint16_t local_port = ntohs(asked->id.idiag_sport), remote_port = ntohs(asked->id.idiag_dport);
    list_for_each (socket, &socket_list, struct socket, link) {
        if (!is_listed(socket, asked->sdiag_protocol) ||
            (asked->sdiag_family && asked->sdiag_family != socket->family))
            continue;
        const struct inet_socket *inet = inet_from(socket);
        if (asked->idiag_states & 1U << state_of(socket).info.tcpi_state &&
            (!local_port || local_port == inet->local.port) &&
            (!remote_port || remote_port == inet->remote.port) && inet_diag_filter_selects(filter, inet))
            describe(request, socket, asked->idiag_ext);
    }
    return 0;
}

/* The socket that would receive a packet from `remote` to `local`, or NULL. */
static struct socket *find_receiver(int protocol, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote)
{
    list_for_each (socket, &socket_list, struct socket, link)
        if (is_listed(socket, protocol) && ip_endpoint_equal(&inet_from(socket)->local, local) &&
            ip_endpoint_equal(&inet_from(socket)->remote, remote))
            return socket;
    struct inet_socket *unconnected = ports_find(protocol, local, remote);
    return unconnected ? &unconnected->socket : NULL;
}

static int look_up(const struct netlink_request *request, const struct inet_diag_req_v2 *asked)
{
    int family = asked->sdiag_family;
    if (family != AF_INET && family != AF_INET6)
        return -EINVAL;
    struct ip_endpoint source = {ip_address_from(family, asked->id.idiag_src), ntohs(asked->id.idiag_sport)};
    struct ip_endpoint destination = {ip_address_from(family, asked->id.idiag_dst),
                                      ntohs(asked->id.idiag_dport)};
    /* For UDP, Linux takes the source to be the peer. */
    struct socket *socket = asked->sdiag_protocol == IPPROTO_TCP
                                ? find_receiver(IPPROTO_TCP, &source, &destination)
                                : find_receiver(IPPROTO_UDP, &destination, &source);
    if (!socket || !diag_cookie_matches(socket, asked->id.idiag_cookie))
        return socket && socket->protocol == IPPROTO_UDP ? -ESTALE : -ENOENT;
    describe(request, socket, asked->idiag_ext);
    return 0;
}

int inet_diag_answer(struct netlink_request *request)
{
    struct inet_diag_req_v2 asked;
    if (request->header.nlmsg_type == TCPDIAG_GETSOCK) {
        struct inet_diag_req old;
        reader_copy(&request->body, &old, sizeof(old));
        asked = (struct inet_diag_req_v2){request->dump ? AF_UNSPEC : old.idiag_family, IPPROTO_TCP,
                                          old.idiag_ext, .idiag_states = old.idiag_states, .id = old.id};
    } else {
        reader_copy(&request->body, &asked, sizeof(asked));
    }
    if (request->body.failed)
        return -EINVAL;
    /* A protocol number above 255, such as MPTCP's, comes as an attribute. */
    uint32_t protocol = netlink_find_u32(request->body, INET_DIAG_REQ_PROTOCOL) ?: asked.sdiag_protocol;
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
        return -ENOENT;
    asked.sdiag_protocol = (uint8_t)protocol;
    return request->dump ? dump(request, &asked) : look_up(request, &asked);
}
