/* The life of a Unix socket: connecting, listening and closing. */
#include "sentry/net/unix/unix.h"

#include "sentry/net/unix/rights.h"

static const struct socket_ops unix_ops;

static struct unix_socket *allocate(int type)
{
    struct unix_socket *own = socket_allocate(sizeof(*own), &unix_ops, AF_UNIX, type, 0);
    if (!own)
        return NULL;
    own->references = 1;
    own->name = (struct socket_address){.size = sizeof(sa_family_t), .family = AF_UNIX};
    datagram_queue_init(&own->received);
    list_init(&own->carried);
    list_init(&own->starved_link);
    list_init(&own->accept_queue);
    return own;
}

int unix_create(int family, int type, int protocol, struct socket **out)
{
    if (protocol && protocol != PF_UNIX)
        return -EPROTONOSUPPORT;
    if (type == SOCK_RAW)
        type = SOCK_DGRAM;
    if (type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET)
        return -ESOCKTNOSUPPORT;
    struct unix_socket *own = allocate(type);
    if (!own)
        return -ENOMEM;
    *out = &own->socket;
    return 0;
}

struct unix_socket *unix_socket_of(const struct file *file)
{
    struct socket *socket = socket_of(file);
    return socket && socket->ops == &unix_ops ? unix_from(socket) : NULL;
}

static void put(struct unix_socket *own)
{
    if (own && !--own->references)
        socket_free(&own->socket);
}

void unix_set_peer(struct unix_socket *own, struct unix_socket *peer)
{
    if (peer)
        peer->references++;
    put(own->peer);
    own->peer = peer;
}

static void set_peer_creds(struct socket *socket, const struct creds *creds, pid_t pid)
{
    creds_release(&socket->peer_creds);
    creds_copy(&socket->peer_creds, creds);
    socket->peer_pid = pid;
}

void unix_pair(const struct caller *caller, struct socket *one, struct socket *other)
{
    unix_set_peer(unix_from(one), unix_from(other));
    unix_set_peer(unix_from(other), unix_from(one));
    set_peer_creds(one, &caller->creds, caller->pid);
    set_peer_creds(other, &caller->creds, caller->pid);
}

bool unix_admits(const struct unix_socket *receiver, const struct unix_socket *sender)
{
    return !receiver->peer || receiver->peer == sender;
}

static int connect_datagrams(struct unix_socket *own, struct unix_socket *target)
{
    if (target && !unix_admits(target, own))
        return -EPERM;
    bool changed = own->peer && own->peer != target;
    unix_set_peer(own, target);
    if (changed)
        datagram_queue_clear(&own->received);
    unix_announce_room(own);
    socket_wake(&own->socket, EVENTS_WRITABLE);
    return 0;
}

int unix_join_listener(struct caller *caller, struct unix_socket *own, struct unix_socket *listener)
{
    if (!listener->socket.listening || listener->socket.shutdown & SHUT_RECEIVE)
        return -ECONNREFUSED;
    if (listener->accept_count > listener->backlog)
        return unix_await_room(own, listener);
    if (own->peer || own->socket.listening)
        return own->peer ? -EISCONN : -EINVAL;
    struct unix_socket *server = allocate(own->socket.type);
    if (!server)
        return -ENOMEM;
    server->name = listener->name;
    server->socket.settings.pass_credentials = listener->socket.settings.pass_credentials;
    unix_set_peer(own, server);
    unix_set_peer(server, own);
    if (caller)
        set_peer_creds(&server->socket, &caller->creds, caller->pid);
    set_peer_creds(&own->socket, &listener->socket.peer_creds, listener->socket.peer_pid);

    list_append(&listener->accept_queue, &server->accept_link);
    listener->accept_count++;
    socket_wake(&listener->socket, EVENTS_READABLE);
    socket_wake(&own->socket, EVENTS_WRITABLE);
    return 0;
}

static int unix_connect(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    struct unix_socket *own = unix_from(socket), *target;
    bool datagrams = socket->type == SOCK_DGRAM;
    if (datagrams && address->size >= sizeof(sa_family_t) && address->family == AF_UNSPEC)
        return connect_datagrams(own, NULL);

    AUTO_PATH struct path foreign = {0};
    int err = unix_bind_if_needed(own);
    if (!err)
        err = unix_find(caller, address, socket->type, &target, &foreign);
    if (err)
        return foreign.dentry ? unix_connect_to_host(own, &foreign, address) : err;
    return datagrams ? connect_datagrams(own, target) : unix_join_listener(caller, own, target);
}

static int unix_listen(struct caller *caller, struct socket *socket, int backlog)
{
    struct unix_socket *own = unix_from(socket);
    if (socket->type == SOCK_DGRAM)
        return -EOPNOTSUPP;
    if (!unix_is_named(own) || own->peer)
        return -EINVAL;
    int err = unix_export_listen(own, backlog);
    if (err)
        return err;
    socket->listening = true;
    own->backlog = (size_t)backlog;
    set_peer_creds(socket, &caller->creds, caller->pid);
    unix_announce_room(own);
    return 0;
}

static struct unix_socket *take_pending(struct unix_socket *listener)
{
    struct unix_socket *first = list_first(&listener->accept_queue, struct unix_socket, accept_link);
    if (first) {
        list_remove(&first->accept_link);
        listener->accept_count--;
    }
    return first;
}

static int unix_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
    if (!socket->listening)
        return socket->type == SOCK_DGRAM ? -EOPNOTSUPP : -EINVAL;
    struct unix_socket *server = take_pending(unix_from(socket));
    if (!server)
        return socket->shutdown & SHUT_RECEIVE && !(socket->file->flags & O_NONBLOCK) ? -EINVAL : -EAGAIN;
    unix_announce_room(unix_from(socket));
    unix_export_note_room(unix_from(socket));
    *out = &server->socket;
    *peer = server->peer->name;
    return 0;
}

static int unix_name(struct socket *socket, bool of_peer, struct socket_address *out)
{
    const struct unix_socket *named = of_peer ? unix_from(socket)->peer : unix_from(socket);
    if (!named)
        return -ENOTCONN;
    *out = named->name;
    return 0;
}

static int unix_shutdown(struct socket *socket, int directions)
{
    struct unix_socket *own = unix_from(socket);
    socket->shutdown |= directions;
    socket_wake(socket, EVENTS_ALL);
    unix_announce_room(own);
    if (own->peer && socket->type != SOCK_DGRAM) {
        own->peer->socket.shutdown |=
            (directions & SHUT_RECEIVE ? SHUT_SEND : 0) | (directions & SHUT_SEND ? SHUT_RECEIVE : 0);
        socket_wake(&own->peer->socket, EVENTS_ALL);
    }
    return 0;
}

static void close_socket(struct unix_socket *own, bool unaccepted)
{
    if (own->peer && own->socket.type != SOCK_DGRAM && (own->received.count || unaccepted))
        own->peer->socket.error = ECONNRESET;
    own->closed = true;
    list_remove(&own->socket.link);
    list_remove(&own->starved_link);
    unix_unbind(own);
    unix_shutdown(&own->socket, SHUT_BOTH);
    unix_set_peer(own, NULL);
    datagram_queue_clear(&own->received);
    put(own);
}

static void unix_release(struct socket *socket)
{
    for (struct unix_socket *pending; (pending = take_pending(unix_from(socket)));)
        close_socket(pending, true);
    close_socket(unix_from(socket), false);
    rights_collect_soon();
}

static const struct socket_ops unix_ops = {
    .bind = unix_bind,
    .name = unix_name,
    .send = unix_send,
    .receive = unix_receive,
    .poll = unix_poll,
    .release = unix_release,
    .connect = unix_connect,
    .listen = unix_listen,
    .accept = unix_accept,
    .shutdown = unix_shutdown,
    .measure = unix_measure,
};
