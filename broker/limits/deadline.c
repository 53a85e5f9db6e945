#include "broker/limits/deadline.h"

#include <signal.h>

#include "base/loop.h"

static void on_end_of_grace(struct timer *timer)
{
    struct deadline *deadline = container_of(timer, struct deadline, timer);
    deadline->expired(deadline, SIGKILL);
}

static void on_timeout(struct timer *timer)
{
    struct deadline *deadline = container_of(timer, struct deadline, timer);
    timer->expire = on_end_of_grace;
    if (deadline->kill_after)
        loop_arm(timer, time_add(deadline->end, (int64_t)deadline->kill_after));
    deadline->expired(deadline, deadline->kill_after ? SIGTERM : SIGKILL);
}

void deadline_start(struct deadline *deadline)
{
    if (!deadline->timeout)
        return;
    deadline->end = time_add(clock_now(), (int64_t)deadline->timeout);
    deadline->timer.expire = on_timeout;
    loop_arm(&deadline->timer, deadline->end);
}

int64_t deadline_remaining(const struct deadline *deadline)
{
    int64_t left = deadline->end - clock_now();
    return deadline->timeout ? MAX(left, 0) : TIME_NEVER;
}
