#include "base/net/host_socket.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/net/endpoint.h"

const struct host_option_name host_options_allowed[] = {
    {SOL_SOCKET, SO_KEEPALIVE},   {SOL_SOCKET, SO_OOBINLINE},    {SOL_SOCKET, SO_SNDBUF},
    {SOL_SOCKET, SO_RCVBUF},      {SOL_TCP, TCP_NODELAY},        {SOL_TCP, TCP_CORK},
    {SOL_TCP, TCP_USER_TIMEOUT},  {SOL_TCP, TCP_KEEPIDLE},       {SOL_TCP, TCP_KEEPINTVL},
    {SOL_TCP, TCP_KEEPCNT},       {SOL_TCP, TCP_QUICKACK},       {SOL_TCP, TCP_NOTSENT_LOWAT},
    {SOL_TCP, TCP_WINDOW_CLAMP},  {SOL_TCP, TCP_LINGER2},        {SOL_IP, IP_TOS},
    {SOL_IP, IP_PKTINFO},         {SOL_IP, IP_RECVTTL},          {SOL_IP, IP_RECVTOS},
    {SOL_IP, IP_RECVERR},         {SOL_IP, IP_MTU_DISCOVER},     {SOL_IPV6, IPV6_TCLASS},
    {SOL_IPV6, IPV6_RECVPKTINFO}, {SOL_IPV6, IPV6_RECVHOPLIMIT}, {SOL_IPV6, IPV6_RECVTCLASS},
    {SOL_IPV6, IPV6_RECVERR},     {SOL_IPV6, IPV6_DONTFRAG},
};
const size_t host_options_allowed_count = ARRAY_SIZE(host_options_allowed);

int host_socket_set(int fd, struct host_option option)
{
    for (size_t i = 0; i < ARRAY_SIZE(host_options_allowed); i++)
        if (host_options_allowed[i].level == option.level && host_options_allowed[i].name == option.name)
            return (int)errno_result(
                setsockopt(fd, option.level, option.name, &option.value, sizeof(option.value)));
    return -ENOPROTOOPT;
}

int host_socket_local(int fd, struct ip_endpoint *out)
{
    struct socket_address address = {.size = sizeof(address.bytes), .bytes = ""};
    if (getsockname(fd, (struct sockaddr *)address.bytes, &address.size))
        return -errno;
    *out = endpoint_decode(address.family, &address);
    return 0;
}

int host_socket_accept(int fd, struct ip_endpoint *remote)
{
    struct socket_address peer = {.size = sizeof(peer.bytes), .bytes = ""};
    long accepted =
        errno_result(accept4(fd, (struct sockaddr *)peer.bytes, &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    *remote = endpoint_decode(peer.family, &peer);
    return (int)accepted;
}

int host_socket_take_error(int fd)
{
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    return error;
}

size_t host_socket_measure(int fd, struct tcp_info *info)
{
    int unacknowledged = 0;
    if (getsockopt(fd, SOL_TCP, TCP_INFO, info, &(socklen_t){sizeof(*info)}))
        info->tcpi_state = TCP_CLOSE;
    ioctl(fd, SIOCOUTQ, &unacknowledged);
    return (size_t)unacknowledged;
}

void host_socket_abort(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}
