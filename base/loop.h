/* The process's event loop: host descriptors, timers on the monotonic clock, and deferred jobs. */
#pragma once

#include "base/list.h"
#include "base/timer.h"

struct loop_watch {
    int fd;
    void (*ready)(struct loop_watch *watch, uint32_t events);
};

/* Work to do once the current callback has returned, which is how callbacks avoid calling each other. */
struct loop_job {
    void (*run)(struct loop_job *job);
    struct list link;
    bool queued;
};

/* Returns 0 or -errno. */
int loop_init(void);

/* `events` is an epoll mask, EPOLLET included. Adding again changes it. Returns 0 or -errno. */
int loop_add(struct loop_watch *watch, uint32_t events);
/* Call before closing the descriptor. The watch may then be freed, even from a callback. */
void loop_remove(struct loop_watch *watch);

/*
 * Sets the one descriptor that is polled directly. Epoll would lose the seccomp listener's hint
 * (SYNC_WAKE_UP) to run this process on the waker's core.
 */
void loop_set_urgent(struct loop_watch *watch);

/* `idler` is called before each wait, and makes that wait non-blocking by returning true. */
void loop_set_idler(bool (*idler)(void));

void loop_arm(struct timer *timer, int64_t deadline);
void loop_disarm(struct timer *timer);

/* Queues a job unless it is queued already. */
void loop_defer(struct loop_job *job);
void loop_cancel(struct loop_job *job);
/* Runs the queued jobs now, for an idler that has queued some. */
void loop_run_jobs(void);

/* Waits for something to do and does it. Returns 0 or -errno. */
int loop_turn(void);
