/* Queueing a call that is sure to succeed (sentry/kernel/posting.h), in place of waiting for its answer. */
#include <asm/unistd.h>
#include <linux/eventpoll.h>

#include "sentry/stub/resident.h"

static bool is_set(const uint64_t *fds, uint32_t fd)
{
    return fd < SLOT_EPOLL_FDS && fds[fd / 64] >> fd % 64 & 1;
}

/* Whether the descriptor is known to be, or not to be, in the epoll set, given the `count` posted calls. */
static bool membership_is(const struct slot *slot, uint32_t count, uint32_t fd, bool member)
{
    for (const struct slot_posted *earlier = slot->posted + count; earlier-- > slot->posted;)
        if (!earlier->is_lock && earlier->fd == (int)fd)
            return (earlier->operation != EPOLL_CTL_DEL) == member;
    return is_set(member ? slot->postable.members : slot->postable.former_members, fd);
}

static bool describe_epoll_change(const struct slot *slot, uint32_t count, struct slot_posted *out)
{
    const uint64_t *arg = slot->registers.arg;
    int operation = (int)arg[1];
    struct epoll_event event = {0};
    if (operation != EPOLL_CTL_DEL) {
        if ((operation != EPOLL_CTL_ADD && operation != EPOLL_CTL_MOD) || !slot->covered[0])
            return false;
        __builtin_memcpy(&event, slot->small, sizeof(event));
    }
    *out = (struct slot_posted){
        .operation = (short)operation, .fd = (int)arg[2], .events = event.events, .data = event.data};
    return (int)arg[0] == slot->postable.epoll_fd && !(event.events & EPOLLEXCLUSIVE) &&
           membership_is(slot, count, (uint32_t)arg[2], operation != EPOLL_CTL_ADD);
}

static bool describe_lock(const struct slot *slot, struct slot_posted *out)
{
    const uint64_t *arg = slot->registers.arg;
    struct flock lock;
    if ((int)arg[0] != slot->postable.lock_fd || ((int)arg[1] != F_SETLK && (int)arg[1] != F_SETLKW) ||
        !slot->covered[0])
        return false;
    __builtin_memcpy(&lock, slot->small, sizeof(lock));
    /* Only a range that counts from the start of the file. */
    if (lock.l_whence || lock.l_start < 0 || lock.l_len < 0 || lock.l_len > INT64_MAX - lock.l_start)
        return false;
    *out = (struct slot_posted){.is_lock = true,
                                .operation = lock.l_type,
                                .first = lock.l_start,
                                .last = lock.l_len ? lock.l_start + lock.l_len - 1 : INT64_MAX};
    return lock.l_type == F_RDLCK || lock.l_type == F_WRLCK || lock.l_type == F_UNLCK;
}

bool post_call(struct slot *slot)
{
    uint32_t cache = LOAD(slot->cache), count = cache >> SLOT_POSTED_SHIFT;
    uint64_t number = slot->registers.number;
    /* The sentry applies a deferred close last, so no call may be posted after one. */
    if (!(cache & SLOT_MAY_POST) || cache & SLOT_HAS_CLOSED || count >= SLOT_POSTED_CALLS ||
        (int)slot->registers.arg[0] < 0)
        return false;
    struct slot_posted *next = &slot->posted[count];
    if (number == __NR_epoll_ctl ? !describe_epoll_change(slot, count, next)
                                 : number != __NR_fcntl || !describe_lock(slot, next))
        return false;
    slot->result = 0;
    return cached_answer_commit(slot, cache, cache + (1U << SLOT_POSTED_SHIFT));
}
