#include "broker/egress/flow.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/net/endpoint.h"
#include "base/net/host_socket.h"
#include "broker/egress/resolver.h"
#include "broker/egress/virtual_interface.h"
#include "broker/net/sockets.h"

/* Descriptors that flows leave for lookups and for the broker's other work. */
#define SPARE_DESCRIPTORS (RESOLVER_MAX_LOOKUPS + 512)
#define MIN_FLOWS 64

static struct map by_handle;
static struct list flows = LIST_INIT(flows);
static size_t flow_count, max_flows;
static bool outward, draining;
static uint64_t abandoned;

void flows_init(bool is_outward)
{
    outward = is_outward;
    uint64_t key[2];
    if (getrandom(key, sizeof(key), 0) == sizeof(key))
        hash_seed(key);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    size_t room = limit.rlim_max > SPARE_DESCRIPTORS ? (limit.rlim_max - SPARE_DESCRIPTORS) / 2 : 0;
    max_flows = MIN(MAX(room, MIN_FLOWS), FLOWS_MAX);
}

bool flows_are_outward(void)
{
    return outward;
}

static struct flow *find(uint32_t handle)
{
    return map_first(&by_handle, hash_number(handle), struct flow, node);
}

int flow_create(size_t size, const struct flow_ops *ops, int type, struct network_reply *reply,
                struct flow **out)
{
    static uint32_t last_handle;
    int ends[2];
    struct flow *flow = flow_count < max_flows ? memory_alloc(size) : NULL;
    if (!flow || socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends)) {
        memory_free(flow);
        return -ENOBUFS;
    }
    do
        last_handle++;
    while (!last_handle || find(last_handle));
    *flow = (struct flow){ops, {ends[0], ops->inner_ready}, {-1, ops->outer_ready}, .handle = last_handle};
    map_insert(&by_handle, &flow->node, hash_number(flow->handle));
    list_append(&flows, &flow->link);
    flow_count++;
    reply->handle = flow->handle;
    *out = flow;
    return ends[1];
}

int flow_attach(struct flow *flow, int fd, uint32_t events)
{
    if (fd < 0)
        return fd;
    flow->outer.fd = fd;
    return events ? loop_add(&flow->outer, events) : 0;
}

void flow_detach(struct flow *flow)
{
    if (flow->outer.fd >= 0)
        loop_remove(&flow->outer);
    fd_close(&flow->outer.fd);
}

static void drop_handle(struct flow *flow)
{
    if (flow->handle)
        map_remove(&by_handle, &flow->node);
    flow->handle = 0;
}

void flow_destroy(struct flow *flow)
{
    drop_handle(flow);
    flow_detach(flow);
    loop_remove(&flow->inner);
    fd_close(&flow->inner.fd);
    list_remove(&flow->link);
    flow_count--;
    memory_free(flow);
}

void flow_signal(struct flow *flow)
{
    send(flow->inner.fd, "", 1, MSG_NOSIGNAL);
}

int flow_open_host(struct network_request request)
{
    /* With a source that is not the namespace's, a guest could pose as a peer, and then "reply" to it. */
    request.free_bind = false;
    /* Through another interface an allowed address may be another machine. */
    request.device = 0;
    if (outward) {
        request.local = (struct ip_endpoint){ip_address_any(request.family), 0};
        request.scope = request.reuse_address = request.reuse_port = 0;
    }
    return network_open_ip(&request);
}

struct ip_endpoint flow_local_endpoint(int fd)
{
    struct ip_endpoint local = {0};
    host_socket_local(fd, &local);
    if (outward)
        local.address = virtual_interface_address(&local.address);
    return local;
}

static void release(struct flow *flow, bool abort)
{
    drop_handle(flow);
    if (flow->ops->release)
        flow->ops->release(flow, abort);
    else
        flow->ops->destroy(flow);
}

int flows_answer(const struct network_request *request, struct network_status *status)
{
    struct flow *flow = find(request->handle);
    if (!flow)
        return -EBADF;
    switch (request->kind) {
    case NETWORK_ACCEPT:
        return flow->ops->accept ? flow->ops->accept(flow, &status->reply) : -EINVAL;
    case NETWORK_SEND:
        return flow->ops->send ? flow->ops->send(flow, request->actor) : -EINVAL;
    case NETWORK_SET_OPTION:
        return host_socket_set(flow->outer.fd, request->option);
    case NETWORK_JOIN_GROUP:
    case NETWORK_LEAVE_GROUP:
        return network_set_membership(flow->outer.fd, request);
    case NETWORK_MEASURE:
        status->unacknowledged = (uint32_t)host_socket_measure(flow->outer.fd, &status->info);
        return 0;
    case NETWORK_TAKE_ERROR: {
        int error = flow->error;
        flow->error = 0;
        return -error;
    }
    default:
        release(flow, request->kind == NETWORK_ABORT);
        return 0;
    }
}

/* Linux also gives up on a stalled peer, so while guests run this is not the job's failure. */
void flows_note_abandoned(size_t bytes)
{
    if (bytes && !abandoned && !draining)
        log_warning("a closed connection was reset before its peer had taken the last %zu bytes", bytes);
    abandoned += bytes;
}

void flows_review(void)
{
    list_for_each_safe (flow, &flows, struct flow, link)
        if (flow->ops->review)
            flow->ops->review(flow);
}

void flows_release_all(void)
{
    draining = true;
    abandoned = 0;
    list_for_each_safe (flow, &flows, struct flow, link)
        if (flow->handle)
            release(flow, false);
}

bool flows_remain(void)
{
    return flow_count;
}

bool flows_have_local_port(uint16_t port)
{
    struct ip_endpoint local;
    list_for_each (flow, &flows, struct flow, link)
        if (flow->outer.fd >= 0 && !host_socket_local(flow->outer.fd, &local) && local.port == port)
            return true;
    return false;
}

uint64_t flows_destroy_all(void)
{
    list_for_each_safe (flow, &flows, struct flow, link)
        flow->ops->destroy(flow);
    return abandoned;
}
