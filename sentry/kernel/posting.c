#include "sentry/kernel/posting.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "sentry/fastpath/stub_cache.h"
#include "sentry/kernel/descriptors.h"
#include "sentry/kernel/failure.h"
#include "sentry/kernel/seccomp/profile.h"
#include "sentry/vfs/epoll.h"
#include "sentry/vfs/lock.h"

/* Set aside from the sentry's budget while a stub may post, so that a full queue finds memory. */
#define RESERVED_BYTES (SLOT_POSTED_CALLS * 512UL)

_Static_assert(SLOT_EPOLL_FDS == FD_TABLE_TRACKED, "each known member is forgotten when it is closed");

struct file *cached_file_get(const struct task *task, struct cached_file cached)
{
    const struct fd_entry *entry = fd_table_entry(task->files, cached.fd);
    return entry && entry->file->id == cached.id ? entry->file : NULL;
}

static void forget_members(struct slot_postable *allowed)
{
    memset(allowed->members, 0, sizeof(allowed->members));
    memset(allowed->former_members, 0, sizeof(allowed->former_members));
}

static void forget_closed(struct task *task)
{
    struct slot_postable *allowed = &task->cache.posting.allowed;
    for (size_t i = 0; i < ARRAY_SIZE(allowed->members); i++) {
        allowed->members[i] &= ~task->files->closed[i];
        allowed->former_members[i] &= ~task->files->closed[i];
    }
    memset(task->files->closed, 0, sizeof(task->files->closed));
}

void posting_note_epoll(struct task *task, struct cached_file epoll, int operation, int fd, uint32_t events)
{
    struct task_posting *posting = &task->cache.posting;
    struct slot_postable *allowed = &posting->allowed;
    /* The record of closes is the table's, so only a task that has the table to itself can use it up. */
    if (task->files->references > 1)
        return;
    uint64_t version = epoll_version(cached_file_get(task, epoll));
    if (posting->epoll.id != epoll.id || version != posting->epoll_version + 1)
        forget_members(allowed);
    posting->epoll = epoll;
    posting->epoll_version = version;
    if (fd >= SLOT_EPOLL_FDS)
        return;
    uint64_t bit = 1ULL << fd % 64;
    task->files->closed[fd / 64] &= ~bit;
    allowed->members[fd / 64] &= ~bit;
    allowed->former_members[fd / 64] &= ~bit;
    /* Adding a set can make a loop, and an exclusive member cannot be modified. */
    if (!file_is_epoll(task_peek_file(task, fd)) && !(events & EPOLLEXCLUSIVE))
        (operation == EPOLL_CTL_DEL ? allowed->former_members : allowed->members)[fd / 64] |= bit;
}

void posting_note_lock(struct task *task, struct cached_file locked)
{
    task->cache.posting.locked = locked;
}

static bool may_post_to_epoll(struct task *task)
{
    const struct task_posting *posting = &task->cache.posting;
    const struct file *epoll = cached_file_get(task, posting->epoll);
    if (!epoll || epoll->references > 1 || !list_empty(&epoll->dependents) ||
        epoll_version(epoll) != posting->epoll_version || !profile_always_allows(SYS_epoll_ctl))
        return false;
    forget_closed(task);
    return true;
}

static bool may_post_locks(const struct task *task)
{
    const struct file *file = cached_file_get(task, task->cache.posting.locked);
    return file && file_is_readable(file) && file_is_writable(file) && profile_always_allows(SYS_fcntl) &&
           lock_is_uncontended(file, task->files, SLOT_POSTED_CALLS);
}

bool posting_allow(struct task *task)
{
    struct task_posting *posting = &task->cache.posting;
    struct slot_postable *allowed = &posting->allowed;
    allowed->epoll_fd = posting->epoll.id && may_post_to_epoll(task) ? posting->epoll.fd : -1;
    allowed->lock_fd = posting->locked.id && may_post_locks(task) ? posting->locked.fd : -1;
    if ((allowed->epoll_fd < 0 && allowed->lock_fd < 0) || !memory_reserve(RESERVED_BYTES))
        return false;
    thread_allow_posting(&task->thread, allowed);
    return true;
}

static int apply_to_epoll(struct task *task, const struct slot_posted *posted)
{
    struct task_posting *posting = &task->cache.posting;
    struct file *epoll = cached_file_get(task, posting->epoll), *target = task_peek_file(task, posted->fd);
    struct epoll_event event = {posted->events, {.u64 = posted->data}};
    if (posting->allowed.epoll_fd < 0 || !epoll || !target)
        return -EBADF;
    int err = epoll_control(&task->caller, epoll, posted->operation, posted->fd, target, event);
    if (!err)
        posting_note_epoll(task, posting->epoll, posted->operation, posted->fd, event.events);
    return err;
}

static int apply_lock(struct task *task, const struct slot_posted *posted)
{
    const struct task_posting *posting = &task->cache.posting;
    struct file *file = cached_file_get(task, posting->locked);
    short type = posted->operation;
    if (posting->allowed.lock_fd < 0 || !file || posted->first < 0 || posted->last < posted->first ||
        (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK))
        return -EINVAL;
    const void *blocker;
    struct lock_request request = {task->files, false, task->process->pid, type, posted->first, posted->last};
    return lock_set(file, &request, &blocker);
}

void posting_apply(struct task *task, size_t count)
{
    struct slot_posted posted;
    memory_release(RESERVED_BYTES);
    for (size_t i = 0; i < count && thread_read_posted(&task->thread, i, &posted); i++) {
        int err = posted.is_lock ? apply_lock(task, &posted) : apply_to_epoll(task, &posted);
        /* Any other error is that of an entry which the guest has forged. */
        if (err == -ENOMEM || err == -ENOLCK) {
            failure_kill(task, "the sentry has no memory for a call that it was sure of", err);
            return;
        }
    }
}
