/* Queueing a call that is sure to succeed (sentry/kernel/posting.h), in place of waiting for its answer. */
#include <asm/unistd.h>
#include <linux/eventpoll.h>
#include <linux/time_types.h>

#include "sentry/stub/resident.h"

/* The kernel's headers keep these from programs. */
#define MSG_DONTWAIT 0x40
#define MSG_NOSIGNAL 0x4000
#define NANOSECONDS_PER_SECOND 1000000000
#define UTIME_NOW ((1 << 30) - 1)
#define UTIME_OMIT ((1 << 30) - 2)

static bool is_set(const uint64_t *fds, uint32_t fd)
{
    return fd < SLOT_EPOLL_FDS && fds[fd / 64] >> fd % 64 & 1;
}

/* Whether the descriptor is known to be, or not to be, in the epoll set, given the `count` posted calls. */
static bool membership_is(const struct slot *slot, uint32_t count, uint32_t fd, bool member)
{
    for (const struct slot_posted *earlier = slot->posted + count; earlier-- > slot->posted;)
        if (earlier->number == __NR_epoll_ctl && earlier->fd == (int)fd)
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
    out->operation = (short)operation;
    out->fd = (int)arg[2];
    out->values[0] = event.events;
    out->values[1] = (int64_t)event.data;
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
    out->operation = lock.l_type;
    out->values[0] = lock.l_start;
    out->values[1] = lock.l_len ? lock.l_start + lock.l_len - 1 : INT64_MAX;
    return lock.l_type == F_RDLCK || lock.l_type == F_WRLCK || lock.l_type == F_UNLCK;
}

static bool is_among(const struct slot_posted *call, uint64_t fds)
{
    return call->fd < SLOT_KNOWN_FDS && fds >> call->fd & 1;
}

static bool is_among_files(const struct slot *slot, const struct slot_posted *call, uint64_t fds)
{
    return is_among(call, fds) && cycles_read() < slot->postable.credited.files_until;
}

/* If the call is then not posted after all, the credit is only smaller than it need be. */
static bool take_bytes(struct slot *slot, struct slot_posted *out)
{
    uint64_t size = slot->registers.arg[2];
    struct slot_credit *credit = &slot->credits[out->fd];
    if (!size || size > credit->room || size > SLOT_POSTED_BYTES - out->bytes_start)
        return false;
    stub_copy(slot->posted_bytes + out->bytes_start, (const void *)slot->registers.arg[1], size);
    credit->room -= (uint32_t)size;
    out->bytes_end += (uint32_t)size;
    return true;
}

static bool describe_write(struct slot *slot, struct slot_posted *out)
{
    const struct slot_credited *credited = &slot->postable.credited;
    const uint64_t *arg = slot->registers.arg;
    bool allowed;
    if (out->number == __NR_sendto)
        allowed =
            is_among(out, credited->sockets) && !((int)arg[3] & ~(MSG_DONTWAIT | MSG_NOSIGNAL)) && !arg[4];
    else if (out->number == __NR_pwrite64)
        allowed = is_among_files(slot, out, credited->files) && arg[3] <= slot->credits[out->fd].end;
    else
        allowed = is_among(out, credited->streams) || is_among_files(slot, out, credited->files);
    out->values[0] = (int64_t)arg[3];
    return allowed && take_bytes(slot, out);
}

/* A shorter read is not certain, since more may have come. */
static bool describe_read(const struct slot *slot, struct slot_posted *out)
{
    const struct slot_credited *credited = &slot->postable.credited;
    uint64_t size = slot->registers.arg[2];
    if (out->fd != credited->peeked_fd || !size || size > credited->peeked_end - out->peeked_end)
        return false;
    stub_copy((void *)slot->registers.arg[1], slot->peeked + out->peeked_end, size);
    out->peeked_end += (uint32_t)size;
    return true;
}

static bool is_valid_nanoseconds(int64_t value)
{
    return (uint64_t)value < NANOSECONDS_PER_SECOND || value == UTIME_NOW || value == UTIME_OMIT;
}

/* Only the form that futimens() uses, with times of which at least one is to change. */
static bool describe_times(const struct slot *slot, struct slot_posted *out)
{
    const uint64_t *arg = slot->registers.arg;
    if (arg[1] || !arg[2] || (int)arg[3] || !is_among_files(slot, out, slot->postable.credited.owned_files))
        return false;
    stub_copy(out->values, (const void *)arg[2], 2 * sizeof(struct __kernel_timespec));
    return is_valid_nanoseconds(out->values[1]) && is_valid_nanoseconds(out->values[3]) &&
           (out->values[1] != UTIME_OMIT || out->values[3] != UTIME_OMIT);
}

static bool describe(struct slot *slot, uint32_t count, bool may_copy, struct slot_posted *out)
{
    const struct slot_credited *credited = &slot->postable.credited;
    const uint64_t *arg = slot->registers.arg;
    out->number = (uint16_t)slot->registers.number;
    out->fd = (int)arg[0];
    out->bytes_start = out->bytes_end = count ? out[-1].bytes_end : 0;
    out->peeked_end = count ? out[-1].peeked_end : credited->peeked_start;
    out->values[0] = (int64_t)arg[1];
    out->values[1] = (int64_t)arg[2];
    switch (out->number) {
    case __NR_epoll_ctl:
        return describe_epoll_change(slot, count, out);
    case __NR_fcntl:
        return describe_lock(slot, out);
    case __NR_read:
        return may_copy && describe_read(slot, out);
    case __NR_write:
    case __NR_pwrite64:
    case __NR_sendto:
        return may_copy && describe_write(slot, out);
    case __NR_fchmod:
        return is_among_files(slot, out, credited->owned_files);
    case __NR_fchown:
        return is_among_files(slot, out, credited->chownable_files);
    case __NR_utimensat:
        return may_copy && describe_times(slot, out);
    default:
        return false;
    }
}

bool post_call(struct slot *slot, bool may_copy)
{
    uint32_t cache = LOAD(slot->cache), count = cache >> SLOT_POSTED_SHIFT;
    struct slot_posted *next = slot->posted + count;
    /* The sentry applies a deferred close last, so no call may be posted after one. */
    if (!(cache & SLOT_MAY_POST) || cache & SLOT_HAS_CLOSED || count >= SLOT_POSTED_CALLS ||
        (int)slot->registers.arg[0] < 0 || !describe(slot, count, may_copy, next))
        return false;
    slot->result =
        next->number == __NR_read ? (int64_t)slot->registers.arg[2] : next->bytes_end - next->bytes_start;
    /* The call may change the attributes that are cached. */
    if (!cached_answer_commit(slot, cache, (cache & ~SLOT_MAY_STAT) + (1U << SLOT_POSTED_SHIFT)))
        return false;
    if (next->number == __NR_pwrite64 && next->values[0] + slot->result > slot->credits[next->fd].end)
        slot->credits[next->fd].end = (uint32_t)(next->values[0] + slot->result);
    return true;
}
