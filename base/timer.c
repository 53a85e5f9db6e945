#include "base/timer.h"

/* Joins two heaps. A node's `previous` is its elder sibling or, for a first child, its parent. */
static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *parent = b->deadline < a->deadline ? b : a;
    struct timer *child = parent == a ? b : a;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->previous = child;
    child->previous = parent;
    parent->child = child;
    return parent;
}

static struct timer *pop_sibling(struct timer **list)
{
    struct timer *first = *list;
    if (first) {
        *list = first->sibling;
        first->sibling = first->previous = NULL;
    }
    return first;
}

/* Joins siblings in pairs and then the pairs from last to first, which keeps removal logarithmic. */
static struct timer *meld_siblings(struct timer *siblings)
{
    struct timer *pairs = NULL, *heap = NULL;
    while (siblings) {
        struct timer *first = pop_sibling(&siblings);
        struct timer *pair = meld(first, pop_sibling(&siblings));
        pair->sibling = pairs;
        pairs = pair;
    }
    while (pairs)
        heap = meld(heap, pop_sibling(&pairs));
    return heap;
}

void timer_cancel(struct timer_queue *queue, struct timer *timer)
{
    if (!timer->armed)
        return;
    if (timer == queue->earliest) {
        queue->earliest = NULL;
    } else {
        if (timer->previous->child == timer)
            timer->previous->child = timer->sibling;
        else
            timer->previous->sibling = timer->sibling;
        if (timer->sibling)
            timer->sibling->previous = timer->previous;
    }
    queue->earliest = meld(queue->earliest, meld_siblings(timer->child));
    timer->child = timer->sibling = timer->previous = NULL;
    timer->armed = false;
}

void timer_arm(struct timer_queue *queue, struct timer *timer, int64_t deadline)
{
    timer_cancel(queue, timer);
    timer->deadline = deadline;
    if (deadline == TIME_NEVER)
        return;
    timer->armed = true;
    queue->earliest = meld(queue->earliest, timer);
}

int64_t timer_queue_next(const struct timer_queue *queue)
{
    return queue->earliest ? queue->earliest->deadline : TIME_NEVER;
}

void timer_queue_run(struct timer_queue *queue, int64_t now)
{
    while (queue->earliest && queue->earliest->deadline <= now) {
        struct timer *timer = queue->earliest;
        timer_cancel(queue, timer);
        timer->expire(timer);
    }
}
