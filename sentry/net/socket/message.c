/* Control messages, and the queues of received datagrams. */
#include "sentry/net/socket/message.h"

#include <errno.h>

#include "base/memory.h"
#include "sentry/net/unix/rights.h"

/* What Linux charges a buffer for the smallest message. It also covers a `struct datagram`. */
#define DATAGRAM_OVERHEAD 768

void socket_message_free(struct socket_message *message)
{
    rights_free(message->rights);
    buffer_free(&message->ancillary);
}

void socket_message_add(struct socket_message *message, int level, int type, const void *data, size_t size)
{
    if (!control_append(&message->ancillary, level, type, data, size))
        message->result_flags |= MSG_CTRUNC;
}

struct datagram *datagram_create(size_t header_size, size_t size)
{
    struct datagram *datagram = memory_alloc_raw(sizeof(*datagram) + header_size + size);
    if (datagram)
        *datagram = (struct datagram){.header_size = header_size, .size = size};
    return datagram;
}

void datagram_free(struct datagram *datagram)
{
    struct rights *rights = datagram->rights;
    memory_free(datagram);
    rights_free(rights);
}

void datagram_queue_init(struct datagram_queue *queue)
{
    *queue = (struct datagram_queue){.datagrams = LIST_INIT(queue->datagrams)};
}

void datagram_queue_add(struct datagram_queue *queue, struct datagram *datagram)
{
    list_append(&queue->datagrams, &datagram->link);
    queue->count++;
    queue->unread += datagram->size;
    queue->charged += datagram->size + DATAGRAM_OVERHEAD;
}

struct datagram *datagram_queue_first(const struct datagram_queue *queue)
{
    return list_first(&queue->datagrams, struct datagram, link);
}

void datagram_queue_consume(struct datagram_queue *queue, size_t size)
{
    struct datagram *first = datagram_queue_first(queue);
    first->consumed += size;
    queue->unread -= size;
    if (first->consumed < first->size)
        return;
    list_remove(&first->link);
    queue->count--;
    queue->charged -= first->size + DATAGRAM_OVERHEAD;
    datagram_free(first);
}

size_t datagram_queue_next_size(const struct datagram_queue *queue)
{
    const struct datagram *first = datagram_queue_first(queue);
    return first ? first->size - first->consumed : 0;
}

void datagram_queue_clear(struct datagram_queue *queue)
{
    while (queue->count)
        datagram_queue_consume(queue, datagram_queue_next_size(queue));
}

ssize_t datagram_queue_receive(struct datagram_queue *queue, struct socket_message *message)
{
    struct datagram *first = datagram_queue_first(queue);
    size_t size = first->size, wanted = MIN(size, message->io->left);
    ssize_t step = 0;
    size_t moved = 0;
    while (moved < wanted &&
           (step = io_put(message->io, datagram_payload(first) + moved, wanted - moved)) > 0)
        moved += (size_t)step;
    /* Only the pipe of a splice can be full. */
    if (step == -EAGAIN && !moved)
        return step;
    message->address = first->source;
    if (moved < size)
        message->result_flags |= MSG_TRUNC;
    if (!(message->flags & MSG_PEEK))
        datagram_queue_consume(queue, size);
    return step < 0 && step != -EAGAIN ? step : (ssize_t)(message->flags & MSG_TRUNC ? size : moved);
}
