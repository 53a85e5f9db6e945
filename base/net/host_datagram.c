#include "base/net/host_datagram.h"

#include <errno.h>
#include <sys/epoll.h>
#include <time.h>

#include <linux/errqueue.h>

#include "base/fd.h"
#include "base/net/control_message.h"
#include "base/net/endpoint.h"
#include "base/net/host_socket.h"

#define CONTROL_BYTES 512

void host_datagram_prepare(const struct host_datagram_socket *socket, int fd)
{
    static const struct host_option_name reports[] = {
        {SOL_IP, IP_PKTINFO},        {SOL_IP, IP_RECVTTL},         {SOL_IP, IP_RECVTOS},
        {SOL_IP, IP_RECVERR},        {SOL_IPV6, IPV6_RECVPKTINFO}, {SOL_IPV6, IPV6_RECVHOPLIMIT},
        {SOL_IPV6, IPV6_RECVTCLASS}, {SOL_IPV6, IPV6_RECVERR},
    };
    for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
        if (reports[i].level != SOL_IPV6 || socket->family == AF_INET6)
            host_socket_set(fd, (struct host_option){reports[i].level, reports[i].name, 1});
}

static void note_error(struct reader data, struct host_datagram *out)
{
    struct sock_extended_err error;
    struct socket_address reporter = {.bytes = ""};
    reader_copy(&data, &error, sizeof(error));
    reader_copy(&data, reporter.bytes, MIN(data.size, sizeof(reporter.bytes)));
    if (error.ee_origin != SO_EE_ORIGIN_ICMP && error.ee_origin != SO_EE_ORIGIN_ICMP6)
        return;
    out->error = (int)error.ee_errno;
    out->reporter = endpoint_decode(reporter.family, &reporter).address;
    out->type = error.ee_type;
    out->code = error.ee_code;
    out->mtu = error.ee_info;
}

static void note_control(struct control_item *item, struct host_datagram *out)
{
    bool v4 = item->level == SOL_IP;
    if (item->type == (v4 ? IP_RECVERR : IPV6_RECVERR))
        note_error(item->data, out);
    /* Numbers are a byte or an int, whose first byte is the low one. */
    else if (item->type == (v4 ? IP_TTL : IPV6_HOPLIMIT))
        out->ttl = reader_u8(&item->data);
    else if (item->type == (v4 ? IP_TOS : IPV6_TCLASS))
        out->tos = reader_u8(&item->data);
    else if (v4 && item->type == IP_PKTINFO && item->data.size == sizeof(struct in_pktinfo))
        out->local = ip_address_from_v4(item->data.data + offsetof(struct in_pktinfo, ipi_addr));
    else if (!v4 && item->type == IPV6_PKTINFO && item->data.size == sizeof(struct in6_pktinfo))
        out->local = ip_address_from(AF_INET6, item->data.data);
}

static bool receive_one(struct host_datagram_socket *socket, int fd, int flags)
{
    static char payload[UDP_LARGEST_V6];
    char control[CONTROL_BYTES];
    struct socket_address peer = {.bytes = ""};
    struct msghdr message = {
        .msg_name = peer.bytes,
        .msg_namelen = sizeof(peer.bytes),
        .msg_iov = &(struct iovec){payload, sizeof(payload)},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    ssize_t size = recvmsg(fd, &message, flags);
    if (size < 0)
        return false;
    struct host_datagram header = {.remote = endpoint_decode(peer.family, &peer)};
    struct reader items = READER_INIT(control, message.msg_controllen);
    for (struct control_item item; control_next(&items, &item) > 0;)
        note_control(&item, &header);
    if (header.error || !(flags & MSG_ERRQUEUE))
        socket->arrive(socket, &header, READER_INIT(payload, (size_t)size));
    return true;
}

static void receive_some(struct host_datagram_socket *socket, int fd, int flags)
{
    for (int count = 0; count < HOST_DATAGRAMS_PER_TURN && receive_one(socket, fd, flags); count++)
        continue;
}

void host_datagram_receive(struct host_datagram_socket *socket, int fd, uint32_t events)
{
    if (events & EPOLLERR)
        receive_some(socket, fd, MSG_ERRQUEUE);
    receive_some(socket, fd, 0);
}

static void add_controls(const struct host_datagram *header, struct buffer *controls)
{
    bool v4 = ip_address_is_v4(&header->remote.address);
    int level = v4 ? SOL_IP : SOL_IPV6;
    if (header->ttl && header->ttl != INET_DEFAULT_TTL)
        control_append(controls, level, v4 ? IP_TTL : IPV6_HOPLIMIT, &(int){header->ttl}, sizeof(int));
    if (header->tos)
        control_append(controls, level, v4 ? IP_TOS : IPV6_TCLASS, &(int){header->tos}, sizeof(int));
    if (ip_address_is_any(&header->local))
        return;
    struct in_pktinfo info = {.ipi_spec_dst.s_addr = ip_address_v4(&header->local)};
    struct in6_pktinfo info6 = {0};
    memcpy(&info6.ipi6_addr, &header->local, sizeof(info6.ipi6_addr));
    if (v4)
        control_append(controls, level, IP_PKTINFO, &info, sizeof(info));
    else
        control_append(controls, level, IPV6_PKTINFO, &info6, sizeof(info6));
}

static void set_fragmenting(struct host_datagram_socket *socket, int fd, bool dont_fragment)
{
    if (socket->dont_fragment == dont_fragment)
        return;
    socket->dont_fragment = dont_fragment;
    host_socket_set(
        fd, (struct host_option){SOL_IP, IP_MTU_DISCOVER, dont_fragment ? IP_PMTUDISC_DO : IP_PMTUDISC_WANT});
    host_socket_set(fd, (struct host_option){SOL_IPV6, IPV6_DONTFRAG, dont_fragment});
}

int host_datagram_send(struct host_datagram_socket *socket, int fd, const struct host_datagram *header,
                       struct reader payload)
{
    AUTO_BUFFER struct buffer controls = BUFFER_INIT(CONTROL_BYTES);
    struct socket_address destination = endpoint_encode(socket->family, &header->remote, header->scope);
    add_controls(header, &controls);
    set_fragmenting(socket, fd, header->dont_fragment);
    struct msghdr message = {
        .msg_name = destination.bytes,
        .msg_namelen = destination.size,
        .msg_iov = &(struct iovec){(void *)payload.data, payload.size},
        .msg_iovlen = 1,
        .msg_control = controls.data,
        .msg_controllen = controls.size,
    };
    long sent = errno_result(sendmsg(fd, &message, MSG_NOSIGNAL));
    if (sent < 0 && sent != -EAGAIN) {
        /* The failure may be an earlier datagram's, which is for the guest's socket to judge. */
        receive_some(socket, fd, MSG_ERRQUEUE);
        sent = errno_result(sendmsg(fd, &message, MSG_NOSIGNAL));
    }
    /* A full queue loses a datagram, as it would further on. */
    return sent >= 0 || sent == -EAGAIN ? 0 : (int)sent;
}

int host_datagram_put(int fd, const struct host_datagram *header, struct reader payload)
{
    struct iovec parts[] = {{(void *)header, sizeof(*header)}, {(void *)payload.data, payload.size}};
    return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

bool host_datagram_take(int fd, struct host_datagram *header, struct reader *payload)
{
    static char bytes[sizeof(*header) + UDP_LARGEST_V6];
    ssize_t size = fd_receive(fd, bytes, sizeof(bytes), NULL);
    *payload = READER_INIT(bytes, (size_t)MAX(size, 0));
    return reader_copy(payload, header, sizeof(*header));
}
