#include "sentry/kernel/credits.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "sentry/arch/cycles.h"
#include "sentry/fastpath/stub_cache.h"
#include "sentry/kernel/descriptors.h"
#include "sentry/kernel/file_owner.h"
#include "sentry/kernel/seccomp/profile.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

/* Each call looks into the slot of each. */
#define MAX_HOLDERS 8
/* Credits are withdrawn once less of the sentry's budget is left, so that a full queue finds memory. */
#define SPARE_MEMORY (8 * MIB)
/* A posted change has the time of its credit, and Linux's timestamps can be a tick old too. */
#define FILE_CREDIT_LASTS MILLISECOND

static struct list holders = LIST_INIT(holders);
static size_t holder_count;
/* The task that may post changes to regular files. */
static struct task *file_holder;
static bool is_changing_file;

static struct task_credits *credits_of(struct task *task)
{
    return &task->cache.posting.credits;
}

static uint64_t bit_of(int fd)
{
    return (unsigned)fd < SLOT_KNOWN_FDS ? 1ULL << fd : 0;
}

static void forbid_posting(struct task *task)
{
    if (task->cache.posting.is_open)
        thread_forbid_posting(&task->thread);
}

void credits_forget(struct task *task)
{
    struct task_credits *credits = credits_of(task);
    credits->streams = credits->peeked.id = 0;
    if (file_holder == task)
        file_holder = NULL;
    holder_count -= !list_empty(&credits->link);
    list_remove(&credits->link);
}

static void recall(struct task *task)
{
    forbid_posting(task);
    posting_collect(task);
}

void credits_recall_files(void)
{
    struct task *task = file_holder;
    if (!task || is_changing_file)
        return;
    file_holder = NULL;
    recall(task);
}

void credits_revoke(void)
{
    list_for_each_safe (task, &holders, struct task, cache.posting.credits.link) {
        struct task_credits *credits = credits_of(task);
        if (credits->streams || credits->peeked.id)
            forbid_posting(task);
        credits->streams = credits->peeked.id = 0;
    }
}

bool credits_collect(bool ends_posting)
{
    bool any = false;
    ends_posting |= holder_count && !memory_fits(SPARE_MEMORY);
    list_for_each_safe (task, &holders, struct task, cache.posting.credits.link) {
        if (ends_posting)
            forbid_posting(task);
        any |= posting_collect(task);
    }
    return any;
}

static void note_file(struct task_credits *credits, struct cached_file file)
{
    if (credits->files[0].id != file.id)
        memmove(credits->files + 1, credits->files, sizeof(credits->files) - sizeof(file));
    credits->files[0] = file;
}

static void take_stream(struct task *task, int fd, struct file *file)
{
    bool is_same = file->credited.tid == task->tid && file->credited.fd == fd;
    struct task *before = is_same || !file->credited.tid ? NULL : task_find(file->credited.tid);
    struct task_credits *theirs = before ? credits_of(before) : NULL;
    if (theirs && (theirs->streams & bit_of(file->credited.fd) || theirs->peeked.id == file->id)) {
        recall(before);
        theirs->streams &= ~bit_of(file->credited.fd);
        theirs->peeked.id = 0;
    }
    file->credited.tid = task->tid;
    file->credited.fd = fd;
}

void credits_note_writer(struct task *task, int fd, struct file *file)
{
    struct task_credits *credits = credits_of(task);
    if (!file->ops->credit)
        return;
    if (S_ISREG(file->inode->mode)) {
        note_file(credits, (struct cached_file){fd, file->id});
        return;
    }
    take_stream(task, fd, file);
    /* A sibling may have given the number to another file while this call waited. */
    if (task_peek_file(task, fd) != file)
        return;
    posting_forget_closed(task);
    credits->streams |= bit_of(fd);
    credits->used |= bit_of(fd);
    credits->sockets =
        S_ISSOCK(file->inode->mode) ? credits->sockets | bit_of(fd) : credits->sockets & ~bit_of(fd);
}

void credits_note_reader(struct task *task, int fd, struct file *file, size_t size)
{
    struct task_credits *credits = credits_of(task);
    if (!file->ops->peek || file_is_writable(file))
        return;
    take_stream(task, fd, file);
    credits->peeked = (struct cached_file){fd, file->id};
    credits->peeked_start = credits->peeked_end = 0;
    credits->wanted = size;
}

/* A watcher has to hear of a change before the call returns, as has the owner of a stream with O_ASYNC. */
static bool is_watched(const struct file *file)
{
    const struct dentry *parent = file->path.dentry->parent;
    return watches_of(file->inode) || (parent && watches_of(parent->inode));
}

static void give_for_streams(struct task *task, struct slot_credited *out)
{
    struct task_credits *credits = credits_of(task);
    for (uint64_t left = credits->used & credits->streams; left; left &= left - 1) {
        int fd = __builtin_ctzll(left);
        const struct file *file = task_peek_file(task, fd);
        size_t room = is_watched(file) ? 0 : file->ops->credit(file);
        thread_set_credit(&task->thread, fd, (struct slot_credit){.room = (uint32_t)room});
        if (!room)
            credits->streams &= ~bit_of(fd);
    }
    credits->used = 0;
    out->streams = credits->streams;
    out->sockets = profile_always_allows(SYS_sendto) ? credits->streams & credits->sockets : 0;
}

/* Copies as many reads of the latest one's size as the pipe holds and the stub can post. */
static void peek(struct task *task, struct file *file)
{
    struct task_credits *credits = credits_of(task);
    size_t reads = MIN(MIN(file->ops->credit(file), SLOT_PEEKED_BYTES) / credits->wanted, SLOT_POSTED_CALLS);
    struct io io = io_for_local(thread_peek_buffer(&task->thread), reads * credits->wanted);
    if (reads && !is_watched(file) && file->ops->peek(file, &io) > 0)
        credits->peeked_end = io.done;
    credits->wanted = 0;
}

static void give_for_reads(struct task *task, struct slot_credited *out)
{
    struct task_credits *credits = credits_of(task);
    struct file *file = credits->peeked.id ? cached_file_get(task, credits->peeked) : NULL;
    if (file && credits->wanted && profile_always_allows(SYS_read))
        peek(task, file);
    if (!file || credits->peeked_start == credits->peeked_end) {
        credits->peeked.id = 0;
        return;
    }
    out->peeked_fd = credits->peeked.fd;
    out->peeked_start = (uint32_t)credits->peeked_start;
    out->peeked_end = (uint32_t)credits->peeked_end;
}

static void give_for_file(struct task *task, int fd, const struct file *file, struct slot_credited *out)
{
    const struct creds *creds = &task->caller.creds;
    size_t room = file->references > 1 || is_watched(file) ? 0 : file->ops->credit(file);
    if (!room || !bit_of(fd) || permission_check_writable_mount(&file->path))
        return;
    thread_set_credit(&task->thread, fd, (struct slot_credit){(uint32_t)room, (uint32_t)file->inode->size});
    out->files |= bit_of(fd);
    if (permission_is_owner(creds, file->inode) && profile_always_allows(SYS_fchmod) &&
        profile_always_allows(SYS_utimensat))
        out->owned_files |= bit_of(fd);
    if (creds_capable(creds, CAP_CHOWN) && creds_capable(creds, CAP_FOWNER) &&
        profile_always_allows(SYS_fchown))
        out->chownable_files |= bit_of(fd);
}

static void give_for_files(struct task *task, struct slot_credited *out)
{
    struct task_credits *credits = credits_of(task);
    const struct inode *given = NULL;
    /* A task that has this credit keeps it until this one changes a file. */
    if (file_holder || task->process->limits[RLIMIT_FSIZE].rlim_cur != RLIM_INFINITY ||
        !profile_always_allows(SYS_pwrite64))
        return;
    for (size_t i = 0; i < FILE_MAX_CREDITED; i++) {
        const struct file *file = credits->files[i].id ? cached_file_get(task, credits->files[i]) : NULL;
        if (!file || file->inode == given)
            continue;
        give_for_file(task, credits->files[i].fd, file, out);
        given = file->inode;
    }
    if (!out->files)
        return;
    out->files_until = cycles_read() + cycles_in(FILE_CREDIT_LASTS);
    credits->given_at = inode_now();
    file_holder = task;
}

static void become_latest_holder(struct task *task)
{
    struct task_credits *credits = credits_of(task);
    holder_count += list_empty(&credits->link);
    list_remove(&credits->link);
    list_append(&holders, &credits->link);
    if (holder_count <= MAX_HOLDERS)
        return;
    struct task *oldest = container_of(holders.next, struct task, cache.posting.credits.link);
    recall(oldest);
    credits_forget(oldest);
}

bool credits_give(struct task *task, bool may_change_files)
{
    struct slot_credited *credited = &task->cache.posting.allowed.credited;
    *credited = (struct slot_credited){.peeked_fd = -1};
    if (file_holder == task)
        file_holder = NULL;
    if (platform_is_holding() || !memory_fits(SPARE_MEMORY) || !profile_always_allows(SYS_write))
        return false;
    if (poller_is_polling() && !file_owner_exists()) {
        give_for_streams(task, credited);
        give_for_reads(task, credited);
    }
    if (may_change_files)
        give_for_files(task, credited);
    if (!credited->streams && !credited->files && credited->peeked_fd < 0)
        return false;
    become_latest_holder(task);
    return true;
}

static int write_posted(struct task *task, struct file *file, const struct slot_posted *posted)
{
    struct io io =
        io_for_local(thread_posted_bytes(&task->thread, posted), posted->bytes_end - posted->bytes_start);
    struct io_counts counts = task->io_counts;
    ssize_t written = file_write(&task->caller, file, &io,
                                 posted->number == SYS_pwrite64 ? &(off_t){posted->values[0]} : NULL);
    if (posted->number == SYS_sendto)
        task->io_counts = counts;
    return written < 0 ? (int)written : io.left ? -ENOSPC : 0;
}

static int apply_to_stream(struct task *task, struct file *file, const struct slot_posted *posted)
{
    credits_of(task)->used |= bit_of(posted->fd);
    /* The reader has closed while the call was being posted, which then counts as the earlier of the two. */
    if (file_poll(&task->caller, file) & (EPOLLERR | EPOLLHUP))
        return 0;
    return write_posted(task, file, posted);
}

static ssize_t discard(struct io *io, enum guest_direction direction, struct iovec local)
{
    return (ssize_t)local.iov_len;
}

static int apply_read(struct task *task, struct file *file, const struct slot_posted *posted)
{
    struct task_credits *credits = credits_of(task);
    if (posted->peeked_end <= credits->peeked_start || posted->peeked_end > credits->peeked_end)
        return -EINVAL;
    struct io io = {.move = discard, .left = posted->peeked_end - credits->peeked_start};
    credits->peeked_start = posted->peeked_end;
    file_read(&task->caller, file, &io, NULL);
    return io.left ? -EIO : 0;
}

static int apply_to_file(struct task *task, struct file *file, const struct slot_posted *posted)
{
    const struct slot_credited *credited = &task->cache.posting.allowed.credited;
    const int64_t *values = posted->values;
    uint64_t bit = bit_of(posted->fd);
    switch (posted->number) {
    case SYS_fchmod:
        return credited->owned_files & bit ? vfs_chmod(&task->caller, &file->path, (mode_t)values[0])
                                           : -EPERM;
    case SYS_fchown:
        return credited->chownable_files & bit
                   ? vfs_chown(&task->caller, &file->path, (uid_t)values[0], (gid_t)values[1])
                   : -EPERM;
    case SYS_utimensat: {
        const struct timespec times[2] = {{values[0], values[1]}, {values[2], values[3]}};
        return credited->owned_files & bit ? vfs_set_times(&task->caller, &file->path, times) : -EPERM;
    }
    default:
        return write_posted(task, file, posted);
    }
}

int credits_apply(struct task *task, const struct slot_posted *posted)
{
    const struct slot_credited *credited = &task->cache.posting.allowed.credited;
    struct file *file = task_peek_file(task, posted->fd);
    if (posted->number == SYS_read)
        return file && posted->fd == credited->peeked_fd ? apply_read(task, file, posted) : -EBADF;
    if (file && credited->streams & bit_of(posted->fd))
        return apply_to_stream(task, file, posted);
    if (!file || !(credited->files & bit_of(posted->fd)))
        return -EBADF;
    is_changing_file = true;
    inode_fix_time(&credits_of(task)->given_at);
    cacheability_note_change();
    int err = apply_to_file(task, file, posted);
    inode_fix_time(NULL);
    is_changing_file = false;
    return err;
}
