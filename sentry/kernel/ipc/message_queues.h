/*
 * System V message queues, kept wholly in the sentry. A queue is freed once it is removed and no call waits
 * on it. Linux: ipc/msg.c.
 */
#pragma once

#include <sys/msg.h>

#include "sentry/kernel/ipc/ipc.h"

struct queued_message {
    struct list link;
    size_t size; /* of the text */
    /* From here on it is laid out as the guest's struct msgbuf. */
    long type;
    char text[];
};

struct message_queue {
    struct ipc_object object;
    unsigned references; /* the table's, and those of calls that wait */
    bool removed;
    struct list messages;
    size_t count, bytes;
    size_t max_bytes; /* bounds `count` too */
    pid_t last_sender, last_receiver;
    time_t sent, received;
    struct wait_queue waiters; /* EVENTS_READABLE for a new message, EVENTS_WRITABLE for room */
};

extern struct ipc_table message_queues;

static inline struct message_queue *message_queue_of(struct ipc_object *object)
{
    return object ? container_of(object, struct message_queue, object) : NULL;
}

/* Returns the id, -ENOSPC or -ENOMEM. */
int message_queue_create(const struct creds *creds, key_t key, int flags);
void message_queue_remove(struct message_queue *queue);
void message_queue_put(struct message_queue *queue);

bool message_queue_has_room(const struct message_queue *queue, size_t size);
/* Takes over `message`. */
void message_queue_add(struct message_queue *queue, struct queued_message *message, pid_t sender);
/* The message that msgrcv selects by this type and these flags, or NULL. */
struct queued_message *message_queue_select(const struct message_queue *queue, long type, int flags);
/* Takes the message off the queue and frees it. */
void message_queue_consume(struct message_queue *queue, struct queued_message *message, pid_t receiver);
