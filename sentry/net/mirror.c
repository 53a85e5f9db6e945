/* Host sockets in general, and those that stand for a bound or listening socket. */
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/net/broker_client.h"
#include "sentry/net/endpoint.h"
#include "sentry/net/link.h"
#include "sentry/net/relay.h"

#define RETRY_DELAY (100 * MILLISECOND)

static size_t host_sockets;

struct network_request relay_request(struct inet_socket *inet)
{
    struct socket *socket = &inet->socket;
    return (struct network_request){
        .kind = socket->listening ? NETWORK_LISTEN
                : inet->connected ? NETWORK_CONNECT
                                  : NETWORK_BIND,
        .family = socket->family,
        .type = socket->type,
        .protocol = socket->protocol,
        .scope = inet->scope,
        .device = (uint32_t)socket->settings.device,
        .backlog = socket->listening ? (int32_t)tcp_from(socket)->backlog : 0,
        .local = inet->local,
        .remote = inet->remote,
        .reuse_address = (uint8_t)socket->settings.reuse_address,
        .reuse_port = (uint8_t)socket->settings.reuse_port,
        .v6_only = (uint8_t)inet->settings.v6_only,
        .free_bind = (uint8_t)inet->settings.free_bind,
    };
}

int relay_adopt(int fd)
{
    if (fd < 0)
        return fd;
    if (host_sockets == RELAY_MOST_SOCKETS) {
        close(fd);
        return -ENOBUFS;
    }
    host_sockets++;
    return fd;
}

void relay_close(struct loop_watch *watch)
{
    if (watch->ready)
        loop_remove(watch);
    fd_close(&watch->fd);
    host_sockets--;
}

/* The guest's own socket has taken the option already, so a host that refuses it is not reported. */
void relay_set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

int relay_local_endpoint(int fd, struct ip_endpoint *out)
{
    struct socket_address address = {.size = sizeof(address.bytes), .bytes = ""};
    if (getsockname(fd, (struct sockaddr *)address.bytes, &address.size))
        return -errno;
    *out = endpoint_decode(address.family, &address);
    return 0;
}

static void accept_callers(struct mirror *mirror)
{
    struct tcp_socket *listener = tcp_from(&mirror->inet->socket);
    while (mirror->callers_wait && tcp_socket_has_room(listener)) {
        struct socket_address peer = {.size = sizeof(peer.bytes), .bytes = ""};
        int fd = relay_adopt((int)errno_result(accept4(mirror->watch.fd, (struct sockaddr *)peer.bytes,
                                                       &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC)));
        struct ip_endpoint remote = endpoint_decode(peer.family, &peer);
        if (fd >= 0)
            relay_stream_accept(listener, fd, &remote);
        else if (fd == -EAGAIN)
            mirror->callers_wait = false;
        else if (fd != -ECONNABORTED)
            return loop_arm(&mirror->retry, clock_now() + RETRY_DELAY);
    }
}

static void listener_ready(struct loop_watch *watch, uint32_t events)
{
    struct mirror *mirror = container_of(watch, struct mirror, watch);
    mirror->callers_wait = true;
    accept_callers(mirror);
}

static void retry_accepting(struct timer *timer)
{
    accept_callers(container_of(timer, struct mirror, retry));
}

void mirror_resume(struct tcp_socket *listener)
{
    if (listener->inet.mirror)
        accept_callers(listener->inet.mirror);
}

void mirror_close(struct inet_socket *inet)
{
    struct mirror *mirror = inet->mirror;
    if (!mirror)
        return;
    inet->mirror = NULL;
    loop_disarm(&mirror->retry);
    relay_close(&mirror->watch);
    memory_free(mirror);
}

static int watch_listener(struct mirror *mirror)
{
    mirror->watch.ready = listener_ready;
    return loop_add(&mirror->watch, EPOLLIN | EPOLLET);
}

int mirror_open(struct inet_socket *inet, struct network_request request)
{
    mirror_close(inet);
    struct mirror *mirror = memory_alloc(sizeof(*mirror));
    int fd = mirror ? relay_adopt(broker_open(request, -1)) : -ENOBUFS;
    if (fd < 0) {
        memory_free(mirror);
        return fd;
    }
    *mirror = (struct mirror){.watch.fd = fd, .inet = inet, .retry.expire = retry_accepting};
    inet->mirror = mirror;

    int err = 0;
    if (inet->socket.type == SOCK_DGRAM)
        err = relay_datagram_watch(mirror);
    else if (inet->socket.listening)
        err = watch_listener(mirror);
    if (err)
        mirror_close(inet);
    return err;
}

int mirror_expose(struct inet_socket *inet)
{
    const struct socket *socket = &inet->socket;
    /* Only replies come to a ping socket, so its mirror can wait for its first request. */
    if (socket->type == SOCK_DGRAM && socket->protocol != IPPROTO_UDP)
        return 0;
    int err = mirror_open(inet, relay_request(inet));
    /* The sentry's loopback is there even if the namespace's is down, or has no IPv6. */
    return err == -EADDRNOTAVAIL || err == -EAFNOSUPPORT ? 0 : err;
}

void mirror_follow_peer(struct inet_socket *inet)
{
    bool exposed = inet->mirror && link_is_shared();
    mirror_close(inet);
    /* If the port has been taken meanwhile, the next datagram that is sent gets another. */
    if (exposed)
        mirror_expose(inet);
}
