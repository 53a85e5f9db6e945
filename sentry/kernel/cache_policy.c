#include "sentry/kernel/cache_policy.h"

#include <errno.h>
#include <sys/syscall.h>

#include "sentry/fastpath/stub_cache.h"
#include "sentry/kernel/seccomp/profile.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/watch.h"

/* Larger reads cost more in copying than in calls. */
#define SMALL_READ_BYTES (SLOT_AHEAD_BYTES / 4)

static struct list holders = LIST_INIT(holders);
/* Whether any answer or bytes have been granted since the last were made void. */
static bool any_to_void;

static void void_all(void)
{
    if (any_to_void)
        list_for_each (task, &holders, struct task, grants.link)
            thread_void_grants(&task->thread);
    any_to_void = false;
}

static void enlist(struct task *task)
{
    if (!list_empty(&task->grants.link))
        return;
    list_append(&holders, &task->grants.link);
    steady.changed = void_all;
}

static void expect_voiding(struct task *task)
{
    enlist(task);
    any_to_void = true;
}

static struct file *file_at(const struct task *task, struct granted_file granted)
{
    const struct fd_entry *entry = fd_table_entry(task->files, granted.fd);
    return entry && entry->file->id == granted.id ? entry->file : NULL;
}

void grants_settle(struct task *task)
{
    struct task_grants *grants = &task->grants;
    unsigned out = grants->out;
    if (!out)
        return;
    grants->out = 0;
    struct descriptor_uses uses = thread_recall_descriptors(&task->thread);
    struct file *reading = out & SLOT_MAY_READ ? file_at(task, grants->reading) : NULL;
    off_t position = grants->start + MIN((off_t)uses.position, grants->end - grants->start);
    if (reading && position > reading->offset)
        reading->offset = position;
    task->caller.counts->reads += uses.reads;
    task->caller.counts->bytes_read += uses.bytes_read;
    if (out & SLOT_MAY_CLOSE && uses.closed && file_at(task, grants->latest))
        fd_table_close(task->files, grants->latest.fd);
}

void grants_forget(struct task *task)
{
    grants_settle(task);
    list_remove(&task->grants.link);
}

void grants_end_all(void)
{
    steady_note_change();
    list_for_each_safe (task, &holders, struct task, grants.link)
        grants_forget(task);
}

void grants_begin_call(struct task *task, bool quiet)
{
    if (quiet)
        grants_settle(task);
    else
        grants_end_all();
    task->grants.opened = false;
    task->grants.wanted_ahead = 0;
    bool wanted = thread_asks_again(&task->thread) && profile_always_allows(task->thread.call.number);
    steady.answer = wanted ? STEADY_LASTING : STEADY_NOT;
}

/* A file that only stores things, that only the sentry can change, and at which nobody is looking. */
static bool is_plain(const struct file *file)
{
    struct dentry *dentry = file->path.dentry;
    return (S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode)) &&
           steady_holds(dentry, ASPECT_CONTENTS) && !(file->flags & O_PATH) && !file->inode->attachments &&
           list_empty(&file->dependents) && !dentry->unlinked &&
           !(dentry->parent && watches_of(dentry->parent->inode));
}

void grants_note_open(struct task *task, int fd, const struct file *file)
{
    task->grants.latest = (struct granted_file){fd, file->id};
    task->grants.opened = true;
}

void grants_note_read(struct task *task, int fd, const struct file *file, off_t start, size_t size)
{
    struct task_grants *grants = &task->grants;
    if (!S_ISREG(file->inode->mode) || size > SMALL_READ_BYTES)
        return;
    /* Twice as much each time, for a thread that has come to the end of what it had. */
    size_t before = (size_t)(grants->end - grants->start);
    size_t wanted = start + (off_t)size > grants->end ? 2 * MAX(before, size) : size;
    if (grants->reading.id == file->id && grants->changes == steady.changes && start >= grants->start &&
        start <= grants->end)
        grants->wanted_ahead = MIN(MAX(wanted, PAGE_BYTES), SLOT_AHEAD_BYTES);
    grants->reading = (struct granted_file){fd, file->id};
    grants->start = start;
    grants->end = start + (off_t)size;
    grants->changes = steady.changes;
    grants->read_ahead = false;
}

/* From where the latest read began, since programs come back to a file's header or to a page of its index. */
static void read_ahead(struct task *task, struct file *file)
{
    struct task_grants *grants = &task->grants;
    if (grants->start > INT64_MAX - SLOT_AHEAD_BYTES)
        return;
    steady.answer = STEADY_LASTING;
    struct io io = io_for_local(thread_room_for_bytes(&task->thread), grants->wanted_ahead);
    ssize_t size = file->ops->read(&task->caller, file, &io, grants->start);
    if (size <= 0 || steady.answer == STEADY_NOT)
        return;
    thread_grant_bytes(&task->thread, grants->start, (size_t)size, io.left);
    grants->end = grants->start + size;
    grants->read_ahead = true;
    expect_voiding(task);
}

static void choose_reading(struct task *task, struct descriptor_grants *chosen)
{
    struct task_grants *grants = &task->grants;
    struct file *file = grants->wanted_ahead || grants->read_ahead ? file_at(task, grants->reading) : NULL;
    if (!file || !is_plain(file) || !profile_always_allows(SYS_read) || !profile_always_allows(SYS_pread64))
        return;
    if (grants->wanted_ahead)
        read_ahead(task, file);
    grants->read_ahead &= grants->changes == steady.changes;
    if (!grants->read_ahead)
        return;
    chosen->what |= SLOT_MAY_PREAD;
    if (file->references > 1 || file->offset < grants->start || file->offset > grants->end)
        return;
    chosen->what |= SLOT_MAY_READ;
    chosen->position = (size_t)(file->offset - grants->start);
}

static void choose_latest(struct task *task, struct descriptor_grants *chosen)
{
    const struct file *file = file_at(task, task->grants.latest);
    if (!file || !is_plain(file))
        return;
    if (!file_is_writable(file) && profile_always_allows(SYS_close))
        chosen->what |= SLOT_MAY_CLOSE;
    struct stat status;
    if (task->grants.opened && profile_always_allows(SYS_fstat) && profile_always_allows(SYS_newfstatat) &&
        !vfs_stat(&file->path, &status)) {
        thread_grant_status(&task->thread, &status);
        chosen->what |= SLOT_MAY_STAT;
        expect_voiding(task);
    }
}

/* Not an error that comes of a shortage, or of the caller's memory or descriptors. */
static bool is_about_the_name(long result)
{
    return result >= 0 || result == -ENOENT || result == -ENOTDIR || result == -EINVAL;
}

void grants_end_call(struct task *task, long result)
{
    struct thread *thread = &task->thread;
    if (steady.answer != STEADY_NOT && is_about_the_name(result)) {
        thread_grant_answer(thread);
        expect_voiding(task);
    }
    steady_spoil_answer();

    /* A thread that shares its descriptors could have them closed or moved under it. */
    struct descriptor_grants chosen = {.latest = task->grants.latest.fd, .reading = task->grants.reading.fd};
    if (thread_takes_grants(thread) && task->files->references == 1) {
        choose_latest(task, &chosen);
        choose_reading(task, &chosen);
        steady_spoil_answer();
    }
    if (chosen.what) {
        task->grants.out = thread_grant_descriptors(thread, chosen);
        enlist(task);
    }
}
