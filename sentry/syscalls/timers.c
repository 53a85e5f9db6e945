/* itimers, POSIX timers and timerfds. */
#include "sentry/kernel/time/timers.h"

#include <sys/timerfd.h>

#include "sentry/fs/events/timerfd.h"
#include "sentry/kernel/signals.h"
#include "sentry/syscalls/handlers.h"

/* The low bits of a negative clock id; the rest is the complement of a pid or tid. */
#define CPU_CLOCK_KIND_BITS 3
#define CPU_CLOCK_OF_THREAD 4

static struct itimerval coarse_setting(const struct interval *interval)
{
    struct itimerspec fine = interval_get(interval);
    /* A timer that is running never shows as zero. */
    int64_t left = MAX(time_from_timespec(fine.it_value), interval->next ? MICROSECOND : 0);
    return (struct itimerval){time_to_timeval(interval->period), time_to_timeval(left)};
}

static bool timeval_is_valid(struct timeval time)
{
    return time.tv_sec >= 0 && time.tv_usec >= 0 && time.tv_usec < SECOND / MICROSECOND;
}

static int exchange_itimer(struct task *task, unsigned which, const struct itimerval *wanted,
                           struct itimerval *before)
{
    if (which > ITIMER_PROF ||
        (wanted && !(timeval_is_valid(wanted->it_value) && timeval_is_valid(wanted->it_interval))))
        return -EINVAL;
    struct interval *interval = timers_itimer(task->process, (int)which);
    if (!interval)
        return -ENOMEM;
    *before = coarse_setting(interval);
    if (wanted) {
        int64_t value = time_from_timeval(wanted->it_value),
                period = value ? time_from_timeval(wanted->it_interval) : 0;
        interval_set(interval, (struct itimerspec){time_to_timespec(period), time_to_timespec(value)}, false);
    }
    return 0;
}

long sys_getitimer(struct task *task, const struct call *call)
{
    struct itimerval setting;
    int err = exchange_itimer(task, call->arg[0], NULL, &setting);
    return err ? err : task_write(task, call->arg[1], &setting, sizeof(setting));
}

long sys_setitimer(struct task *task, const struct call *call)
{
    struct itimerval wanted = {0}, before;
    if (call->arg[1] && task_read(task, call->arg[1], &wanted, sizeof(wanted)))
        return -EFAULT;
    int err = exchange_itimer(task, call->arg[0], &wanted, &before);
    return err ? err : task_write_optional(task, call->arg[2], &before, sizeof(before));
}

long sys_alarm(struct task *task, const struct call *call)
{
    struct itimerval before;
    int err = exchange_itimer(task, ITIMER_REAL,
                              &(struct itimerval){.it_value.tv_sec = (unsigned)call->arg[0]}, &before);
    if (err)
        return err;
    int64_t left = time_from_timeval(before.it_value);
    return left ? MAX(time_add(left, SECOND / 2) / SECOND, 1) : 0;
}

static int read_setting(struct task *task, guest_address from, struct itimerspec *setting)
{
    if (task_read(task, from, setting, sizeof(*setting)))
        return -EFAULT;
    return timespec_is_valid(setting->it_value) && timespec_is_valid(setting->it_interval) ? 0 : -EINVAL;
}

static int put_setting(struct task *task, const struct interval *interval, guest_address to)
{
    struct itimerspec setting = interval_get(interval);
    return task_write(task, to, &setting, sizeof(setting));
}

/* The arguments of timer_settime and timerfd_settime are alike. */
static int exchange_setting(struct task *task, struct interval *interval, struct itimerspec wanted,
                            const struct call *call)
{
    struct itimerspec before = interval_get(interval);
    interval_set(interval, wanted, call->arg[1] & TIMER_ABSTIME);
    return task_write_optional(task, call->arg[3], &before, sizeof(before));
}

static bool is_wall_clock(clockid_t clock)
{
    return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME;
}

static bool is_alarm_clock(clockid_t clock)
{
    return clock == CLOCK_REALTIME_ALARM || clock == CLOCK_BOOTTIME_ALARM;
}

static int find_cpu_clock(struct task *task, clockid_t clock, struct interval_clock *out)
{
    pid_t id = ~(clock >> 3);
    const struct task *thread = id ? task_find(id) : task;
    if ((clock & CPU_CLOCK_KIND_BITS) > CPU_CLOCK_SCHEDULED || !thread)
        return -EINVAL;
    if (clock & CPU_CLOCK_OF_THREAD) {
        *out = (struct interval_clock){.pid = thread->process->pid, .tid = thread->tid};
        return thread->process == task->process ? 0 : -EINVAL;
    }
    *out = interval_cpu_clock(thread->process->host_pid, clock & CPU_CLOCK_KIND_BITS);
    return !id || id == thread->process->pid ? 0 : -EINVAL;
}

static int find_clock(struct task *task, clockid_t clock, struct interval_clock *out)
{
    if (clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)
        clock = -8 | CPU_CLOCK_SCHEDULED | (clock == CLOCK_THREAD_CPUTIME_ID ? CPU_CLOCK_OF_THREAD : 0);
    if (clock < 0)
        return find_cpu_clock(task, clock, out);
    *out = (struct interval_clock){.host = clock};
    if (is_wall_clock(clock) || clock == CLOCK_TAI)
        return 0;
    /* As on a machine without a real-time clock, there are no alarm timers. */
    return clock <= CLOCK_BOOTTIME_ALARM ? -EOPNOTSUPP : -EINVAL;
}

static int read_notification(struct task *task, guest_address from, struct posix_timer *model)
{
    struct sigevent event;
    if (task_read(task, from, &event, sizeof(event)))
        return -EFAULT;
    model->value = event.sigev_value;
    model->signal = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
    if (event.sigev_notify == SIGEV_THREAD_ID) {
        const struct task *target = task_find(event._sigev_un._tid);
        if (!target || target->process != task->process)
            return -EINVAL;
        model->tid = target->tid;
    } else if (event.sigev_notify != SIGEV_SIGNAL && event.sigev_notify != SIGEV_THREAD) {
        return event.sigev_notify == SIGEV_NONE ? 0 : -EINVAL;
    }
    return model->signal > 0 && model->signal <= SIGNAL_MAX ? 0 : -EINVAL;
}

long sys_timer_create(struct task *task, const struct call *call)
{
    struct posix_timer model = {.signal = SIGALRM};
    int err = call->arg[1] ? read_notification(task, call->arg[1], &model) : 0;
    if (!err)
        err = find_clock(task, call->arg[0], &model.interval.clock);
    struct posix_timer *timer = err ? NULL : timers_create(task->process, &model);
    if (!timer)
        return err ? err : -EAGAIN;
    if (!call->arg[1])
        timer->value.sival_int = timer->id;
    err = task_write(task, call->arg[2], &timer->id, sizeof(timer->id));
    if (err)
        timers_delete(timer);
    return err;
}

long sys_timer_settime(struct task *task, const struct call *call)
{
    struct posix_timer *timer = timers_find(task->process, call->arg[0]);
    struct itimerspec wanted;
    int err = call->arg[2] ? read_setting(task, call->arg[2], &wanted) : -EINVAL;
    if (err || !timer)
        return err ? err : -EINVAL;
    timer->overrun = timer->last_overrun = 0;
    timer->deferred = false;
    return exchange_setting(task, &timer->interval, wanted, call);
}

long sys_timer_gettime(struct task *task, const struct call *call)
{
    const struct posix_timer *timer = timers_find(task->process, call->arg[0]);
    return timer ? put_setting(task, &timer->interval, call->arg[1]) : -EINVAL;
}

long sys_timer_getoverrun(struct task *task, const struct call *call)
{
    struct posix_timer *timer = timers_find(task->process, call->arg[0]);
    return timer ? timers_overrun(timer) : -EINVAL;
}

long sys_timer_delete(struct task *task, const struct call *call)
{
    struct posix_timer *timer = timers_find(task->process, call->arg[0]);
    if (timer)
        timers_delete(timer);
    return timer ? 0 : -EINVAL;
}

long sys_timerfd_create(struct task *task, const struct call *call)
{
    clockid_t clock = call->arg[0];
    int flags = call->arg[1];
    if (flags & ~(TFD_CLOEXEC | TFD_NONBLOCK) || !is_wall_clock(clock))
        return is_alarm_clock(clock) ? -EPERM : -EINVAL;
    return task_install_new(task, timerfd_file_create(&task->caller, clock, flags & TFD_NONBLOCK),
                            flags & TFD_CLOEXEC);
}

static int find_timerfd(struct task *task, int fd, struct interval **out)
{
    const struct file *file = task_file(task, fd);
    *out = file ? timerfd_interval(file) : NULL;
    return *out ? 0 : file ? -EINVAL : -EBADF;
}

long sys_timerfd_settime(struct task *task, const struct call *call)
{
    struct itimerspec wanted;
    struct interval *interval;
    int err = read_setting(task, call->arg[2], &wanted);
    if (!err)
        err = (int)call->arg[1] & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET)
                  ? -EINVAL
                  : find_timerfd(task, call->arg[0], &interval);
    if (!err)
        err = exchange_setting(task, interval, wanted, call);
    if (!err && call->arg[1] & TFD_TIMER_CANCEL_ON_SET)
        interval_watch_clock(interval);
    return err;
}

long sys_timerfd_gettime(struct task *task, const struct call *call)
{
    struct interval *interval;
    return find_timerfd(task, call->arg[0], &interval) ?: put_setting(task, interval, call->arg[1]);
}
