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

static void forget_members(struct slot_postable *allowed)
{
    memset(allowed->members, 0, sizeof(allowed->members));
    memset(allowed->former_members, 0, sizeof(allowed->former_members));
}

void posting_forget_closed(struct task *task)
{
    struct task_posting *posting = &task->cache.posting;
    struct fd_table *table = task->files;
    if (posting->table_version == table->version)
        return;
    posting->table_version = table->version;
    for (size_t i = 0; posting->epoll.id && i < ARRAY_SIZE(table->closed); i++) {
        posting->allowed.members[i] &= ~table->closed[i];
        posting->allowed.former_members[i] &= ~table->closed[i];
    }
    posting->credits.streams &= ~table->closed[0];
    memset(table->closed, 0, sizeof(table->closed));
}

void posting_forget_descriptors(struct task *task)
{
    task->cache.posting.epoll.id = 0;
    credits_forget(task);
}

void posting_note_epoll(struct task *task, struct cached_file epoll, int operation, int fd, uint32_t events)
{
    struct task_posting *posting = &task->cache.posting;
    struct slot_postable *allowed = &posting->allowed;
    posting_forget_closed(task);
    uint64_t version = epoll_version(cached_file_get(task, epoll));
    if (posting->epoll.id != epoll.id || version != posting->epoll_version + 1)
        forget_members(allowed);
    posting->epoll = epoll;
    posting->epoll_version = version;
    if (fd >= SLOT_EPOLL_FDS)
        return;
    uint64_t bit = 1ULL << fd % 64;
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
    return epoll && epoll->references == 1 && list_empty(&epoll->dependents) &&
           epoll_version(epoll) == posting->epoll_version && profile_always_allows(SYS_epoll_ctl);
}

static bool may_post_locks(const struct task *task)
{
    const struct file *file = cached_file_get(task, task->cache.posting.locked);
    return file && file_is_readable(file) && file_is_writable(file) && profile_always_allows(SYS_fcntl) &&
           lock_is_uncontended(file, task->files, SLOT_POSTED_CALLS);
}

bool posting_allow(struct task *task, bool may_change_files)
{
    struct task_posting *posting = &task->cache.posting;
    struct slot_postable *allowed = &posting->allowed;
    if (!memory_reserve(RESERVED_BYTES))
        return false;
    posting_forget_closed(task);
    allowed->epoll_fd = posting->epoll.id && may_post_to_epoll(task) ? posting->epoll.fd : -1;
    allowed->lock_fd = posting->locked.id && may_post_locks(task) ? posting->locked.fd : -1;
    bool has_credit = credits_give(task, may_change_files);
    posting->is_open = has_credit || allowed->epoll_fd >= 0 || allowed->lock_fd >= 0;
    posting->applied = 0;
    if (posting->is_open)
        thread_allow_posting(&task->thread, allowed);
    else
        memory_release(RESERVED_BYTES);
    return posting->is_open;
}

static int apply_to_epoll(struct task *task, const struct slot_posted *posted)
{
    struct task_posting *posting = &task->cache.posting;
    struct file *epoll = cached_file_get(task, posting->epoll), *target = task_peek_file(task, posted->fd);
    struct epoll_event event = {(uint32_t)posted->values[0], {.u64 = (uint64_t)posted->values[1]}};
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
    off_t first = posted->values[0], last = posted->values[1];
    if (posting->allowed.lock_fd < 0 || !file || first < 0 || last < first ||
        (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK))
        return -EINVAL;
    const void *blocker;
    struct lock_request request = {task->files, false, task->process->pid, type, first, last};
    return lock_set(file, &request, &blocker);
}

static int apply(struct task *task, const struct slot_posted *posted)
{
    if (posted->number != SYS_fcntl && posted->number != SYS_epoll_ctl)
        return credits_apply(task, posted);
    int err = posted->number == SYS_fcntl ? apply_lock(task, posted) : apply_to_epoll(task, posted);
    /* Any other error is that of an entry which the guest has forged. */
    return err == -ENOMEM || err == -ENOLCK ? err : 0;
}

static bool apply_up_to(struct task *task, size_t count)
{
    struct task_posting *posting = &task->cache.posting;
    size_t before = posting->applied;
    struct slot_posted posted;
    if (before >= MIN(count, SLOT_POSTED_CALLS))
        return false;
    memory_release(RESERVED_BYTES);
    while (posting->applied < MIN(count, SLOT_POSTED_CALLS)) {
        int err = thread_read_posted(&task->thread, posting->applied++, &posted) ? apply(task, &posted) : 0;
        if (err) {
            failure_kill(task, "the sentry could not complete a call that it was sure of", err);
            posting->applied = SLOT_POSTED_CALLS;
        }
    }
    memory_charge(RESERVED_BYTES);
    return true;
}

bool posting_collect(struct task *task)
{
    return task->cache.posting.is_open && apply_up_to(task, thread_count_posted(&task->thread));
}

void posting_end(struct task *task, size_t count)
{
    apply_up_to(task, count);
    task->cache.posting.is_open = false;
    memory_release(RESERVED_BYTES);
}
