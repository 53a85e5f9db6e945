/*
 * A timer that may repeat, on any clock that a guest can name: what itimers, POSIX timers and timerfds share.
 * Linux: struct k_itimer over an hrtimer.
 */
#pragma once

#include "base/loop.h"

struct interval_clock {
    clockid_t host; /* as the sentry names it, unless it is a thread's */
    pid_t pid, tid; /* the guest thread whose CPU time it is; otherwise 0 */
};

struct interval {
    struct interval_clock clock;
    /* Called with the timer stopped. It goes on once interval_collect() has been called. */
    void (*expired)(struct interval *interval);
    int64_t period;
    int64_t next;         /* on the clock; 0 while disarmed */
    int64_t signalled_at; /* when a signal that is not yet delivered was sent; otherwise 0 */
    bool relative;
    bool watches_clock;   /* for a timerfd with TFD_TIMER_CANCEL_ON_SET */
    int64_t clock_offset; /* of CLOCK_REALTIME over CLOCK_MONOTONIC, if it does */
    struct timer timer;
};

/* One of the clocks that count a process's CPU time. */
enum cpu_clock_kind {
    CPU_CLOCK_PROFILING,
    CPU_CLOCK_USER,
    CPU_CLOCK_SCHEDULED,
};
struct interval_clock interval_cpu_clock(pid_t host_pid, enum cpu_clock_kind kind);

/* `setting` is valid. A zero value disarms. */
void interval_set(struct interval *interval, struct itimerspec setting, bool absolute);
struct itimerspec interval_get(const struct interval *interval);
/* Returns how many times it has expired since this was last called, and keeps it going. */
uint64_t interval_collect(struct interval *interval);
/*
 * Until the next interval_set(), an absolute timer on CLOCK_REALTIME is also due once that clock has been
 * set.
 */
void interval_watch_clock(struct interval *interval);
/* Whether CLOCK_REALTIME has been set since this was last called. */
bool interval_take_clock_change(struct interval *interval);
bool interval_is_due(const struct interval *interval);
void interval_stop(struct interval *interval);

/*
 * For a timer that sends signals. A signal costs a guest several stops, so a fast timer could leave it no
 * time between them. The longer one took to arrive, the later the next may come; expirations meanwhile are
 * merged.
 */
void interval_note_sent(struct interval *interval);
void interval_note_delivered(struct interval *interval);
