/*
 * A `socket_message` is the argument of one send or receive, like Linux's `struct msghdr`, and belongs to the
 * call. A `datagram` is data in a socket's queue, like `struct sk_buff`, and belongs to the queue.
 */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/net/control_message.h"
#include "base/net/endpoint.h"
#include "sentry/vfs/io.h"

struct socket_message {
    struct io *io;
    int flags;                     /* the call's MSG_ flags */
    struct socket_address address; /* the destination or the source; empty if there is none */
    struct rights *rights;         /* owned; whoever takes them leaves NULL */

    /* For a send. */
    struct ucred sender;
    bool sender_given; /* by SCM_CREDENTIALS */
    struct reader control;

    /* Filled in by a receive. */
    struct buffer ancillary; /* its limit is the room that the caller has */
    int result_flags;
};

void socket_message_free(struct socket_message *message);
#define AUTO_MESSAGE CLEANUP(socket_message_free)

/* Adds a control message, or as much of it as there is room for. */
void socket_message_add(struct socket_message *message, int level, int type, const void *data, size_t size);

static inline void socket_message_add_number(struct socket_message *message, int level, int type, int number)
{
    socket_message_add(message, level, type, &number, sizeof(number));
}

/* A queued message, or a piece of a Unix stream. */
struct datagram {
    struct list link;
    struct socket_address source;
    struct ucred sender;
    struct rights *rights; /* owned */
    int64_t arrived_at;    /* real time; zero unless the socket wants timestamps */
    size_t header_size;    /* of the protocol's metadata, which comes first in `bytes` */
    size_t size, consumed; /* of the payload */
    _Alignas(8) char bytes[];
};

struct datagram_queue {
    struct list datagrams;
    size_t count;
    size_t unread;  /* payload */
    size_t charged; /* payload and overhead, which is what limits count */
};

/* The caller fills in the metadata and the payload. NULL without memory. */
struct datagram *datagram_create(size_t header_size, size_t size);
void datagram_free(struct datagram *datagram);

static inline char *datagram_payload(struct datagram *datagram)
{
    return datagram->bytes + datagram->header_size;
}

void datagram_queue_init(struct datagram_queue *queue);
void datagram_queue_add(struct datagram_queue *queue, struct datagram *datagram);
struct datagram *datagram_queue_first(const struct datagram_queue *queue);
/* Counts bytes of the first datagram as read, and frees it once they all are. */
void datagram_queue_consume(struct datagram_queue *queue, size_t size);
void datagram_queue_clear(struct datagram_queue *queue);
/* The size of the first datagram, or 0. */
size_t datagram_queue_next_size(const struct datagram_queue *queue);

/*
 * Receives the first datagram, which must exist, and discards what does not fit. Returns the call's result.
 */
ssize_t datagram_queue_receive(struct datagram_queue *queue, struct socket_message *message);
