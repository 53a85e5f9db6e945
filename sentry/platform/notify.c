/* The seccomp listener: receiving notifications and replying to them. See seccomp_unotify(2). */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/seccomp.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/internal.h"

static struct loop_watch listener = {.fd = -1};

/* A stop or the freezer interrupts a wait for the listener's lock, and the host does not restart that. */
static int ask_listener(unsigned long request, void *argument)
{
    return TEMP_FAILURE_RETRY(ioctl(listener.fd, request, argument));
}

/* Sending can fail only if the thread has been killed, which the tracer reports. */
static void send_response(struct seccomp_notif_resp response)
{
    ask_listener(SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void receive(struct loop_watch *watch, uint32_t events)
{
    /*
     * Once the last guest is gone the listener reports a hang-up for ever. An error only means that a stop or
     * the freezer interrupted the poll while a guest held the listener's lock.
     */
    if (!(events & EPOLLIN)) {
        if (events & EPOLLHUP)
            loop_set_urgent(NULL);
        return;
    }
    /* This fails if a signal has taken the caller away since the poll. */
    struct seccomp_notif notification = {0};
    if (ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &notification))
        return;

    struct thread *thread = thread_find((pid_t)notification.pid);
    if (!thread) {
        send_response((struct seccomp_notif_resp){.id = notification.id, .val = -ENOSYS});
        return;
    }
    struct call call = {.number = notification.data.nr,
                        .next_instruction = notification.data.instruction_pointer};
    memcpy(call.arg, notification.data.args, sizeof(call.arg));
    thread->notification = notification.id;
    if (thread_restarts_sleep(thread, call.number))
        notify_continue(thread);
    else if (!fast_take_call(thread, &call, THREAD_NOTIFIED))
        thread_enter_call(thread, &call, THREAD_NOTIFIED);
}

/* Halves the round trip where the host has it (Linux 6.6). */
static void wake_on_same_processor(bool wanted)
{
    static bool chosen;
    if (wanted != chosen)
        ask_listener(SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                     (void *)(wanted ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0));
    chosen = wanted;
}

static bool stay_awake(void)
{
    bool awake = poller_turn();
    if (!awake && listener.fd >= 0)
        wake_on_same_processor(true);
    return awake;
}

void notify_start(int fd)
{
    listener = (struct loop_watch){fd, receive};
    notify_listen(true);
    wake_on_same_processor(true);
}

/* A call that has not been received can be interrupted, and starts again by itself. */
void notify_listen(bool listening)
{
    loop_set_urgent(listening && listener.fd >= 0 ? &listener : NULL);
    loop_set_idler(listening ? stay_awake : NULL);
}

static void release(struct thread *thread, struct seccomp_notif_resp response)
{
    enum place place = poller_wants_processor() ? PLACE_ELSEWHERE : scheduling_hints_release(thread);
    wake_on_same_processor(place == PLACE_HERE);
    if (place == PLACE_ELSEWHERE)
        placement_narrow(thread, place);
    response.id = thread->notification;
    send_response(response);
    placement_restore(thread);
}

void notify_reply(struct thread *thread, long result)
{
    release(thread, (struct seccomp_notif_resp){.val = result});
}

void notify_continue(struct thread *thread)
{
    release(thread, (struct seccomp_notif_resp){.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

bool notify_await(struct thread *thread)
{
    const struct timespec interval = time_to_timespec(MILLISECOND);
    do {
        struct pollfd ready = {listener.fd, POLLIN, 0};
        struct seccomp_notif notification = {0};
        if (ppoll(&ready, 1, &interval, NULL) <= 0 || !(ready.revents & POLLIN) ||
            ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &notification))
            continue;
        if ((pid_t)notification.pid == thread->host_tid) {
            thread->notification = notification.id;
            return true;
        }
        send_response((struct seccomp_notif_resp){.id = notification.id, .val = -ENOSYS});
    } while (!events_await_any(thread->host_tid, 0));
    return false;
}

bool notify_add_fd(struct thread *thread, int fd, int number)
{
    struct seccomp_notif_addfd request = {
        .id = thread->notification,
        .flags = SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (uint32_t)fd,
        .newfd = (uint32_t)number,
        .newfd_flags = O_CLOEXEC,
    };
    /* The thread wakes up to install it, and then wakes the sentry. */
    bool pinned = placement_pin_sentry(true);
    placement_narrow(thread, PLACE_HERE);
    bool added = ask_listener(SECCOMP_IOCTL_NOTIF_ADDFD, &request) >= 0;
    placement_restore(thread);
    placement_pin_sentry(pinned);
    return added;
}
