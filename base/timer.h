/* One-shot timers, kept in order of deadline. Arming cannot fail, and the queue reads no clock by itself. */
#pragma once

#include "base/clock.h"

struct timer {
    void (*expire)(struct timer *timer); /* called disarmed; may arm or free the timer */
    int64_t deadline;
    bool armed;
    struct timer *child, *sibling, *previous; /* a pairing heap */
};

/* Zeroed, it is empty. */
struct timer_queue {
    struct timer *earliest;
};

/* Moves the timer if it is armed already. TIME_NEVER disarms it. */
void timer_arm(struct timer_queue *queue, struct timer *timer, int64_t deadline);
/* Harmless on a timer that is not armed. */
void timer_cancel(struct timer_queue *queue, struct timer *timer);

/* The earliest deadline, or TIME_NEVER. */
int64_t timer_queue_next(const struct timer_queue *queue);
/* Expires every timer due at `now`. */
void timer_queue_run(struct timer_queue *queue, int64_t now);
