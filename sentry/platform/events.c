/* The queue of ptrace events: stops and exits, as wait4 reports them. */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/loop.h"
#include "sentry/platform/internal.h"

/* A thread has a stop and an exit outstanding at most. The pages of this are touched only if it fills. */
#define MAX_EVENTS (1 << 17)
#define MAX_UNCLAIMED 4096
/* How long a thread may keep the sentry waiting, as only one that tampers with an injected call does. */
#define TIMEOUT (20 * SECOND)

struct event {
    pid_t tid; /* 0 once it has been taken out of turn */
    int status;
};

static struct event queue[MAX_EVENTS], unclaimed[MAX_UNCLAIMED];
static size_t queue_start, queue_end, unclaimed_count;
static struct loop_watch child_signals;
static const atomic_bool *wants_exits;
static _Atomic uint64_t *exited_cpu_time;
static exit_observer *observe_exit;

static void drain_signal(void)
{
    struct signalfd_siginfo info;
    if (read(child_signals.fd, &info, sizeof(info)) < 0)
        return;
}

size_t platform_clones_under_way(void)
{
    return platform.cloning;
}

void platform_count_exits(const atomic_bool *wanted, _Atomic uint64_t *total)
{
    wants_exits = wanted;
    exited_cpu_time = total;
}

void platform_observe_exits(exit_observer *observer)
{
    observe_exit = observer;
}

static bool counts_exits(void)
{
    return wants_exits && *wants_exits;
}

/*
 * The tid of the next event, or 0. Counts an exiting process's time first, since it may be gone once it is
 * reaped.
 */
static pid_t peek_next(void)
{
    siginfo_t next = {0};
    struct rusage usage = {0};
    /* The C library's waitid() lacks the last argument. */
    if (syscall(SYS_waitid, P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL,
                observe_exit ? &usage : NULL) ||
        !next.si_pid)
        return 0;
    if (next.si_code == CLD_TRAPPED || next.si_code == CLD_STOPPED)
        return next.si_pid;
    uint64_t cpu_time = (uint64_t)clock_read(clock_of_process(next.si_pid));
    if (counts_exits())
        *exited_cpu_time += cpu_time;
    struct thread *thread = observe_exit ? thread_find(next.si_pid) : NULL;
    if (thread && thread->host_tid == thread->host_pid)
        observe_exit(thread, cpu_time, (uint64_t)usage.ru_maxrss * KIB);
    return next.si_pid;
}

/* Returns whether there was an event. */
static bool collect_one(void)
{
    int status;
    if (queue_end - queue_start >= MAX_EVENTS)
        return false;
    pid_t whose = counts_exits() || observe_exit ? peek_next() : -1;
    pid_t tid = whose ? waitpid(whose, &status, __WALL | WNOHANG) : 0;
    if (tid <= 0)
        return false;
    thread_note_event(tid, status);
    queue[queue_end++ % MAX_EVENTS] = (struct event){tid, status};
    return true;
}

/* All are collected before any is handled, or threads that stop again at once would starve the others. */
static void handle_events(struct timer *unused)
{
    drain_signal();
    while (collect_one())
        continue;
    for (size_t end = queue_end; queue_start < end;) {
        struct event event = queue[queue_start++ % MAX_EVENTS];
        if (event.tid)
            tracer_handle_event(event.tid, event.status);
    }
    if (queue_start == queue_end)
        queue_start = queue_end = 0;
}

static void child_signalled(struct loop_watch *watch, uint32_t events)
{
    handle_events(NULL);
}

int events_start(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    child_signals = (struct loop_watch){signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), child_signalled};
    return child_signals.fd < 0 ? -errno : loop_add(&child_signals, EPOLLIN);
}

/* Returns false once the deadline has passed. */
static bool wait_for_more(int64_t deadline)
{
    while (!collect_one()) {
        int64_t left = deadline - clock_now();
        struct timespec timeout = time_to_timespec(left);
        if (left <= 0 || !ppoll(&(struct pollfd){child_signals.fd, POLLIN, 0}, 1, &timeout, NULL))
            return false;
        drain_signal();
    }
    return true;
}

static bool take_unclaimed(pid_t tid, int *status)
{
    bool found = false;
    for (size_t i = unclaimed_count; i--;) {
        if (unclaimed[i].tid != tid)
            continue;
        *status = unclaimed[i].status;
        unclaimed[i] = unclaimed[--unclaimed_count];
        found = true;
    }
    return found;
}

/* Whatever a wait leaves in the queue, or unreported, is handled at the loop's next turn. */
static void expect_leftovers(void)
{
    static struct timer leftovers = {.expire = handle_events};
    loop_arm(&leftovers, 0);
}

bool events_await_any(pid_t host_tid, int64_t deadline)
{
    expect_leftovers();
    for (size_t at = queue_start; at < queue_end || wait_for_more(deadline); at++)
        if (queue[at % MAX_EVENTS].tid == host_tid)
            return true;
    return false;
}

int events_await_stop(pid_t host_tid)
{
    int status;
    expect_leftovers();
    if (take_unclaimed(host_tid, &status))
        return WIFSTOPPED(status) ? status : -1;
    int64_t deadline = clock_now() + TIMEOUT;
    for (size_t at = queue_start; at < queue_end || wait_for_more(deadline); at++) {
        struct event *event = &queue[at % MAX_EVENTS];
        if (event->tid != host_tid)
            continue;
        /* An exec under this tid is a sibling's, and has killed the thread. */
        bool replaced = event->status >> 16 == PTRACE_EVENT_EXEC && host_tid != platform.spawner;
        if (!WIFSTOPPED(event->status) || replaced)
            return -1;
        event->tid = 0;
        return event->status;
    }
    thread_kill_for(host_tid, "it did not stop for the sentry within 20 seconds", 0);
    return -1;
}

void events_hold_unclaimed(pid_t host_tid, int status)
{
    int earlier;
    take_unclaimed(host_tid, &earlier);
    if (platform.cloning && unclaimed_count < MAX_UNCLAIMED)
        unclaimed[unclaimed_count++] = (struct event){host_tid, status};
    else if (WIFSTOPPED(status) && platform.cloning)
        thread_kill_for(host_tid, "too many are starting at once", 0);
    else if (WIFSTOPPED(status))
        kill(host_tid, SIGKILL);
}

void events_kill_unclaimed(void)
{
    while (unclaimed_count)
        if (WIFSTOPPED(unclaimed[--unclaimed_count].status))
            kill(unclaimed[unclaimed_count].tid, SIGKILL);
}
