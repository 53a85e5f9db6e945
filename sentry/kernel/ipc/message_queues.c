#include "sentry/kernel/ipc/message_queues.h"

#include <errno.h>

#include "base/memory.h"
#include "protocol/tunables.h"

struct ipc_table message_queues = IPC_TABLE_INIT(message_queues, MAX_MESSAGE_QUEUES);

int message_queue_create(const struct creds *creds, key_t key, int flags)
{
    if (message_queues.by_id.count >= tunables.max_message_queues)
        return -ENOSPC;
    struct message_queue *queue = memory_alloc(sizeof(*queue));
    if (!queue)
        return -ENOMEM;
    queue->references = 1;
    queue->max_bytes = tunables.max_queue_bytes;
    list_init(&queue->messages);
    wait_queue_init(&queue->waiters);
    return ipc_add(&message_queues, &queue->object, creds, key, flags);
}

void message_queue_put(struct message_queue *queue)
{
    if (--queue->references)
        return;
    wait_queue_destroy(&queue->waiters);
    memory_free(queue);
}

void message_queue_remove(struct message_queue *queue)
{
    ipc_remove(&message_queues, &queue->object);
    queue->removed = true;
    list_for_each_safe (message, &queue->messages, struct queued_message, link)
        memory_free(message);
    list_init(&queue->messages);
    wait_queue_wake(&queue->waiters, EVENTS_ALL);
    message_queue_put(queue);
}

bool message_queue_has_room(const struct message_queue *queue, size_t size)
{
    return queue->bytes + size <= queue->max_bytes && queue->count < queue->max_bytes;
}

void message_queue_add(struct message_queue *queue, struct queued_message *message, pid_t sender)
{
    list_append(&queue->messages, &message->link);
    queue->count++;
    queue->bytes += message->size;
    queue->last_sender = sender;
    queue->sent = time(NULL);
    wait_queue_wake(&queue->waiters, EVENTS_READABLE);
}

struct queued_message *message_queue_select(const struct message_queue *queue, long type, int flags)
{
    struct queued_message *lowest = NULL;
    long position = 0;
    list_for_each (message, &queue->messages, struct queued_message, link) {
        if (flags & MSG_COPY) {
            if (position++ == type)
                return message;
        } else if (type < 0) {
            if (-message->type >= type && (!lowest || message->type < lowest->type))
                lowest = message;
        } else if (!type || (message->type == type) == !(flags & MSG_EXCEPT)) {
            return message;
        }
    }
    return lowest;
}

void message_queue_consume(struct message_queue *queue, struct queued_message *message, pid_t receiver)
{
    list_remove(&message->link);
    queue->count--;
    queue->bytes -= message->size;
    queue->last_receiver = receiver;
    queue->received = time(NULL);
    memory_free(message);
    wait_queue_wake(&queue->waiters, EVENTS_WRITABLE);
}
