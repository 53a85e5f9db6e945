#include "sentry/vfs/wait.h"

void wait_queue_init(struct wait_queue *queue)
{
    list_init(&queue->waiters);
}

void wait_queue_destroy(struct wait_queue *queue)
{
    wait_queue_wake(queue, EVENTS_ALL);
    while (!list_empty(&queue->waiters))
        list_remove(queue->waiters.next);
}

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter)
{
    list_append(&queue->waiters, &waiter->link);
}

void waiter_remove(struct waiter *waiter)
{
    list_remove(&waiter->link);
}

void wait_queue_wake(struct wait_queue *queue, uint32_t events)
{
    bool taken = false;
    list_for_each (waiter, &queue->waiters, struct waiter, link) {
        if (!(events & (waiter->events | EPOLLERR | EPOLLHUP)) || (taken && waiter->exclusive))
            continue;
        waiter->wake(waiter, events);
        taken |= waiter->exclusive && !list_empty(&waiter->exclusive->waiters) &&
                 !(events & (EPOLLERR | EPOLLHUP));
    }
}
