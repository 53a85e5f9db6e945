/* Sending and receiving on Unix sockets. */
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#include "sentry/net/unix/rights.h"
#include "sentry/net/unix/unix.h"

#define MAX_PIECE_BYTES (64 * KIB)
/* Linux keeps this much of a send buffer for itself. */
#define DATAGRAM_RESERVE 32
/* As kernel.overflowuid and overflowgid. */
#define OVERFLOW_ID 65534

/*
 * The senders that found a queue full. One can wait for several queues at once, so all are woken when any
 * gets room.
 */
static struct list starved = LIST_INIT(starved);

int unix_await_room(struct unix_socket *own, struct unix_socket *full)
{
    full->awaited = true;
    if (list_empty(&own->starved_link))
        list_append(&starved, &own->starved_link);
    return -EAGAIN;
}

void unix_announce_room(struct unix_socket *own)
{
    if (!own->awaited)
        return;
    own->awaited = false;
    list_for_each_safe (waiting, &starved, struct unix_socket, starved_link) {
        list_remove(&waiting->starved_link);
        socket_wake(&waiting->socket, EVENTS_WRITABLE);
    }
}

static bool is_full_for(const struct unix_socket *target, const struct unix_socket *own)
{
    return target->received.charged >= (size_t)own->socket.settings.send_buffer ||
           (target->peer != own && target->received.count > UNIX_MAX_DATAGRAM_QUEUE);
}

static bool is_writable(const struct unix_socket *own)
{
    const struct unix_socket *peer = own->peer;
    if (peer && peer->peer != own)
        return !is_full_for(peer, own);
    return !peer || peer->received.charged <= (size_t)own->socket.settings.send_buffer / 4;
}

/*
 * As on Linux, a message carries credentials only if the sender gives them, either end has SO_PASSCRED, or
 * the target is not accepted yet. What comes from the host has none.
 */
static struct ucred credentials_of(const struct unix_socket *own, const struct unix_socket *target,
                                   const struct socket_message *message)
{
    bool wanted = message->sender_given || own->socket.settings.pass_credentials ||
                  target->socket.settings.pass_credentials || !target->socket.file;
    return wanted && message->sender.pid ? message->sender : (struct ucred){0, OVERFLOW_ID, OVERFLOW_ID};
}

/* Moves `size` bytes, and the rights, from the message to the end of the target's queue. */
static ssize_t enqueue(struct unix_socket *own, struct unix_socket *target, struct socket_message *message,
                       size_t size)
{
    struct datagram *datagram = datagram_create(0, size);
    if (!datagram)
        return -ENOBUFS;
    char *payload = datagram_payload(datagram);
    bool stream = own->socket.type == SOCK_STREAM;
    ssize_t moved = stream ? io_get(message->io, payload, size) : io_get_all(message->io, payload, size);
    if (moved < 0) {
        datagram_free(datagram);
        return moved;
    }
    if (stream)
        datagram->size = size = (size_t)moved;
    if (unix_is_named(own))
        datagram->source = own->name;
    datagram->sender = credentials_of(own, target, message);
    datagram->rights = message->rights;
    message->rights = NULL;
    if (datagram->rights)
        list_append(&target->carried, &datagram->rights->link);
    socket_deliver(&target->socket, &target->received, datagram);
    return (ssize_t)size;
}

static ssize_t send_stream(struct unix_socket *own, struct socket_message *message)
{
    if (message->address.size)
        return own->peer ? -EISCONN : -EOPNOTSUPP;
    if (!own->peer)
        return -ENOTCONN;
    if (own->socket.shutdown & SHUT_SEND)
        return -EPIPE;
    ssize_t sent = 0;
    size_t piece = MIN((size_t)own->socket.settings.send_buffer / 2, MAX_PIECE_BYTES);
    while (message->io->left) {
        size_t size = MIN(message->io->left, piece);
        ssize_t moved = is_full_for(own->peer, own) ? -EAGAIN : enqueue(own, own->peer, message, size);
        if (moved < 0)
            return sent ? sent : moved;
        sent += moved;
        if ((size_t)moved < size)
            break;
    }
    return sent;
}

static int find_target(struct caller *caller, struct unix_socket *own, const struct socket_message *message,
                       struct unix_socket **out)
{
    if (own->socket.type == SOCK_DGRAM && message->address.size)
        return unix_find(caller, &message->address, SOCK_DGRAM, out, NULL);
    *out = own->peer;
    return own->peer ? 0 : -ENOTCONN;
}

static ssize_t send_record(struct caller *caller, struct unix_socket *own, struct socket_message *message)
{
    struct unix_socket *target;
    int err = socket_take_error(&own->socket);
    if (!err)
        err = find_target(caller, own, message, &target);
    if (!err)
        err = unix_bind_if_needed(own);
    if (err)
        return err;
    if (message->io->left > (size_t)own->socket.settings.send_buffer - DATAGRAM_RESERVE)
        return -EMSGSIZE;
    if (own->socket.shutdown & SHUT_SEND)
        return -EPIPE;
    if (target->closed) {
        unix_set_peer(own, NULL);
        return -ECONNREFUSED;
    }
    if (!unix_admits(target, own))
        return -EPERM;
    if (target->socket.shutdown & SHUT_RECEIVE)
        return -EPIPE;
    if (is_full_for(target, own))
        return unix_await_room(own, target);
    return enqueue(own, target, message, message->io->left);
}

ssize_t unix_send(struct caller *caller, struct socket *socket, struct socket_message *message)
{
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    struct unix_socket *own = unix_from(socket);
    return socket->type == SOCK_STREAM ? send_stream(own, message) : send_record(caller, own, message);
}

static void hand_over_rights(struct datagram *datagram, struct socket_message *message)
{
    struct rights *rights = datagram->rights;
    if (!rights)
        return;
    if (message->flags & MSG_PEEK) {
        if (rights_create(rights->files, rights->count, &message->rights))
            message->result_flags |= MSG_CTRUNC;
        return;
    }
    list_remove(&rights->link);
    message->rights = rights;
    datagram->rights = NULL;
}

/*
 * One stream read takes queued pieces up to the first that has rights and, with SO_PASSCRED, from one sender
 * only.
 */
static ssize_t read_pieces(struct unix_socket *own, struct socket_message *message)
{
    struct ucred sender = datagram_queue_first(&own->received)->sender;
    ssize_t total = 0;
    list_for_each_safe (piece, &own->received.datagrams, struct datagram, link) {
        if (own->socket.settings.pass_credentials && memcmp(&piece->sender, &sender, sizeof(sender)) != 0)
            break;
        size_t unread = piece->size - piece->consumed;
        ssize_t moved = io_put(message->io, datagram_payload(piece) + piece->consumed, unread);
        if (moved < 0)
            return total ? total : moved;
        total += moved;
        bool last = piece->rights || (size_t)moved < unread || !message->io->left;
        hand_over_rights(piece, message);
        if (!(message->flags & MSG_PEEK))
            datagram_queue_consume(&own->received, (size_t)moved);
        if (last)
            break;
    }
    return total;
}

static ssize_t receive_stream(struct unix_socket *own, struct socket_message *message)
{
    struct datagram *first = datagram_queue_first(&own->received);
    if (!own->peer)
        return -EINVAL;
    if (!first && own->socket.error)
        return message->io->done ? 0 : socket_take_error(&own->socket);
    if (!first)
        return own->socket.shutdown & SHUT_RECEIVE ? 0 : -EAGAIN;
    if (unix_is_named(own->peer))
        message->address = own->peer->name;
    if (!message->ancillary.size)
        socket_annotate(&own->socket, first, message);
    return read_pieces(own, message);
}

static ssize_t receive_record(struct unix_socket *own, struct socket_message *message)
{
    struct datagram *first = datagram_queue_first(&own->received);
    if (own->socket.type == SOCK_SEQPACKET && !own->peer)
        return -ENOTCONN;
    if (!first || own->socket.error)
        return socket_nothing_to_receive(&own->socket, message);
    socket_annotate(&own->socket, first, message);
    hand_over_rights(first, message);
    return datagram_queue_receive(&own->received, message);
}

ssize_t unix_receive(struct socket *socket, struct socket_message *message)
{
    struct unix_socket *own = unix_from(socket);
    if (message->flags & MSG_OOB)
        return socket->type == SOCK_STREAM ? -EINVAL : -EOPNOTSUPP;
    size_t charged = own->received.charged;
    ssize_t received =
        socket->type == SOCK_STREAM ? receive_stream(own, message) : receive_record(own, message);
    if (own->received.charged < charged) {
        unix_announce_room(own);
        if (own->peer && is_writable(own->peer))
            socket_wake(&own->peer->socket, EVENTS_WRITABLE);
    }
    return received;
}

uint32_t unix_poll(struct socket *socket)
{
    struct unix_socket *own = unix_from(socket);
    uint32_t events = socket_common_events(socket);
    if (own->received.count || own->accept_count)
        events |= EVENTS_READABLE;
    if (socket->listening)
        return events;
    if (socket->type != SOCK_DGRAM && !own->peer)
        events |= EPOLLHUP;
    if (is_writable(own))
        events |= EVENTS_WRITABLE | EPOLLWRBAND;
    else if (own->peer->peer != own)
        unix_await_room(own, own->peer);
    return events;
}

long unix_measure(struct socket *socket, unsigned request)
{
    struct unix_socket *own = unix_from(socket);
    if (request == SIOCOUTQ)
        return own->peer ? (long)own->peer->received.charged : 0;
    if (request != SIOCINQ)
        return -ENOTTY;
    if (socket->listening)
        return -EINVAL;
    return (long)(socket->type == SOCK_DGRAM ? datagram_queue_next_size(&own->received)
                                             : own->received.unread);
}
