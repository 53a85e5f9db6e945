/* A TCP socket that holds a port of the namespace, and may listen there. */
#include <errno.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/net/host_socket.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"

struct listener {
    struct flow flow;
    struct audit_actor actor;
};

static void callers_wait(struct loop_watch *watch, uint32_t events)
{
    flow_signal(container_of(watch, struct flow, outer));
}

static int accept_caller(struct flow *flow, struct network_reply *reply)
{
    int fd = host_socket_accept(flow->outer.fd, &reply->remote);
    struct contact contact = {container_of(flow, struct listener, flow)->actor, AUDIT_TCP, reply->remote,
                              .inbound = true};
    return fd < 0 ? fd : stream_adopt(fd, &contact, reply);
}

static const struct flow_ops listener_ops = {
    .outer_ready = callers_wait,
    .destroy = flow_destroy,
    .accept = accept_caller,
};

int listener_open(const struct network_request *request, struct network_reply *reply)
{
    struct flow *flow;
    AUTO_CLOSE int end = flow_create(sizeof(struct listener), &listener_ops, SOCK_STREAM, reply, &flow);
    if (end < 0)
        return end;
    container_of(flow, struct listener, flow)->actor = request->actor;
    int err =
        flow_attach(flow, flow_open_host(*request), request->kind == NETWORK_LISTEN ? EPOLLIN | EPOLLET : 0);
    if (!err)
        return fd_take(&end);
    flow_destroy(flow);
    return err;
}
