/* poll, select and epoll. After a signal handler they give EINTR, whatever SA_RESTART says. */
#include <poll.h>
#include <string.h>
#include <sys/personality.h>

#include "base/memory.h"
#include "sentry/kernel/host_view.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/epoll.h"

#define BITS_PER_WORD 64

struct waiting {
    int64_t timeout;
    guest_address mask; /* a signal mask to wait under, or 0 */
    uint64_t mask_bytes;
    int64_t left;  /* of the timeout */
    bool may_wait; /* if nothing is ready */
};

static int begin_waiting(struct task *task, struct waiting *waiting)
{
    uint64_t mask = 0;
    if (waiting->mask && waiting->mask_bytes != sizeof(mask))
        return -EINVAL;
    if (waiting->mask && task_read(task, waiting->mask, &mask, sizeof(mask)))
        return -EFAULT;
    task->state.signal_mask = waiting->mask;
    waiting->left = task_deadline(task, waiting->timeout);
    waiting->may_wait = waiting->left;
    /* Even with no time to wait, a pending signal that the mask lets in is taken. */
    if (!waiting->timeout && waiting->mask) {
        struct signal_sets sets = host_read_signals(task);
        waiting->may_wait = (sets.pending | sets.shared_pending) & ~mask;
    }
    return 0;
}

static int64_t from_milliseconds(int timeout)
{
    return timeout < 0 ? TIME_NEVER : timeout * MILLISECOND;
}

/*
 * Fills in `revents` and returns how many have some, or parks. Only select can leave hang-ups and errors out.
 */
static long poll_all(struct task *task, struct pollfd *fds, size_t count, const struct waiting *waiting,
                     bool selects)
{
    long ready = 0;
    for (struct pollfd *fd = fds; fd < fds + count; fd++) {
        struct file *file = task_peek_file(task, fd->fd);
        uint32_t wanted = (uint16_t)fd->events | (selects ? 0 : POLLERR | POLLHUP);
        fd->revents = (short)(fd->fd < 0 ? 0 : file ? file_poll(&task->caller, file) & wanted : POLLNVAL);
        ready += fd->revents != 0;
    }
    if (ready || !waiting->may_wait)
        return ready;
    for (const struct pollfd *fd = fds; fd < fds + count; fd++)
        if (fd->fd >= 0 && task_wait_file(task, task_peek_file(task, fd->fd), (uint16_t)fd->events, 0))
            return -ENOMEM;
    return -ERESTARTNOHAND;
}

static long poll_array(struct task *task, guest_address array, unsigned count, struct waiting *waiting)
{
    int err = count > (unsigned)task_fd_limit(task) ? -EINVAL : begin_waiting(task, waiting);
    if (err)
        return err;
    size_t size = count * sizeof(struct pollfd);
    AUTO_FREE struct pollfd *fds = memory_alloc_raw(size);
    if (!fds || task_read(task, array, fds, size))
        return fds ? -EFAULT : -ENOMEM;
    long result = poll_all(task, fds, count, waiting, false);
    return task_write(task, array, fds, size) ? -EFAULT : result;
}

long sys_poll(struct task *task, const struct call *call)
{
    return poll_array(task, call->arg[0], call->arg[1],
                      &(struct waiting){.timeout = from_milliseconds(call->arg[2])});
}

/* Linux leaves the time that is left in the guest's timeout, and does not mind if it cannot. */
static void put_time_left(struct task *task, guest_address to, bool coarse)
{
    if (!to || !task->state.deadline || task->personality & STICKY_TIMEOUTS)
        return;
    int64_t left = task_deadline(task, 0);
    if (coarse)
        task_write(task, to, &(struct timeval[]){time_to_timeval(left)}, sizeof(struct timeval));
    else
        task_write(task, to, &(struct timespec[]){time_to_timespec(left)}, sizeof(struct timespec));
}

long sys_ppoll(struct task *task, const struct call *call)
{
    struct waiting waiting = {.mask = call->arg[3], .mask_bytes = call->arg[4]};
    long result = guest_timeout_read(task, call->arg[2], &waiting.timeout);
    if (!result)
        result = poll_array(task, call->arg[0], call->arg[1], &waiting);
    put_time_left(task, call->arg[2], false);
    return result;
}

/* What each of select's three sets asks about. */
static const short select_events[3] = {
    POLLIN | POLLRDNORM | POLLRDBAND | POLLHUP | POLLERR,
    POLLOUT | POLLWRNORM | POLLWRBAND | POLLERR,
    POLLPRI,
};

struct fd_sets {
    uint64_t *bits; /* the three sets, one after the other */
    size_t words;   /* of each */
};

static uint64_t *word_of(const struct fd_sets *sets, size_t set, int fd)
{
    return &sets->bits[set * sets->words + (size_t)fd / BITS_PER_WORD];
}

static uint64_t bit_of(int fd)
{
    return UINT64_C(1) << fd % BITS_PER_WORD;
}

/* Returns how many descriptors the sets name, or -EBADF. */
static long sets_to_array(struct task *task, const struct fd_sets *sets, int limit, struct pollfd *fds)
{
    long count = 0;
    for (int fd = 0; fd < limit; fd++) {
        int events = 0;
        for (size_t set = 0; set < 3; set++)
            events |= *word_of(sets, set, fd) & bit_of(fd) ? select_events[set] : 0;
        if (events && !task_peek_file(task, fd))
            return -EBADF;
        if (events)
            fds[count++] = (struct pollfd){fd, (short)events, 0};
    }
    return count;
}

/* Leaves only the bits of what is ready, and returns how many those are. */
static long array_to_sets(const struct pollfd *fds, long count, const struct fd_sets *sets, int limit)
{
    long ready = 0;
    for (size_t set = 0; set < 3; set++) {
        for (const struct pollfd *fd = fds; fd < fds + count; fd++) {
            if (!(fd->revents & select_events[set]))
                *word_of(sets, set, fd->fd) &= ~bit_of(fd->fd);
            ready += (*word_of(sets, set, fd->fd) & bit_of(fd->fd)) != 0;
        }
        if (limit % BITS_PER_WORD)
            *word_of(sets, set, limit) &= bit_of(limit) - 1;
    }
    return ready;
}

/* Each access to guest memory is a host call, so the sets that the call gives are read in one. */
static int read_sets(struct task *task, const struct call *call, const struct fd_sets *sets, uint64_t *given)
{
    struct guest_range ranges[3];
    size_t count = 0, size = sets->words * sizeof(uint64_t);
    for (size_t set = 0; set < 3; set++)
        if (call->arg[1 + set])
            ranges[count++] = (struct guest_range){call->arg[1 + set], size};
    struct io io = io_for_guest(task->caller.memory, ranges, count);
    int err = io_get_all(&io, given, io.left);
    for (size_t set = 0, next = 0; set < 3; set++)
        if (call->arg[1 + set])
            memcpy(word_of(sets, set, 0), given + next++ * sets->words, size);
    return err;
}

/* Writes back only the sets that differ from those `given`. */
static int write_sets(struct task *task, const struct call *call, const struct fd_sets *sets,
                      const uint64_t *given)
{
    size_t size = sets->words * sizeof(uint64_t);
    for (size_t set = 0, next = 0; set < 3; set++)
        if (call->arg[1 + set] && memcmp(word_of(sets, set, 0), given + next++ * sets->words, size) != 0 &&
            task_write(task, call->arg[1 + set], word_of(sets, set, 0), size))
            return -EFAULT;
    return 0;
}

static long select_sets(struct task *task, const struct call *call, struct waiting *waiting)
{
    int limit = MIN((int)call->arg[0], MAX(task->files->size, BITS_PER_WORD));
    int err = limit < 0 ? -EINVAL : begin_waiting(task, waiting);
    if (err)
        return err;
    size_t words = ((size_t)limit + BITS_PER_WORD - 1) / BITS_PER_WORD, size = words * sizeof(uint64_t);
    AUTO_FREE uint64_t *bits = memory_array(3, size);
    AUTO_FREE uint64_t *given = memory_array(3, size);
    AUTO_FREE struct pollfd *fds = memory_array((size_t)limit, sizeof(*fds));
    struct fd_sets sets = {bits, words};
    if (!bits || !given || !fds)
        return -ENOMEM;
    if (read_sets(task, call, &sets, given))
        return -EFAULT;

    long count = sets_to_array(task, &sets, limit, fds);
    long result = count < 0 ? count : poll_all(task, fds, (size_t)count, waiting, true);
    if (result < 0)
        return result;
    result = array_to_sets(fds, count, &sets, limit);
    return write_sets(task, call, &sets, given) ? -EFAULT : result;
}

long sys_select(struct task *task, const struct call *call)
{
    struct timeval timeout = {0};
    if (call->arg[4] && task_read(task, call->arg[4], &timeout, sizeof(timeout)))
        return -EFAULT;
    if (timeout.tv_sec < 0 || timeout.tv_usec < 0)
        return -EINVAL;
    /* Unlike everything else, select takes more than a second's worth of microseconds. */
    int64_t seconds = time_from_timespec((struct timespec){timeout.tv_sec, 0});
    int64_t total = time_add(seconds, MIN(timeout.tv_usec, TIME_NEVER / MICROSECOND) * MICROSECOND);
    long result = select_sets(task, call, &(struct waiting){.timeout = call->arg[4] ? total : TIME_NEVER});
    put_time_left(task, call->arg[4], true);
    return result;
}

long sys_pselect6(struct task *task, const struct call *call)
{
    struct guest_range mask = {0};
    if (call->arg[5] && task_read(task, call->arg[5], &mask, sizeof(mask)))
        return -EFAULT;
    struct waiting waiting = {.mask = mask.start, .mask_bytes = mask.size};
    long result = guest_timeout_read(task, call->arg[4], &waiting.timeout);
    if (!result)
        result = select_sets(task, call, &waiting);
    put_time_left(task, call->arg[4], false);
    return result;
}

long sys_epoll_create(struct task *task, const struct call *call)
{
    return (int)call->arg[0] <= 0 ? -EINVAL : task_install_new(task, epoll_file_create(&task->caller), false);
}

long sys_epoll_create1(struct task *task, const struct call *call)
{
    int flags = call->arg[0];
    return flags & ~EPOLL_CLOEXEC ? -EINVAL : task_install_new(task, epoll_file_create(&task->caller), flags);
}

long sys_epoll_ctl(struct task *task, const struct call *call)
{
    int operation = call->arg[1];
    struct epoll_event event = {0};
    if (operation != EPOLL_CTL_DEL && task_read(task, call->arg[3], &event, sizeof(event)))
        return -EFAULT;
    struct file *epoll = task_file(task, call->arg[0]), *target = task_file(task, call->arg[2]);
    if (!epoll || !target)
        return -EBADF;
    int err = epoll_control(&task->caller, epoll, operation, call->arg[2], target, event);
    if (!err)
        posting_note_epoll(task, (struct cached_file){call->arg[0], epoll->id}, operation, call->arg[2],
                           event.events);
    return err;
}

static long wait_for_events(struct task *task, const struct call *call, struct waiting waiting)
{
    struct file *epoll = task_file(task, call->arg[0]);
    int maximum = call->arg[2];
    if (!epoll)
        return -EBADF;
    if (maximum <= 0 || (size_t)maximum > INT_MAX / sizeof(struct epoll_event) || !file_is_epoll(epoll))
        return -EINVAL;
    int result = begin_waiting(task, &waiting);
    if (!result)
        result = epoll_collect(&task->caller, epoll, call->arg[1], maximum);
    return result || !waiting.left ? result : task_wait_file(task, epoll, EVENTS_READABLE, -ERESTARTNOHAND);
}

long sys_epoll_wait(struct task *task, const struct call *call)
{
    return wait_for_events(task, call, (struct waiting){.timeout = from_milliseconds(call->arg[3])});
}

long sys_epoll_pwait(struct task *task, const struct call *call)
{
    return wait_for_events(
        task, call, (struct waiting){from_milliseconds(call->arg[3]), call->arg[4], call->arg[5], 0, false});
}

long sys_epoll_pwait2(struct task *task, const struct call *call)
{
    struct waiting waiting = {.mask = call->arg[4], .mask_bytes = call->arg[5]};
    int err = guest_timeout_read(task, call->arg[3], &waiting.timeout);
    return err ? err : wait_for_events(task, call, waiting);
}
