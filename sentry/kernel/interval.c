#include "sentry/kernel/interval.h"

#include <stdlib.h>

#include "sentry/kernel/host_view.h"

/* A timer with a shorter period counts its expirations in bulk, so that it cannot keep the sentry busy. */
#define SHORTEST_WAIT (50 * MICROSECOND)
/* CPU time has to be polled for. It passes faster than real time when several threads run. */
#define SHORTEST_CPU_WAIT MILLISECOND
#define CPU_WAIT_DIVISOR 4
/* The pause after a signal, as a multiple of the time that it took to arrive, and at most. */
#define PAUSE_FACTOR 10
#define LONGEST_PAUSE (2 * MILLISECOND)

struct interval_clock interval_cpu_clock(pid_t host_pid, enum cpu_clock_kind kind)
{
    return (struct interval_clock){.host = (clockid_t)(~(unsigned)host_pid << 3 | kind)};
}

static int64_t read_clock(const struct interval_clock *clock)
{
    if (!clock->tid)
        return clock_read(clock->host);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
    host_read_task_file(clock->pid, clock->tid, HOST_TASK_SCHEDSTAT, &text);
    return strtoll(buffer_text(&text), NULL, 10);
}

static void check(struct timer *timer);

static void schedule(struct interval *interval, int64_t shortest)
{
    int64_t wait = interval->next - read_clock(&interval->clock);
    if (wait > 0 && (interval->clock.tid || interval->clock.host < 0))
        wait = MAX(wait / CPU_WAIT_DIVISOR, SHORTEST_CPU_WAIT);
    interval->timer.expire = check;
    loop_arm(&interval->timer, interval->next ? time_add(clock_now(), MAX(wait, shortest)) : TIME_NEVER);
}

bool interval_is_due(const struct interval *interval)
{
    return interval->next && read_clock(&interval->clock) >= interval->next;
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
    interval->period = time_from_timespec(setting.it_interval);
    interval->next = !value || absolute ? value : time_add(read_clock(&interval->clock), value);
    schedule(interval, 0);
}

struct itimerspec interval_get(const struct interval *interval)
{
    int64_t left = interval->next ? interval->next - read_clock(&interval->clock) : 0;
    if (interval->next && left <= 0)
        left = interval->period ? interval->period - -left % interval->period : 0;
    return (struct itimerspec){time_to_timespec(interval->period), time_to_timespec(left)};
}

uint64_t interval_collect(struct interval *interval)
{
    int64_t now = read_clock(&interval->clock), late = now - interval->next;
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
