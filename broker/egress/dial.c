#include "broker/egress/dial.h"

#include <sys/epoll.h>

#include "broker/egress/flow.h"
#include "broker/egress/tunnel.h"
#include "broker/net/sockets.h"

int dial_start(struct dial *dial, const struct contact *contact, const struct network_request *request,
               struct loop_watch *watch)
{
    *dial = (struct dial){.watch = watch};
    if (contact->tunnelled)
        return tunnel_open(contact, watch, &dial->tunnel);
    int fd = request ? flow_open_host(*request) : network_connect_tcp(&contact->remote);
    if (fd < 0)
        return fd;
    watch->fd = fd;
    return loop_add(watch, EPOLLIN | EPOLLOUT | EPOLLET) ? -ENOBUFS : 0;
}

int dial_advance(struct dial *dial, uint32_t events)
{
    if (dial->tunnel)
        return tunnel_advance(&dial->tunnel);
    return events & EPOLLERR ? host_socket_take_error(dial->watch->fd) : 0;
}

void dial_cancel(struct dial *dial)
{
    tunnel_cancel(&dial->tunnel);
}
