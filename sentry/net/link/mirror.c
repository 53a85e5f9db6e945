/* Mirrors: the host sockets that hold the ports of the sandbox's bound or listening sockets (see relay.h). */
#include "base/memory.h"
#include "sentry/net/link/relay.h"

#define RETRY_DELAY (100 * MILLISECOND)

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
        .actor = inet->actor,
    };
}

static void accept_pending(struct mirror *mirror)
{
    struct tcp_socket *listener = tcp_from(&mirror->inet->socket);
    while (mirror->may_accept && tcp_socket_has_room(listener)) {
        struct relay_socket host;
        struct ip_endpoint remote;
        int err = relay_socket_accept(&mirror->host, &host, &remote);
        /* The host has answered the SYN already, so all that the filter can do is to reset the connection. */
        if (!err && !tcp_filter_admits_syn(listener, &host.local, &remote))
            relay_socket_close(&host, true);
        else if (!err)
            relay_stream_accept(listener, &host, &remote);
        else if (err == -EAGAIN)
            mirror->may_accept = false;
        else if (err != -ECONNABORTED)
            return loop_arm(&mirror->retry, clock_now() + RETRY_DELAY);
    }
}

static void listener_ready(struct loop_watch *watch, uint32_t events)
{
    struct mirror *mirror = container_of(watch, struct mirror, host.watch);
    if (mirror->host.handle)
        relay_socket_take_signals(&mirror->host, SIZE_MAX);
    mirror->may_accept = true;
    accept_pending(mirror);
}

static void retry_accepting(struct timer *timer)
{
    accept_pending(container_of(timer, struct mirror, retry));
}

void mirror_resume(struct tcp_socket *listener)
{
    if (listener->inet.mirror)
        accept_pending(listener->inet.mirror);
}

void mirror_close(struct inet_socket *inet)
{
    struct mirror *mirror = inet->mirror;
    if (!mirror)
        return;
    inet->mirror = NULL;
    loop_disarm(&mirror->retry);
    relay_socket_close(&mirror->host, false);
    memory_free(mirror);
}

static int watch_listener(struct mirror *mirror)
{
    mirror->host.watch.ready = listener_ready;
    return loop_add(&mirror->host.watch, EPOLLIN | EPOLLET);
}

int mirror_open(struct inet_socket *inet, struct network_request request)
{
    mirror_close(inet);
    struct mirror *mirror = memory_alloc(sizeof(*mirror));
    int err = mirror ? relay_socket_open(request, -1, &mirror->host) : -ENOBUFS;
    if (err) {
        memory_free(mirror);
        return err;
    }
    mirror->inet = inet;
    mirror->retry.expire = retry_accepting;
    inet->mirror = mirror;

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
    /*
     * A host socket that the broker keeps is never connected. Reopening it would lose the peers that it
     * remembers.
     */
    if (inet->mirror && inet->mirror->host.handle)
        return;
    bool exposed = inet->mirror;
    mirror_close(inet);
    /* If the port has been taken meanwhile, the next datagram that is sent gets another. */
    if (exposed)
        mirror_expose(inet);
}
