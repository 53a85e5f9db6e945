/*
 * A stream or seqpacket socket that is bound in a writable bind has a host socket bound to its file, so that
 * the host's programs and other sandboxes can connect. Each such connection joins the listener's queue by way
 * of a bridge (host.c), without credentials. The sandbox's own connections never leave the sentry.
 */
#include <stdio.h>

#include "base/memory.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/relay_socket.h"
#include "sentry/net/unix/unix.h"

/* After an accept that has failed for want of descriptors or memory. */
#define RETRY_DELAY (100 * MILLISECOND)
#define ACCEPTS_PER_TURN 64

struct unix_export {
    struct relay_socket host;
    struct unix_socket *listener;
    struct timer retry;
    bool may_have_connections;
};

static int accept_one(struct unix_export *export)
{
    struct relay_socket connection;
    struct unix_socket *inner;
    int err = relay_socket_accept(&export->host, &connection, &(struct ip_endpoint){0})
                  ?: unix_bridge_create(export->listener->socket.type, &connection, &inner);
    if (!err && unix_join_listener(NULL, inner, export->listener))
        inner->socket.ops->shutdown(&inner->socket, SHUT_BOTH);
    return err;
}

static void accept_some(struct timer *timer)
{
    struct unix_export *export = container_of(timer, struct unix_export, retry);
    const struct unix_socket *listener = export->listener;
    int err = 0;
    for (int done = 0; !err && done < ACCEPTS_PER_TURN; done++) {
        if (listener->accept_count > listener->backlog)
            return;
        err = accept_one(export);
    }
    export->may_have_connections = err != -EAGAIN;
    if (export->may_have_connections)
        loop_arm(timer, clock_now() + (err ? RETRY_DELAY : 0));
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct unix_export *export = container_of(watch, struct unix_export, host.watch);
    export->may_have_connections = true;
    accept_some(&export->retry);
}

void unix_export_note_room(struct unix_socket *own)
{
    if (own->export && own->export->may_have_connections)
        loop_arm(&own->export->retry, clock_now());
}

int unix_export_bind(struct socket_binder *binder, int directory, const char *name)
{
    struct unix_socket *own = container_of(binder, struct unix_binder, binder)->socket;
    struct network_request request = {.kind = NETWORK_BIND_UNIX, .type = own->socket.type};
    if (own->socket.type == SOCK_DGRAM ||
        (size_t)snprintf(request.name, sizeof(request.name), "%s", name) >= sizeof(request.name))
        return -EOPNOTSUPP;
    struct unix_export *export = memory_alloc(sizeof(*export));
    int err = export ? relay_socket_open(request, directory, &export->host) : -ENOMEM;
    if (err) {
        memory_free(export);
        return err;
    }
    export->listener = own;
    export->retry.expire = accept_some;
    own->export = export;
    return 0;
}

int unix_export_listen(struct unix_socket *own, int backlog)
{
    if (!own->export)
        return 0;
    struct loop_watch *watch = &own->export->host.watch;
    int err =
        broker_tell((struct network_request){.kind = NETWORK_LISTEN_UNIX, .backlog = backlog}, watch->fd);
    if (err)
        return err;
    watch->ready = host_ready;
    return loop_add(watch, EPOLLIN | EPOLLET);
}

void unix_export_close(struct unix_socket *own)
{
    if (!own->export)
        return;
    loop_disarm(&own->export->retry);
    relay_socket_close(&own->export->host, false);
    memory_free(own->export);
    own->export = NULL;
}
