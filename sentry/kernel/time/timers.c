#include "sentry/kernel/time/timers.h"

#include <limits.h>

#include "base/memory.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/time/cpu_recipient.h"

#define MAX_TIMERS 4096
/* The kernel's SIGRTMIN, which libc's is above. */
#define FIRST_REALTIME_SIGNAL 32

struct itimer {
    struct interval interval;
    struct process *process;
    int signal;
};

struct process_timers {
    struct itimer itimers[3];
    struct list posix;
    int posix_count, next_id;
};

/* NULL unless the timer counts this process's CPU time, and one of its threads is to take the signal. */
static struct task *find_cpu_recipient(struct process *process, const struct interval *interval, int signal)
{
    return interval->clock.host < 0 ? cpu_recipient_choose(process, signal, interval->period) : NULL;
}

static void itimer_expired(struct interval *interval)
{
    const struct itimer *itimer = container_of(interval, struct itimer, interval);
    interval_collect(interval);
    interval_note_sent(interval);
    struct task *recipient = find_cpu_recipient(itimer->process, interval, itimer->signal);
    if (!recipient || signal_send_to_task(recipient, itimer->signal))
        signal_send(itimer->process, itimer->signal);
}

static struct process_timers *timers_of(struct process *process)
{
    if (process->timers || !(process->timers = memory_alloc(sizeof(*process->timers))))
        return process->timers;
    const struct interval_clock clocks[] = {
        [ITIMER_REAL] = {.host = CLOCK_MONOTONIC},
        [ITIMER_VIRTUAL] = interval_cpu_clock(process->host_pid, CPU_CLOCK_USER),
        [ITIMER_PROF] = interval_cpu_clock(process->host_pid, CPU_CLOCK_PROFILING),
    };
    const int signals[] = {[ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};
    for (size_t i = 0; i < ARRAY_SIZE(clocks); i++)
        process->timers->itimers[i] =
            (struct itimer){{.clock = clocks[i], .expired = itimer_expired}, process, signals[i]};
    list_init(&process->timers->posix);
    return process->timers;
}

struct interval *timers_itimer(struct process *process, int which)
{
    return timers_of(process) ? &process->timers->itimers[which].interval : NULL;
}

/* NULL if the thread that it was made for has exited. */
static struct task *target_of(const struct posix_timer *timer)
{
    struct task *task = timer->tid ? task_find(timer->tid) : process_leader(timer->process);
    return task && task->process == timer->process ? task : NULL;
}

static void note_taken(struct posix_timer *timer)
{
    timer->queued = false;
    timer->last_overrun = timer->overrun;
    timer->overrun = 0;
}

/* Whether the recipient's queue has a signal with the timer's number. */
static bool is_pending(const struct posix_timer *timer)
{
    const struct task *target = timer->recipient ? task_find(timer->recipient) : target_of(timer);
    struct signal_sets sets = target ? host_read_signals(target) : (struct signal_sets){0};
    return (timer->recipient ? sets.pending : sets.shared_pending) & SIGNAL_BIT(timer->signal);
}

/* The signal may have been discarded, or taken by a thread that has yet to stop for the sentry. */
static void check_taken(struct posix_timer *timer)
{
    if (!timer->queued || is_pending(timer))
        return;
    note_taken(timer);
    timer->found_taken = true;
}

static void add_overruns(struct posix_timer *timer, uint64_t missed)
{
    timer->overrun = (int)MIN(MIN(missed, INT_MAX) + (uint64_t)timer->overrun, INT_MAX);
}

/*
 * Linux queues a timer's signal even behind a standard signal of the same number. The host would drop the
 * sentry's, so that waits until the other has been taken.
 */
static void send_or_defer(struct posix_timer *timer)
{
    timer->deferred = timer->signal < FIRST_REALTIME_SIGNAL && is_pending(timer);
    if (timer->deferred)
        return;
    siginfo_t info = {.si_signo = timer->signal, .si_code = SI_TIMER};
    info.si_timerid = timer->id;
    info.si_overrun = timer->overrun;
    info.si_value = timer->value;
    interval_note_sent(&timer->interval);
    struct task *recipient = timer->recipient ? task_find(timer->recipient) : NULL;
    if (recipient ? recipient->process == timer->process : !timer->tid)
        timer->queued = !signal_queue(timer->process, recipient, &info);
}

static void posix_timer_expired(struct interval *interval)
{
    struct posix_timer *timer = container_of(interval, struct posix_timer, interval);
    struct task *target = target_of(timer);
    if (!timer->signal || !target)
        return;
    check_taken(timer);
    add_overruns(timer, interval_collect(interval) - !(timer->queued || timer->deferred));
    if (timer->queued)
        return;
    struct task *recipient =
        timer->tid ? target : find_cpu_recipient(timer->process, interval, timer->signal);
    timer->recipient = recipient ? recipient->tid : 0;
    send_or_defer(timer);
}

/* The timer goes to the end of the list, so that those which share a signal take turns. */
static void send_deferred(const struct task *task, int signal)
{
    struct list *timers = &task->process->timers->posix;
    list_for_each (timer, timers, struct posix_timer, link) {
        if (!timer->deferred || timer->signal != signal ||
            (timer->recipient && timer->recipient != task->tid))
            continue;
        send_or_defer(timer);
        list_remove(&timer->link);
        list_append(timers, &timer->link);
        return;
    }
}

struct posix_timer *timers_create(struct process *process, const struct posix_timer *model)
{
    struct process_timers *timers = timers_of(process);
    if (!timers || timers->posix_count == MAX_TIMERS || timers->next_id == INT_MAX)
        return NULL;
    struct posix_timer *timer = memory_copy(model, sizeof(*model));
    if (!timer)
        return NULL;
    timer->interval.expired = posix_timer_expired;
    timer->process = process;
    timer->id = timers->next_id++;
    list_append(&timers->posix, &timer->link);
    timers->posix_count++;
    return timer;
}

struct posix_timer *timers_find(const struct process *process, int id)
{
    if (process->timers)
        list_for_each (timer, &process->timers->posix, struct posix_timer, link)
            if (timer->id == id)
                return timer;
    return NULL;
}

void timers_delete(struct posix_timer *timer)
{
    timer->process->timers->posix_count--;
    interval_stop(&timer->interval);
    list_remove(&timer->link);
    memory_free(timer);
}

int timers_overrun(struct posix_timer *timer)
{
    check_taken(timer);
    return timer->last_overrun;
}

void timers_note_delivery(struct task *task, siginfo_t *info)
{
    struct process *process = task->process;
    if (!process->timers)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(process->timers->itimers); i++)
        if (process->timers->itimers[i].signal == info->si_signo)
            interval_note_delivered(&process->timers->itimers[i].interval);
    send_deferred(task, info->si_signo);

    struct posix_timer *timer = info->si_code == SI_TIMER ? timers_find(process, info->si_timerid) : NULL;
    if (!timer)
        return;
    /* Then any signal that is queued now is the next one. */
    bool is_known = timer->found_taken && (!timer->queued || is_pending(timer));
    timer->found_taken = false;
    if (is_known)
        info->si_overrun = timer->last_overrun;
    if (is_known || !timer->queued)
        return;
    add_overruns(timer, interval_collect(&timer->interval));
    interval_note_delivered(&timer->interval);
    /* An ignored signal is delivered only to be dropped, and counts as an overrun of the next. */
    if (timer->interval.period && signal_is_ignored(task, timer->signal)) {
        timer->queued = false;
        add_overruns(timer, 1);
        return;
    }
    note_taken(timer);
    info->si_overrun = timer->last_overrun;
}

void timers_delete_all(struct process *process)
{
    if (process->timers)
        list_for_each_safe (timer, &process->timers->posix, struct posix_timer, link)
            timers_delete(timer);
}

void timers_release(struct process *process)
{
    timers_delete_all(process);
    for (size_t i = 0; process->timers && i < ARRAY_SIZE(process->timers->itimers); i++)
        interval_stop(&process->timers->itimers[i].interval);
    memory_free(process->timers);
    process->timers = NULL;
}
