#include "sentry/kernel/hold.h"

#include "sentry/kernel/call.h"
#include "sentry/kernel/callbacks.h"
#include "sentry/kernel/host_view.h"
#include "sentry/platform/held.h"
#include "sentry/platform/platform.h"

/*
 * How often to check whether all threads have stopped. Usually only a call that is with a helper thread
 * outlasts the first check.
 */
#define CHECK_INTERVAL MILLISECOND

static enum {
    PAUSE_NONE,
    PAUSE_WANTED,
    PAUSE_ANNOUNCED, /* the guests may be frozen */
} pause_state;
static void (*pending_work)(void), (*on_stopped)(void);
static bool acquired;
static void (*brief_work)(void);

static bool is_at_rest(const struct task *task)
{
    const struct thread *thread = &task->thread;
    bool has_no_program = thread_is_stopped(thread) && !task->process->has_execed && !task->process->parent;
    if (thread_is_held(thread) || thread->state == THREAD_LOST || has_no_program || thread->idle ||
        thread_waits_for_vfork(thread))
        return true;
    /* The host reports a leader's exit only after that of its last sibling. */
    bool has_siblings = task->process->tasks.next != task->process->tasks.previous;
    return has_siblings && task->tid == task->process->pid && host_read_signals(task).blocked == UINT64_MAX;
}

static bool all_are_ready(void)
{
    list_for_each (process, &kernel.processes, struct process, link)
        list_for_each (task, &process->tasks, struct task, link)
            if (thread_in_killable_wait(&task->thread) ||
                ((pending_work || brief_work || on_stopped) && !is_at_rest(task)))
                return false;
    return true;
}

static void check(struct timer *timer)
{
    if (!all_are_ready()) {
        loop_arm(timer, clock_now() + CHECK_INTERVAL);
        return;
    }
    stub_cache_invalidate_all();
    if (pending_work)
        pending_work();
    pending_work = NULL;
    if (brief_work)
        brief_work();
    brief_work = NULL;
    if (pause_state == PAUSE_WANTED) {
        pause_state = PAUSE_ANNOUNCED;
        kernel_callbacks->all_held();
    }
    void (*stopped)(void) = on_stopped;
    on_stopped = NULL;
    if (stopped)
        stopped();
    else if (pause_state == PAUSE_NONE && !acquired)
        platform_release();
}

static struct timer checker = {.expire = check};

static void hold_all(void)
{
    platform_hold();
    list_for_each (process, &kernel.processes, struct process, link) {
        list_for_each (task, &process->tasks, struct task, link) {
            thread_hold(&task->thread);
            if (thread_in_killable_wait(&task->thread))
                call_wake(task);
        }
    }
    loop_arm(&checker, clock_now() + CHECK_INTERVAL);
}

void hold_begin(void)
{
    pause_state = PAUSE_WANTED;
    hold_all();
}

void hold_end(void)
{
    pause_state = PAUSE_NONE;
    if (pending_work || brief_work || acquired) {
        hold_all();
        return;
    }
    loop_disarm(&checker);
    platform_release();
}

void hold_while(void (*work)(void))
{
    pending_work = work;
    if (pause_state != PAUSE_ANNOUNCED)
        hold_all();
}

void hold_acquire(void (*stopped)(void))
{
    acquired = true;
    on_stopped = stopped;
    hold_all();
}

void hold_release(void)
{
    if (!acquired)
        return;
    acquired = false;
    on_stopped = NULL;
    if (pause_state == PAUSE_NONE)
        hold_end();
}

void hold_briefly(void (*work)(void))
{
    brief_work = work;
    hold_all();
}
