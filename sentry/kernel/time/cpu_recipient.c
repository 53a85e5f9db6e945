#include "sentry/kernel/time/cpu_recipient.h"

#include "sentry/kernel/host_view.h"
#include "sentry/kernel/signals.h"

/* Reading a thread's CPU time takes three host calls, so each expiry reads only some of the idle threads. */
#define IDLE_SAMPLES 16
/* A thread counts as busy for this many expiries after it was last seen to have run. */
#define BUSY_EXPIRIES 8
/* The host updates a running thread's CPU time at its ticks, which are at most this far apart. */
#define MAX_TICK (10 * MILLISECOND)

/* Returns whether the thread has run since it was last sampled. */
static bool sample(struct task *task, int64_t period)
{
    struct cpu_share *share = &task->cpu_share;
    int64_t now = host_read_cpu_time(task->process->pid, task->tid), used = now - share->time;
    if (used <= 0) {
        share->busy_for -= share->busy_for > 0;
        return false;
    }
    /* The cap keeps a past burst from drawing the signals of later work. */
    *share = (struct cpu_share){now, MIN(share->unsignalled + used, 2 * period), BUSY_EXPIRIES};
    return true;
}

struct task *cpu_recipient_choose(struct process *process, int signal, int64_t period)
{
    static size_t turn;
    size_t count = 0, index = turn++;
    list_for_each (task, &process->tasks, struct task, link)
        count++;
    if (count < 2)
        return NULL;
    period = MIN(MAX(period, MAX_TICK), SECOND);
    size_t stride = ROUND_UP(count, IDLE_SAMPLES) / IDLE_SAMPLES;
    struct task *chosen = NULL, *latest = NULL;
    list_for_each (task, &process->tasks, struct task, link) {
        const struct cpu_share *share = &task->cpu_share;
        bool is_due = index++ % stride == 0 || share->busy_for;
        if (!is_due || task->state.parked)
            continue;
        if (sample(task, period) && (!chosen || share->unsignalled > chosen->cpu_share.unsignalled))
            chosen = task;
        if (share->busy_for && (!latest || share->busy_for > latest->cpu_share.busy_for))
            latest = task;
    }
    /* A timer that is faster than the host's tick finds no thread's time changed. */
    chosen = chosen ?: latest;
    if (!chosen || host_read_signals(chosen).blocked & SIGNAL_BIT(signal))
        return NULL;
    chosen->cpu_share.unsignalled = MAX(chosen->cpu_share.unsignalled - period, 0);
    return chosen;
}
