#include "sentry/kernel/time/interval.h"

#include <stdlib.h>

#include "sentry/kernel/host_view.h"

/* A timer with a shorter period counts its expirations in bulk, so that it cannot keep the sentry busy. */
#define SHORTEST_WAIT (50 * MICROSECOND)
/* CPU time has to be polled for. It passes faster than real time when several threads run. */
#define SHORTEST_CPU_WAIT MILLISECOND
#define CPU_WAIT_DIVISOR 4
/*
 * The loop's timers are monotonic. The other clocks jump when the time is set or the host resumes from sleep.
 */
#define CLOCK_CHECK_INTERVAL SECOND
#define MIN_CLOCK_CHANGE MILLISECOND
/* The pause after a signal, as a multiple of the time that it took to arrive, and at most. */
#define PAUSE_FACTOR 10
#define LONGEST_PAUSE (2 * MILLISECOND)

struct interval_clock interval_cpu_clock(pid_t host_pid, enum cpu_clock_kind kind)
{
    return (struct interval_clock){.host = (clockid_t)(~(unsigned)host_pid << 3 | kind)};
}

/* As on Linux, setting the time does not move a relative timer. */
static clockid_t host_clock(const struct interval *interval)
{
    return interval->relative && interval->clock.host == CLOCK_REALTIME ? CLOCK_MONOTONIC
                                                                        : interval->clock.host;
}

static int64_t read_clock(const struct interval *interval)
{
    const struct interval_clock *clock = &interval->clock;
    return clock->tid ? host_read_cpu_time(clock->pid, clock->tid) : clock_read(host_clock(interval));
}

static void check(struct timer *timer);

static void schedule(struct interval *interval, int64_t shortest)
{
    int64_t wait = interval->next - read_clock(interval);
    if (wait > 0 && (interval->clock.tid || interval->clock.host < 0))
        wait = MAX(wait / CPU_WAIT_DIVISOR, SHORTEST_CPU_WAIT);
    else if (host_clock(interval) != CLOCK_MONOTONIC)
        wait = MIN(wait, CLOCK_CHECK_INTERVAL);
    interval->timer.expire = check;
    loop_arm(&interval->timer, interval->next ? time_add(clock_now(), MAX(wait, shortest)) : TIME_NEVER);
}

/* Reads again if the sentry was preempted between the two clocks. */
static int64_t read_clock_offset(void)
{
    for (;;) {
        int64_t before = clock_now(), real = clock_read(CLOCK_REALTIME);
        if (clock_now() - before < MIN_CLOCK_CHANGE / 2)
            return real - before;
    }
}

static bool has_clock_changed(const struct interval *interval)
{
    return interval->watches_clock && llabs(read_clock_offset() - interval->clock_offset) > MIN_CLOCK_CHANGE;
}

void interval_watch_clock(struct interval *interval)
{
    interval->watches_clock = host_clock(interval) == CLOCK_REALTIME;
    interval->clock_offset = read_clock_offset();
}

bool interval_take_clock_change(struct interval *interval)
{
    if (!has_clock_changed(interval))
        return false;
    interval->clock_offset = read_clock_offset();
    schedule(interval, 0);
    return true;
}

bool interval_is_due(const struct interval *interval)
{
    return (interval->next && read_clock(interval) >= interval->next) || has_clock_changed(interval);
}

static void check(struct timer *timer)
{
    struct interval *interval = container_of(timer, struct interval, timer);
    if (interval_is_due(interval))
        interval->expired(interval);
    else
        schedule(interval, SHORTEST_WAIT);
}

void interval_set(struct interval *interval, struct itimerspec setting, bool absolute)
{
    int64_t value = time_from_timespec(setting.it_value);
    interval->relative = !absolute;
    interval->watches_clock = false;
    interval->period = time_from_timespec(setting.it_interval);
    interval->next = !value || absolute ? value : time_add(read_clock(interval), value);
    schedule(interval, 0);
}

struct itimerspec interval_get(const struct interval *interval)
{
    int64_t left = interval->next ? interval->next - read_clock(interval) : 0;
    if (interval->next && left <= 0)
        left = interval->period ? interval->period - -left % interval->period : 0;
    return (struct itimerspec){time_to_timespec(interval->period), time_to_timespec(left)};
}

uint64_t interval_collect(struct interval *interval)
{
    int64_t now = read_clock(interval), late = now - interval->next;
    if (!interval->next || late < 0)
        return 0;
    interval->next = interval->period ? time_add(now - late % interval->period, interval->period) : 0;
    schedule(interval, SHORTEST_WAIT);
    return interval->period ? (uint64_t)(late / interval->period) + 1 : 1;
}

void interval_stop(struct interval *interval)
{
    loop_disarm(&interval->timer);
}

void interval_note_sent(struct interval *interval)
{
    if (!interval->signalled_at)
        interval->signalled_at = clock_now();
}

void interval_note_delivered(struct interval *interval)
{
    int64_t now = clock_now();
    int64_t resume = now + MIN((now - interval->signalled_at) * PAUSE_FACTOR, LONGEST_PAUSE);
    if (interval->signalled_at && interval->timer.armed && interval->timer.deadline < resume)
        loop_arm(&interval->timer, resume);
    interval->signalled_at = 0;
}
