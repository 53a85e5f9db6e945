#include "broker/net/sockets.h"

#include <errno.h>
#include <linux/filter.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/net/endpoint.h"

bool network_request_is_for_ip(const struct network_request *request)
{
    bool v4 = request->family == AF_INET;
    bool tcp = request->type == SOCK_STREAM && request->protocol == IPPROTO_TCP;
    bool datagrams =
        request->type == SOCK_DGRAM &&
        (request->protocol == IPPROTO_UDP || request->protocol == (v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6));
    bool has_remote = request->kind == NETWORK_CONNECT || request->kind == NETWORK_FIND_SOURCE;
    bool addresses_fit =
        request->family == AF_INET6 || (v4 && ip_address_is_v4(&request->local.address) &&
                                        (!has_remote || ip_address_is_v4(&request->remote.address)));
    return addresses_fit &&
           ((tcp && request->kind != NETWORK_FIND_SOURCE) || (datagrams && request->kind != NETWORK_LISTEN));
}

static int apply_options(int fd, const struct network_request *request)
{
    const struct {
        int level, name, value;
    } options[] = {
        {SOL_SOCKET, SO_REUSEADDR, request->reuse_address},
        {SOL_SOCKET, SO_REUSEPORT, request->reuse_port},
        {SOL_SOCKET, SO_BROADCAST, request->type == SOCK_DGRAM},
        {SOL_SOCKET, SO_BINDTOIFINDEX, (int)request->device},
        {SOL_IP, IP_FREEBIND, request->free_bind},
        /* The port of a connection is chosen with its peer in view, so that one port can serve many. */
        {SOL_IP, IP_BIND_ADDRESS_NO_PORT, request->kind == NETWORK_CONNECT && request->type == SOCK_STREAM},
    };
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (options[i].value &&
            setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(options[i].value)))
            return -errno;
    /* The default of IPV6_V6ONLY depends on the namespace, so it is always set. */
    int only = request->v6_only;
    bool dual = request->family == AF_INET6 && request->protocol != IPPROTO_ICMPV6;
    return dual ? (int)errno_result(setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &only, sizeof(only))) : 0;
}

/* Attaches a socket filter, by which the host silently drops the packets from `interface`. */
static int drop_packets_from(int fd, uint32_t interface)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, interface, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    struct sock_fprog program = {ARRAY_SIZE(code), code};
    return (int)errno_result(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)));
}

int network_open_ip(const struct network_request *request)
{
    return network_open_beside_veth(request, 0);
}

int network_connect_tcp(const struct ip_endpoint *remote)
{
    int family = ip_address_family(&remote->address);
    return network_open_ip(&(struct network_request){NETWORK_CONNECT, .family = family, .type = SOCK_STREAM,
                                                     .local.address = ip_address_any(family),
                                                     .remote = *remote});
}

/* Only a socket that listens keeps the host from answering a segment with a reset. */
int network_reserve_port(uint16_t port, uint32_t veth_index)
{
    struct network_request request = {
        .kind = NETWORK_LISTEN,
        .family = AF_INET6,
        .type = SOCK_STREAM,
        .device = veth_index,
        .local = {ip_address_any(AF_INET6), port},
    };
    int fd = network_open_beside_veth(&request, veth_index);
    if (fd != -EAFNOSUPPORT)
        return fd;
    request.family = AF_INET;
    request.local.address = ip_address_any(AF_INET);
    return network_open_beside_veth(&request, veth_index);
}

int network_open_beside_veth(const struct network_request *request, uint32_t veth_index)
{
    struct socket_address local = endpoint_encode(request->family, &request->local, request->scope);
    struct socket_address remote = endpoint_encode(request->family, &request->remote, request->scope);
    bool connects = request->kind == NETWORK_CONNECT || request->kind == NETWORK_FIND_SOURCE;
    AUTO_CLOSE int fd =
        socket(request->family, request->type | SOCK_NONBLOCK | SOCK_CLOEXEC, request->protocol);
    int err = fd < 0 ? -errno : apply_options(fd, request);
    if (!err && veth_index)
        err = drop_packets_from(fd, veth_index);
    if (!err && (!connects || request->local.port || !ip_address_is_any(&request->local.address)))
        err = (int)errno_result(bind(fd, (struct sockaddr *)local.bytes, local.size));
    if (!err && request->kind == NETWORK_LISTEN)
        err = (int)errno_result(listen(fd, request->backlog));
    if (!err && connects)
        err = (int)errno_result(connect(fd, (struct sockaddr *)remote.bytes, remote.size));
    return err && err != -EINPROGRESS ? err : fd_take(&fd);
}

int network_set_membership(int fd, const struct network_request *request)
{
    int family = ip_address_family(&request->remote.address);
    struct socket_address group = endpoint_encode(family, &request->remote, 0);
    struct group_req membership = {.gr_interface = request->device};
    memcpy(&membership.gr_group, group.bytes, group.size);
    int option = request->kind == NETWORK_JOIN_GROUP ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP;
    return (int)errno_result(
        setsockopt(fd, family == AF_INET ? SOL_IP : SOL_IPV6, option, &membership, sizeof(membership)));
}
