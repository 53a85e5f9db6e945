/*
 * Wait queues: how an object tells parked tasks, epoll sets and SIGIO owners that it has changed. The object
 * owns the queue, and whoever waits owns its struct waiter. Linux: wait_queue_head_t.
 */
#pragma once

#include <sys/epoll.h>

#include "base/list.h"

#define EVENTS_READABLE (EPOLLIN | EPOLLRDNORM)
#define EVENTS_WRITABLE (EPOLLOUT | EPOLLWRNORM)
/* The sentry's own event, unknown to epoll: the other end of a FIFO has been opened. */
#define EVENTS_OPENED (1U << 20)
#define EVENTS_ALL UINT32_MAX

struct waiter {
    struct list link;
    uint32_t events; /* an epoll mask; errors and hang-ups are always of interest */
    /*
     * May only record the event, as by queueing a job or marking an item. It must not change any queue's list
     * of waiters.
     */
    void (*wake)(struct waiter *waiter, uint32_t events);
    /* For EPOLLEXCLUSIVE, the queue that it wakes in turn. Of those that somebody waits on, one is woken. */
    const struct wait_queue *exclusive;
};

struct wait_queue {
    struct list waiters;
};

#define WAIT_QUEUE_INIT(name) \
    { \
        LIST_INIT((name).waiters) \
    }

void wait_queue_init(struct wait_queue *queue);
/* Wakes and drops all waiters, so that the queue can be freed. */
void wait_queue_destroy(struct wait_queue *queue);

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter);
void waiter_remove(struct waiter *waiter);

/* Call for each new event, not only when readiness changes: edge-triggered epoll depends on it. */
void wait_queue_wake(struct wait_queue *queue, uint32_t events);
