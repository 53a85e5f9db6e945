/* NETLINK_SOCK_DIAG: what its address families share (Linux's net/core/sock_diag.c). */
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include "sentry/net/netlink/netlink.h"

void diag_get_cookie(const struct socket *socket, uint32_t cookie[2])
{
    cookie[0] = (uint32_t)socket_inode(socket);
    cookie[1] = (uint32_t)(socket_inode(socket) >> 32);
}

bool diag_cookie_matches(const struct socket *socket, const uint32_t cookie[2])
{
    uint32_t own[2];
    diag_get_cookie(socket, own);
    return (cookie[0] == INET_DIAG_NOCOOKIE && cookie[1] == INET_DIAG_NOCOOKIE) ||
           (cookie[0] == own[0] && cookie[1] == own[1]);
}

void diag_put_memory(struct buffer *out, uint16_t type, const struct socket *socket, size_t received,
                     size_t sent)
{
    uint32_t figures[SK_MEMINFO_VARS] = {
        [SK_MEMINFO_RMEM_ALLOC] = (uint32_t)received,
        [SK_MEMINFO_RCVBUF] = (uint32_t)socket->settings.receive_buffer,
        [SK_MEMINFO_SNDBUF] = (uint32_t)socket->settings.send_buffer,
    };
    figures[socket->protocol == IPPROTO_TCP ? SK_MEMINFO_WMEM_QUEUED : SK_MEMINFO_WMEM_ALLOC] =
        (uint32_t)sent;
    netlink_put(out, type, figures, sizeof(figures));
}

int netlink_diag_answer(struct netlink_request *request)
{
    uint16_t type = request->header.nlmsg_type;
    if (type == TCPDIAG_GETSOCK)
        return inet_diag_answer(request);
    if (type == SOCK_DESTROY || type == DCCPDIAG_GETSOCK)
        return type == SOCK_DESTROY ? -EPERM : -ENOENT;
    struct sock_diag_req kind;
    struct reader body = request->body;
    if (type != SOCK_DIAG_BY_FAMILY || !reader_copy(&body, &kind, sizeof(kind)) ||
        kind.sdiag_family >= AF_MAX)
        return -EINVAL;
    if (kind.sdiag_family == AF_INET || kind.sdiag_family == AF_INET6)
        return inet_diag_answer(request);
    /* As from a kernel without that family's module. `ss` then reads /proc/net. */
    return kind.sdiag_family == AF_UNIX ? unix_diag_answer(request) : -ENOENT;
}
