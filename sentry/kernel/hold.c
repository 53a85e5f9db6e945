#include "sentry/kernel/hold.h"

#include "sentry/kernel/call.h"
#include "sentry/platform/platform.h"

/* Only a call that a helper thread is working on outlasts the first check. */
#define CHECK_INTERVAL MILLISECOND

static void (*announce)(void);

static bool any_is_deaf(void)
{
    list_for_each (process, &kernel.processes, struct process, link)
        list_for_each (task, &process->tasks, struct task, link)
            if (thread_is_deaf(&task->thread))
                return true;
    return false;
}

static void check(struct timer *timer)
{
    if (any_is_deaf())
        loop_arm(timer, clock_now() + CHECK_INTERVAL);
    else
        announce();
}

static struct timer checker = {.expire = check};

void hold_begin(void (*held)(void))
{
    announce = held;
    platform_hold();
    list_for_each (process, &kernel.processes, struct process, link) {
        list_for_each (task, &process->tasks, struct task, link) {
            thread_hold(&task->thread);
            if (thread_is_deaf(&task->thread))
                call_wake(task);
        }
    }
    loop_arm(&checker, clock_now() + CHECK_INTERVAL);
}

void hold_end(void)
{
    loop_disarm(&checker);
    platform_release();
}
