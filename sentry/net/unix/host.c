/*
 * Connections through a Unix socket in a mount, to or from the host or another sandbox. The guest's peer is
 * an ordinary socket of the sentry's, and a bridge copies payload between that and the host socket. No
 * descriptor or credential crosses.
 */
#include "base/fd.h"
#include "base/memory.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/relay.h"
#include "sentry/net/unix/unix.h"

/* The credentials of what comes from outside: no process, and Linux's overflow ids. */
#define OUTSIDE_SENDER ((struct ucred){0, 65534, 65534})
#define BUSY_DELAY (10 * MILLISECOND)

struct bridge {
    struct relay_socket host;
    struct socket *inner;
    struct waiter waiter;
    struct loop_job job;
    struct list link;
    bool host_ended;  /* the host's peer sends no more */
    bool host_closed; /* the host's peer neither sends nor receives */
    bool sent_all, received_all;
};

static bool allowed;
static struct list bridges = LIST_INIT(bridges);
/* A record that fills it is too long for the inner socket, and ends the connection. */
static char bytes[SOCKET_DEFAULT_BUFFER];

void unix_allow_host_sockets(bool allow)
{
    allowed = allow;
}

bool unix_has_host_connections(void)
{
    return !list_empty(&bridges);
}

size_t unix_host_undelivered(void)
{
    size_t size = 0;
    list_for_each (bridge, &bridges, struct bridge, link)
        size += bridge->sent_all ? 0 : unix_from(bridge->inner)->received.unread;
    return size;
}

/* Takes `size` bytes of a stream, or one record, off the queue. */
static void discard(struct socket *inner, size_t size)
{
    struct io io = io_for_local(bytes, MIN(size, sizeof(bytes)));
    AUTO_MESSAGE struct socket_message message = {.io = &io};
    unix_receive(inner, &message);
}

static void copy_outward(struct bridge *bridge)
{
    struct socket *inner = bridge->inner;
    inner->error = 0;
    while (!bridge->sent_all && unix_from(inner)->received.count) {
        struct datagram *first = datagram_queue_first(&unix_from(inner)->received);
        struct iovec span = {datagram_payload(first) + first->consumed, first->size - first->consumed};
        long sent = errno_result(sendmsg(bridge->host.watch.fd,
                                         &(struct msghdr){.msg_iov = &span, .msg_iovlen = 1}, MSG_NOSIGNAL));
        if (sent == -EAGAIN)
            return;
        bridge->sent_all = sent < 0;
        if (bridge->sent_all)
            inner->ops->shutdown(inner, SHUT_RECEIVE);
        else
            discard(inner, (size_t)sent);
    }
    if (!bridge->sent_all && inner->shutdown & SHUT_RECEIVE) {
        bridge->sent_all = true;
        shutdown(bridge->host.watch.fd, SHUT_WR);
    }
}

/* When the inner socket is writable, it has room for all that one read gives. */
static void copy_inward(struct bridge *bridge)
{
    struct socket *inner = bridge->inner;
    while (!bridge->received_all && unix_poll(inner) & EPOLLOUT) {
        struct iovec span = {bytes, inner->type == SOCK_STREAM ? sizeof(bytes) / 2 : sizeof(bytes)};
        long size = errno_result(
            recvmsg(bridge->host.watch.fd, &(struct msghdr){.msg_iov = &span, .msg_iovlen = 1}, 0));
        if (size == -EAGAIN)
            return;
        struct io io = io_for_local(bytes, (size_t)MAX(size, 0));
        bool ended = size < 0 || (!size && (inner->type == SOCK_STREAM || bridge->host_ended));
        bridge->received_all =
            ended ||
            unix_send(NULL, inner, &(struct socket_message){.io = &io, .sender = OUTSIDE_SENDER}) != size;
        if (bridge->received_all)
            inner->ops->shutdown(inner, SHUT_SEND);
    }
}

static void destroy(struct bridge *bridge)
{
    list_remove(&bridge->link);
    waiter_remove(&bridge->waiter);
    loop_cancel(&bridge->job);
    relay_socket_close(&bridge->host, false);
    bridge->inner->ops->release(bridge->inner);
    memory_free(bridge);
}

static void pump(struct loop_job *job)
{
    struct bridge *bridge = container_of(job, struct bridge, job);
    copy_outward(bridge);
    copy_inward(bridge);
    if ((bridge->sent_all || bridge->host_closed) &&
        (bridge->received_all || bridge->inner->shutdown & SHUT_SEND))
        destroy(bridge);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct bridge *bridge = container_of(watch, struct bridge, host.watch);
    bridge->host_ended |= !!(events & EPOLLRDHUP);
    bridge->host_closed |= !!(events & EPOLLHUP);
    loop_defer(&bridge->job);
}

static void inner_ready(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct bridge, waiter)->job);
}

int unix_bridge_create(int type, struct relay_socket *host, struct unix_socket **inner)
{
    struct bridge *bridge = memory_alloc(sizeof(*bridge));
    if (!bridge || unix_create(AF_UNIX, type, 0, &bridge->inner)) {
        memory_free(bridge);
        relay_socket_close(host, false);
        return -ENOMEM;
    }
    bridge->host = *host;
    bridge->host.watch.ready = host_ready;
    list_append(&bridges, &bridge->link);
    bridge->job.run = pump;
    bridge->waiter = (struct waiter){.events = EVENTS_ALL, .wake = inner_ready};
    wait_queue_add(&bridge->inner->queue, &bridge->waiter);
    int err = loop_add(&bridge->host.watch, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
    if (err) {
        destroy(bridge);
        return err;
    }
    *inner = unix_from(bridge->inner);
    return 0;
}

/* Takes over `host`. */
static int build_bridge(struct unix_socket *own, struct relay_socket *host,
                        const struct socket_address *address)
{
    struct unix_socket *inner;
    int err = unix_bridge_create(own->socket.type, host, &inner);
    if (err)
        return err;
    inner->name = *address;
    unix_set_peer(inner, own);
    unix_set_peer(own, inner);
    return 0;
}

/*
 * The host gives no event when a full listener has room. So blocked connects wait on this placeholder, which
 * a timer wakes.
 */
static struct unix_socket busy_listener;

static void retry_busy(struct timer *timer)
{
    unix_announce_room(&busy_listener);
}

int unix_connect_to_host(struct unix_socket *own, const struct path *path,
                         const struct socket_address *address)
{
    static struct timer retry = {.expire = retry_busy};
    const struct inode_ops *ops = path->dentry->inode->ops;
    /* This only saves a request: the broker decides. */
    bool may_reach = allowed || guest_socket_is_marked(path->dentry->inode->modified);
    if (!may_reach || !ops->host_handle || own->socket.type == SOCK_DGRAM)
        return -ECONNREFUSED;
    if (own->peer || own->socket.listening)
        return own->peer ? -EISCONN : -EINVAL;
    int handle = ops->host_handle(path->dentry);
    struct network_request request = {.kind = NETWORK_CONNECT_UNIX, .type = own->socket.type};
    struct relay_socket host;
    int err = handle < 0 ? handle : relay_socket_open(request, handle, &host);
    if (err != -EAGAIN)
        return err ? err : build_bridge(own, &host, address);
    if (!retry.armed)
        loop_arm(&retry, clock_now() + BUSY_DELAY);
    return unix_await_room(own, &busy_listener);
}
