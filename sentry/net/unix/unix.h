/*
 * AF_UNIX sockets (Linux's net/unix/af_unix.c). All three types queue datagrams at the receiver, and a sender
 * waits while that queue holds more than its own send buffer. A socket outlives its file, closed and empty,
 * for as long as it is another's `peer`.
 */
#pragma once

#include "sentry/net/socket/socket.h"

/* As net.unix.max_dgram_qlen: how many datagrams a socket queues from senders other than its peer. */
#define UNIX_MAX_DATAGRAM_QUEUE 512

struct unix_socket {
    struct socket socket;
    unsigned references;
    bool closed;
    struct unix_socket *peer; /* a reference */

    struct socket_address name; /* only the family until it is bound */
    struct file *anchor;        /* its file, held open so that the inode number stays taken */
    struct attachment attachment;
    struct unix_export *export; /* NULL unless it can be reached from outside */
    struct map_node abstract_node;
    bool owns_abstract_name;

    struct datagram_queue received;
    struct list carried; /* the rights in `received` */
    bool awaited;        /* a sender is waiting for room in its queue */
    struct list starved_link;

    size_t backlog, accept_count;
    struct list accept_queue, accept_link;

    /* For the garbage collector in rights.c. */
    struct {
        struct list link;
        unsigned copies, outside_references;
        bool reachable;
    } flight;
};

static inline struct unix_socket *unix_from(struct socket *socket)
{
    return container_of(socket, struct unix_socket, socket);
}

/* unix.c */

int unix_create(int family, int type, int protocol, struct socket **out);
/* NULL if the file is not a Unix socket. */
struct unix_socket *unix_socket_of(const struct file *file);
/* Connects two new sockets of one type, both `caller`'s. */
void unix_pair(const struct caller *caller, struct socket *one, struct socket *other);
/* Whether a datagram socket takes messages from `sender`. */
bool unix_admits(const struct unix_socket *receiver, const struct unix_socket *sender);
/* Connects `own`, and queues the other end. `caller` is NULL for a connection from outside the sandbox. */
int unix_join_listener(struct caller *caller, struct unix_socket *own, struct unix_socket *listener);
/* Accepts NULL for `peer`. */
void unix_set_peer(struct unix_socket *own, struct unix_socket *peer);

/* names.c */

int unix_bind(struct caller *caller, struct socket *socket, const struct socket_address *address);
/* Gives a socket that passes credentials a name, if it has none. */
int unix_bind_if_needed(struct unix_socket *own);
void unix_unbind(struct unix_socket *own);
bool unix_is_named(const struct unix_socket *own);
/*
 * The socket of this type at `address`. If a file is there that no socket of the sandbox is bound to, returns
 * -ECONNREFUSED and, unless `foreign` is NULL, gives the caller that file.
 */
int unix_find(struct caller *caller, const struct socket_address *address, int type, struct unix_socket **out,
              struct path *foreign);

/* exported.c. All but the first do nothing to a socket that is not exported. */

struct unix_binder {
    struct socket_binder binder;
    struct unix_socket *socket;
};

/* The binder's operation. Returns -EOPNOTSUPP for a socket that cannot be exported. */
int unix_export_bind(struct socket_binder *binder, int directory, const char *name);
int unix_export_listen(struct unix_socket *own, int backlog);
/* The listener's queue may have room again. */
void unix_export_note_room(struct unix_socket *own);
void unix_export_close(struct unix_socket *own);

/* host.c */

struct relay_socket;
/* Takes over `host`. `*inner` stands for its peer, belongs to the bridge, and is yet to be connected. */
int unix_bridge_create(int type, struct relay_socket *host, struct unix_socket **inner);
void unix_allow_host_sockets(bool allow);
bool unix_has_host_connections(void);
/* The bytes that guests have sent to host sockets, and that the host has not taken yet. */
size_t unix_host_undelivered(void);
/* `path` is the `foreign` file that unix_find() gave for `address`. */
int unix_connect_to_host(struct unix_socket *own, const struct path *path,
                         const struct socket_address *address);

/* transfer.c */

ssize_t unix_send(struct caller *caller, struct socket *socket, struct socket_message *message);
ssize_t unix_receive(struct socket *socket, struct socket_message *message);
uint32_t unix_poll(struct socket *socket);
long unix_measure(struct socket *socket, unsigned request);
/* Arranges for `own` to be woken when `full` has room or closes. Returns -EAGAIN. */
int unix_await_room(struct unix_socket *own, struct unix_socket *full);
void unix_announce_room(struct unix_socket *own);
