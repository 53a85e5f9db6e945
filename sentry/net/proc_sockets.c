#include "sentry/net/proc_sockets.h"

#include <inttypes.h>

#include "base/net/endpoint.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/netlink/netlink.h"
#include "sentry/net/unix/unix.h"

/* Linux pads the lines of IPv4's tables, and some programs read them as records of that size. */
#define TCP_LINE_WIDTH 149
#define UDP_LINE_WIDTH 127
#define UNIX_ACCEPTS 0x10000
enum {
    UNIX_UNCONNECTED = 1,
    UNIX_CONNECTED = 3
};

/* Linux prints each word of the address as the machine reads it. */
static void put_endpoint(struct buffer *out, int family, const struct ip_endpoint *endpoint)
{
    buffer_printf(out, " ");
    for (size_t at = family == AF_INET ? IP_V4_OFFSET : 0; at < sizeof(endpoint->address); at += 4) {
        uint32_t word;
        memcpy(&word, endpoint->address.bytes + at, sizeof(word));
        buffer_printf(out, "%08X", word);
    }
    buffer_printf(out, ":%04X", endpoint->port);
}

static void put_row(struct buffer *out, struct socket *socket, int state, size_t unsent, size_t unread)
{
    put_endpoint(out, socket->family, &inet_from(socket)->local);
    put_endpoint(out, socket->family, &inet_from(socket)->remote);
    buffer_printf(out, " %02X %08zX:%08zX 00:00000000 00000000 %5u        0 %" PRIu64 " 1 0000000000000000",
                  state, unsent, unread, socket->owner, socket_inode(socket));
}

/* Ends the line that began at `start`. */
static void end_line(struct buffer *out, size_t start, int family, int protocol)
{
    int width = family != AF_INET ? 0 : protocol == IPPROTO_TCP ? TCP_LINE_WIDTH : UDP_LINE_WIDTH;
    buffer_printf(out, "%*s\n", MAX(width - (int)(out->size - start), 0), "");
}

static void put_tcp_row(struct buffer *out, struct socket *socket, unsigned row)
{
    const struct tcp_socket *tcp = tcp_from(socket);
    struct tcp_info info;
    size_t unsent = tcp_socket_describe(tcp, &info);
    if (info.tcpi_state == TCP_CLOSE)
        return;
    size_t start = out->size;
    buffer_printf(out, "%4u:", row);
    put_row(out, socket, info.tcpi_state, unsent, tcp->accept_count + tcp_socket_status(tcp).unread);
    buffer_printf(out, " 100 0 0 %u -1", info.tcpi_snd_cwnd);
    end_line(out, start, socket->family, socket->protocol);
}

static void put_datagram_row(struct buffer *out, struct socket *socket, unsigned row)
{
    const struct udp_socket *udp = udp_from(socket);
    size_t start = out->size;
    buffer_printf(out, "%5u:", row);
    put_row(out, socket, udp->inet.connected ? TCP_ESTABLISHED : TCP_CLOSE, 0, udp->received.charged);
    buffer_printf(out, " %" PRIu64, udp->drops);
    end_line(out, start, socket->family, socket->protocol);
}

void proc_show_inet(struct buffer *out, int family, int protocol)
{
    bool tcp = protocol == IPPROTO_TCP;
    int width = family == AF_INET ? 13 : 37;
    size_t start = out->size;
    buffer_printf(out, "  sl  %-*s %-*s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode%s",
                  width, "local_address", width, family == AF_INET ? "rem_address" : "remote_address",
                  tcp ? "" : " ref pointer drops");
    end_line(out, start, family, protocol);
    unsigned row = 0;
    list_for_each (socket, &socket_list, struct socket, link)
        if (socket->family == family && socket->protocol == protocol && inet_from(socket)->port)
            (tcp ? put_tcp_row : put_datagram_row)(out, socket, row++);
}

/* The NUL bytes of an abstract name show as "@". */
static void put_unix_name(struct buffer *out, const struct socket_address *name)
{
    const char *text = name->bytes + sizeof(sa_family_t);
    size_t length = *text ? strlen(text) : name->size - sizeof(sa_family_t);
    for (size_t i = 0; i < length; i++)
        buffer_printf(out, "%s%c", i ? "" : " ", text[i] ? text[i] : '@');
}

void proc_show_unix(struct buffer *out)
{
    buffer_printf(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
    list_for_each (socket, &socket_list, struct socket, link) {
        if (socket->family != AF_UNIX)
            continue;
        const struct unix_socket *own = unix_from(socket);
        buffer_printf(out, "0000000000000000: %08X 00000000 %08X %04X %02X %5" PRIu64, own->references + 1,
                      socket->listening ? UNIX_ACCEPTS : 0, socket->type,
                      own->peer ? UNIX_CONNECTED : UNIX_UNCONNECTED, socket_inode(socket));
        put_unix_name(out, &own->name);
        buffer_printf(out, "\n");
    }
}

void proc_show_netlink(struct buffer *out)
{
    buffer_printf(
        out, "sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    Drops    Inode\n");
    list_for_each (socket, &socket_list, struct socket, link)
        if (socket->family == AF_NETLINK)
            netlink_show(socket, out);
}

struct socket_counts {
    size_t open, tcp, time_wait;   /* of any family */
    size_t tcp_in_use, udp_in_use; /* those of the one family that have a port */
};

static struct socket_counts count_sockets(int family)
{
    struct socket_counts counts = {0};
    list_for_each (socket, &socket_list, struct socket, link) {
        counts.open += !!socket->file;
        if (socket->family != AF_INET && socket->family != AF_INET6)
            continue;
        bool in_use = socket->family == family && inet_from(socket)->port;
        counts.udp_in_use += in_use && socket->protocol == IPPROTO_UDP;
        if (socket->protocol != IPPROTO_TCP)
            continue;
        bool time_wait = tcp_from(socket)->time_wait_expiry;
        counts.tcp += !time_wait;
        counts.time_wait += time_wait;
        counts.tcp_in_use += in_use && !time_wait;
    }
    return counts;
}

void proc_show_sockstat(struct buffer *out)
{
    struct socket_counts counts = count_sockets(AF_INET);
    buffer_printf(out,
                  "sockets: used %zu\nTCP: inuse %zu orphan 0 tw %zu alloc %zu mem 0\nUDP: inuse %zu mem 0\n"
                  "UDPLITE: inuse 0\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n",
                  counts.open, counts.tcp_in_use, counts.time_wait, counts.tcp, counts.udp_in_use);
}

void proc_show_sockstat6(struct buffer *out)
{
    struct socket_counts counts = count_sockets(AF_INET6);
    buffer_printf(
        out, "TCP6: inuse %zu\nUDP6: inuse %zu\nUDPLITE6: inuse 0\nRAW6: inuse 0\nFRAG6: inuse 0 memory 0\n",
        counts.tcp_in_use, counts.udp_in_use);
}

size_t proc_count_established(void)
{
    size_t count = 0;
    list_for_each (socket, &socket_list, struct socket, link) {
        if (socket->protocol != IPPROTO_TCP)
            continue;
        struct tcp_info info;
        tcp_socket_describe(tcp_from(socket), &info);
        count += info.tcpi_state == TCP_ESTABLISHED || info.tcpi_state == TCP_CLOSE_WAIT;
    }
    return count;
}
