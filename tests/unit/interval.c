/* What timers do when the host's time is set, which no test may really do. */
#include "sentry/kernel/time/interval.h"

#include "tests/check.h"

static struct interval set_for_an_hour(clockid_t clock, bool absolute)
{
    static struct interval interval;
    interval = (struct interval){.clock.host = clock};
    int64_t value = (absolute ? clock_read(clock) : 0) + 3600 * SECOND;
    interval_set(&interval, (struct itimerspec){.it_value = time_to_timespec(value)}, absolute);
    int64_t deadline = interval.timer.deadline;
    interval_stop(&interval);
    interval.timer.deadline = deadline;
    return interval;
}

TEST(a_relative_timer_does_not_depend_on_the_time_of_day)
{
    CHECK(set_for_an_hour(CLOCK_REALTIME, false).next <= clock_now() + 3600 * SECOND);
}

TEST(a_timer_on_a_clock_that_can_jump_is_checked_every_second)
{
    int64_t real = set_for_an_hour(CLOCK_REALTIME, true).timer.deadline;
    int64_t boot = set_for_an_hour(CLOCK_BOOTTIME, false).timer.deadline;
    CHECK(MAX(real, boot) <= clock_now() + SECOND);
    CHECK(set_for_an_hour(CLOCK_MONOTONIC, true).timer.deadline > clock_now() + 60 * SECOND);
}

TEST(a_watched_clock_that_is_set_is_reported_once)
{
    static struct interval interval;
    interval = set_for_an_hour(CLOCK_REALTIME, true);
    interval_watch_clock(&interval);
    CHECK(!interval_is_due(&interval) && !interval_take_clock_change(&interval));
    interval.clock_offset += SECOND;
    CHECK(interval_is_due(&interval) && interval_take_clock_change(&interval));
    CHECK(!interval_is_due(&interval) && !interval_take_clock_change(&interval));
}
