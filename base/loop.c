#include "base/loop.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/fd.h"

/* Jobs that keep queueing each other must not starve descriptors and timers. */
#define JOBS_PER_TURN 1024

static int epoll_fd = -1;
static struct loop_watch *urgent;
static bool urgent_in_epoll;
static bool (*before_waiting)(void);
static struct timer_queue timers;
static struct list jobs = LIST_INIT(jobs);

/* The events being dispatched. loop_remove() deletes its watch from them. */
static struct epoll_event batch[64];
static int batch_size;

int loop_init(void)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_fd < 0 ? -errno : 0;
}

int loop_add(struct loop_watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int err = (int)errno_result(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch->fd, &event));
    return err == -EEXIST ? (int)errno_result(epoll_ctl(epoll_fd, EPOLL_CTL_MOD, watch->fd, &event)) : err;
}

void loop_remove(struct loop_watch *watch)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    for (int i = 0; i < batch_size; i++)
        if (batch[i].data.ptr == watch)
            batch[i].data.ptr = NULL;
}

/* Polling a seccomp listener takes as long as it has waiting calls. Epoll does so only after an event. */
static void keep_urgent_in_epoll(bool wanted)
{
    if (!urgent || wanted == urgent_in_epoll)
        return;
    if (!wanted)
        loop_remove(urgent);
    urgent_in_epoll = wanted && !loop_add(urgent, EPOLLIN);
}

void loop_set_urgent(struct loop_watch *watch)
{
    keep_urgent_in_epoll(false);
    urgent = watch;
}

void loop_set_idler(bool (*idler)(void))
{
    before_waiting = idler;
}

void loop_arm(struct timer *timer, int64_t deadline)
{
    timer_arm(&timers, timer, deadline);
}

void loop_disarm(struct timer *timer)
{
    timer_cancel(&timers, timer);
}

void loop_defer(struct loop_job *job)
{
    if (!job->queued)
        list_append(&jobs, &job->link);
    job->queued = true;
}

void loop_cancel(struct loop_job *job)
{
    if (job->queued)
        list_remove(&job->link);
    job->queued = false;
}

void loop_run_jobs(void)
{
    for (int done = 0; done < JOBS_PER_TURN && !list_empty(&jobs); done++) {
        struct loop_job *job = container_of(jobs.next, struct loop_job, link);
        loop_cancel(job);
        job->run(job);
    }
}

static void dispatch_watches(void)
{
    batch_size = epoll_wait(epoll_fd, batch, ARRAY_SIZE(batch), 0);
    for (int i = 0; i < batch_size; i++) {
        struct loop_watch *watch = batch[i].data.ptr;
        if (watch)
            watch->ready(watch, batch[i].events);
    }
    batch_size = 0;
}

static void run_timers(void)
{
    if (timers.earliest)
        timer_queue_run(&timers, clock_now());
}

int loop_turn(void)
{
    bool busy = before_waiting && before_waiting();
    keep_urgent_in_epoll(busy);
    if (urgent_in_epoll) {
        dispatch_watches();
        run_timers();
        loop_run_jobs();
        return 0;
    }
    int64_t deadline = !busy && list_empty(&jobs) ? timer_queue_next(&timers) : 0;
    struct timespec timeout = {0};
    if (deadline != TIME_NEVER) {
        int64_t left = deadline - clock_now();
        timeout = time_to_timespec(MAX(left, 0));
    }
    struct pollfd sources[] = {{urgent ? urgent->fd : -1, POLLIN, 0}, {epoll_fd, POLLIN, 0}};
    if (ppoll(sources, ARRAY_SIZE(sources), deadline == TIME_NEVER ? NULL : &timeout, NULL) < 0)
        return errno == EINTR ? 0 : -errno;

    if (sources[1].revents)
        dispatch_watches();
    run_timers();
    if (sources[0].revents && urgent)
        urgent->ready(urgent, (uint32_t)sources[0].revents);
    loop_run_jobs();
    return 0;
}
