/*
 * A process's timers that send signals: the three itimers and POSIX timers. Linux: kernel/time/itimer.c and
 * posix-timers.c.
 */
#pragma once

#include "sentry/kernel/task.h"
#include "sentry/kernel/time/interval.h"

struct posix_timer {
    struct interval interval;
    struct list link;
    struct process *process;
    int id;
    int signal; /* 0 for SIGEV_NONE */
    pid_t tid;  /* 0 for the process */
    union sigval value;
    bool queued;               /* its signal may not have been taken yet; meanwhile it only counts */
    bool found_taken;          /* the last signal left the queue, and its delivery has not been seen */
    bool deferred;             /* its signal waits for a pending one of that number, which would absorb it */
    pid_t recipient;           /* the thread that the signal was queued to, or 0 for the process */
    int overrun, last_overrun; /* of the queued signal, and of the last one taken */
};

/* `which` is an ITIMER_ value. NULL without memory. */
struct interval *timers_itimer(struct process *process, int which);

/* Copies the clock, signal, tid and value from `model`. NULL when no more can be made. */
struct posix_timer *timers_create(struct process *process, const struct posix_timer *model);
struct posix_timer *timers_find(const struct process *process, int id);
void timers_delete(struct posix_timer *timer);
int timers_overrun(struct posix_timer *timer);
/* A signal is being delivered. If it is a POSIX timer's, fills in its overrun count. */
void timers_note_delivery(struct task *task, siginfo_t *info);

/* An exec deletes the POSIX timers; an exit releases the itimers too. */
void timers_delete_all(struct process *process);
void timers_release(struct process *process);
