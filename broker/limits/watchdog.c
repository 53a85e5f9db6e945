#include "broker/limits/watchdog.h"

#include <errno.h>
#include <time.h>

#include "base/clock.h"
#include "broker/control/workload.h"

/* Margins after the timeout. The first lets the deadline act first, and gives the sentry its grace period. */
#define RUNNING_MARGIN (2 * SECOND)
#define CREATION_MARGIN (5 * SECOND)
/* The signal repeats, since each one interrupts only one blocking call. */
#define REPEAT (10 * MILLISECOND)

static struct {
    int64_t timeout; /* 0 without a timer */
    timer_t timer;
    volatile sig_atomic_t fired;
} watchdog;

static void on_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TIMER)
        return;
    int saved = errno;
    watchdog.fired = true;
    workload_kill_sentry();
    errno = saved;
}

static void set_timer(struct itimerspec setting)
{
    if (watchdog.timeout)
        timer_settime(watchdog.timer, 0, &setting, NULL);
}

static void arm(int64_t margin)
{
    set_timer(
        (struct itimerspec){time_to_timespec(REPEAT), time_to_timespec(time_add(watchdog.timeout, margin))});
}

int watchdog_prepare(uint64_t timeout, struct error *error)
{
    if (!timeout)
        return 0;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = WATCHDOG_SIGNAL};
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, WATCHDOG_SIGNAL);
    if (timer_create(CLOCK_MONOTONIC, &event, &watchdog.timer) || sigaction(WATCHDOG_SIGNAL, &action, NULL) ||
        sigprocmask(SIG_UNBLOCK, &own, NULL))
        return error_system(error, errno, "--timeout: cannot create a timer");
    watchdog.timeout = (int64_t)timeout;
    arm(CREATION_MARGIN);
    return 0;
}

void watchdog_start(void)
{
    arm(RUNNING_MARGIN);
}

void watchdog_stop(void)
{
    set_timer((struct itimerspec){0});
}

bool watchdog_has_fired(void)
{
    return watchdog.fired;
}
