/*
 * The generic socket, like Linux's `struct socket` and `struct sock` in one; `socket_ops` is its `proto_ops`.
 * A protocol embeds a `struct socket` as the first member of its own structure. The open file owns the
 * socket; a connection that is not accepted yet has no file, and belongs to its listener.
 *
 * No operation blocks. It returns -EAGAIN, and wakes the socket's wait queue when a retry may succeed.
 * Results are 0, a count, or -errno.
 */
#pragma once

#include <errno.h>

#include "base/clock.h"
#include "sentry/net/socket/message.h"
#include "sentry/vfs/file.h"

#define SOCKET_DEFAULT_BUFFER 212992
/* The most that SO_SNDBUF and SO_RCVBUF accept. As on Linux, the buffer is twice the value. */
#define SOCKET_MAX_BUFFER 4194304
#define SOCKET_MAX_CONTROL 20480

enum {
    SHUT_RECEIVE = 1,
    SHUT_SEND = 2,
    SHUT_BOTH = SHUT_RECEIVE | SHUT_SEND,
};

struct socket;
struct socket_filter;
struct socket_option;

/* The operations from `connect` on may be NULL. */
struct socket_ops {
    int (*bind)(struct caller *caller, struct socket *socket, const struct socket_address *address);
    int (*name)(struct socket *socket, bool of_peer, struct socket_address *out);
    /* A stream may move less than was asked for; `io->done` tells the next try that some has moved. */
    ssize_t (*send)(struct caller *caller, struct socket *socket, struct socket_message *message);
    ssize_t (*receive)(struct socket *socket, struct socket_message *message);
    uint32_t (*poll)(struct socket *socket);
    /* Closes and frees the socket. The protocol may free it later, as after TIME_WAIT. */
    void (*release)(struct socket *socket);
    /* Tables besides that of SOL_SOCKET, ended by NULL. */
    const struct socket_option *const *options;

    /* A blocking call tries again after -EAGAIN, -EINPROGRESS or -EALREADY. */
    int (*connect)(struct caller *caller, struct socket *socket, const struct socket_address *address);
    int (*listen)(struct caller *caller, struct socket *socket, int backlog);
    /* The caller owns `*out`. `peer` is its peer's name, even if the connection has failed since. */
    int (*accept)(struct socket *socket, struct socket **out, struct socket_address *peer);
    /* `directions` are SHUT_ bits. */
    int (*shutdown)(struct socket *socket, int directions);
    /* Answers an ioctl whose result is a number, such as SIOCINQ. -ENOTTY for one that it does not know. */
    long (*measure)(struct socket *socket, unsigned request);
    /* As in `struct file_ops`. */
    size_t (*credit)(struct socket *socket);
    /* Called after an option has changed. */
    void (*configure)(struct socket *socket);
};

/* The options of SOL_SOCKET. An accepted TCP socket inherits its listener's. */
struct socket_settings {
    int reuse_address, reuse_port, keepalive, broadcast, urgent_inline, pass_credentials, timestamp,
        timestamp_nanoseconds, dont_route, no_checksum, priority, mark, report_mark, receive_low_water,
        filter_locked;
    int send_buffer, receive_buffer;
    bool send_buffer_fixed, receive_buffer_fixed;
    int device; /* the interface that it is bound to, or 0 */
    struct linger linger;
    int64_t send_timeout, receive_timeout; /* zero for none */
};

struct socket {
    const struct socket_ops *ops;
    struct file *file;
    struct wait_queue queue;
    struct list link; /* in `socket_list` */
    int family, type, protocol;
    uid_t owner;
    int error;    /* a positive errno that no call has reported yet */
    int shutdown; /* SHUT_ bits */
    bool listening;
    struct socket_settings settings;
    struct creds peer_creds; /* as they were when the peer connected or listened */
    pid_t peer_pid;          /* zero if there are none */

    struct socket_filter *filter; /* NULL for none */
    /* For SIOCGSTAMP: the real time at which the datagram that was read last arrived, or zero if not known.
     */
    int64_t last_arrival;
    bool has_last_arrival, stamps_arrivals;
};

/* Every socket, oldest first. */
extern struct list socket_list;

/* For system calls. */

/* `type` has no flags. The caller owns `*out`, and passes it to socket_open() or releases it. */
int socket_create(struct caller *caller, int family, int type, int protocol, struct socket **out);
/* A file that owns `socket`. Without memory, NULL, and the socket is released. */
struct file *socket_open(struct caller *caller, struct socket *socket, bool nonblocking);
/* NULL if the file is not a socket. */
struct socket *socket_of(const struct file *file);

/* A message from or for `caller`, with no address and no room for control messages. */
struct socket_message socket_message_start(const struct caller *caller, struct io *io, int flags);
/* Raises SIGPIPE where Linux does. */
ssize_t socket_send(struct caller *caller, struct socket *socket, struct socket_message *message);

/* For protocols. */

/* A zeroed structure of `size` bytes that starts with a socket, or NULL. */
void *socket_allocate(size_t size, const struct socket_ops *ops, int family, int type, int protocol);
void socket_free(struct socket *socket);

void socket_wake(struct socket *socket, uint32_t events);
/* Stores a positive errno for the next call to report, like Linux's `sk_err`. */
void socket_fail(struct socket *socket, int error);
/* Clears the stored error, and returns it as -errno, or 0. */
int socket_take_error(struct socket *socket);
/* The poll events that follow from `error` and `shutdown`. */
uint32_t socket_common_events(const struct socket *socket);
/*
 * Takes over a datagram, adds it to one of the socket's queues and wakes its waiters. The filter of a Unix or
 * netlink socket may cut it or free it instead.
 */
void socket_deliver(struct socket *socket, struct datagram_queue *queue, struct datagram *datagram);
/* Adds the control messages of SOL_SOCKET that the socket has asked for. */
void socket_annotate(const struct socket *socket, const struct datagram *datagram,
                     struct socket_message *message);
/* The result of a receive on an empty queue of datagrams. */
int socket_nothing_to_receive(struct socket *socket, const struct socket_message *message);
/* The number of its file's inode, or 0. */
uint64_t socket_inode(const struct socket *socket);

static inline bool socket_wants_timestamps(const struct socket *socket)
{
    return socket->settings.timestamp || socket->settings.timestamp_nanoseconds;
}

/* timestamp.c */

/* Adds the control message that the socket wants. A `time` of zero stands for now. */
void socket_add_timestamp(const struct socket *socket, int64_t time, struct socket_message *message);
/* -ENOTTY for a request other than SIOCGSTAMP and its variants. */
long socket_timestamp_ioctl(struct caller *caller, struct socket *socket, unsigned request,
                            guest_address argument);
