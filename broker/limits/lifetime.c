#include "broker/limits/lifetime.h"

#include <signal.h>

#include "base/loop.h"
#include "broker/control/workload.h"
#include "broker/results/outcome.h"
#include "policy/quantity.h"

static struct {
    bool lasting, started, ending;
    uint64_t idle_timeout, kill_after;
    int64_t first_timeout;
    size_t activities;
    struct timer idle, deadline, grace;
} lifetime;

static void on_end_of_grace(struct timer *timer)
{
    workload_kill();
}

/* A second request cuts the grace short. */
static void end_sandbox(bool at_once)
{
    if (at_once || lifetime.ending || !lifetime.kill_after) {
        workload_kill();
    } else {
        workload_release();
        workload_terminate();
        loop_arm(&lifetime.grace, time_add(clock_now(), (int64_t)lifetime.kill_after));
    }
    lifetime.ending = true;
}

static void on_idle(struct timer *timer)
{
    if (lifetime.ending || !workload_is_running())
        return;
    end_sandbox(false);
    outcome_note_stop(AUDIT_IDLE_TIMEOUT, "it was idle for %s",
                      quantity_format(QUANTITY_DURATION, lifetime.idle_timeout).text);
}

static void on_deadline(struct timer *timer)
{
    if (lifetime.ending || !workload_is_running())
        return;
    end_sandbox(false);
    outcome_note_stop(AUDIT_TIMEOUT, "it reached its deadline");
}

static void watch_idleness(void)
{
    if (!lifetime.started || !lifetime.idle_timeout)
        return;
    loop_arm(&lifetime.idle,
             lifetime.activities ? TIME_NEVER : time_add(clock_now(), (int64_t)lifetime.idle_timeout));
}

void lifetime_prepare(const struct sandbox_setup *setup, int64_t timeout)
{
    lifetime.lasting = setup->options.lasting;
    lifetime.idle_timeout = setup->policy->ceilings.idle_timeout;
    lifetime.kill_after = setup->policy->ceilings.kill_after;
    lifetime.first_timeout = timeout;
    lifetime.idle.expire = on_idle;
    lifetime.deadline.expire = on_deadline;
    lifetime.grace.expire = on_end_of_grace;
}

void lifetime_start(void)
{
    lifetime.started = lifetime.lasting;
    watch_idleness();
    if (lifetime.first_timeout)
        lifetime_set_timeout(lifetime.first_timeout);
}

bool lifetime_is_lasting(void)
{
    return lifetime.lasting;
}

void lifetime_activity_begin(void)
{
    lifetime.activities++;
    watch_idleness();
}

void lifetime_activity_end(void)
{
    lifetime.activities--;
    watch_idleness();
}

void lifetime_set_timeout(int64_t timeout)
{
    if (lifetime.lasting)
        loop_arm(&lifetime.deadline, time_add(clock_now(), timeout));
}

bool lifetime_signal(int signal)
{
    if (!lifetime.lasting || !signal)
        return false;
    if (signal != SIGKILL && !workload_signal_asks_to_end(signal)) {
        workload_signal_all(signal);
        return true;
    }
    if (workload_is_running())
        outcome_note_down();
    end_sandbox(signal == SIGKILL);
    return true;
}
