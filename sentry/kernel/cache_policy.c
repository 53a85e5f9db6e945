#include "sentry/kernel/cache_policy.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/loop.h"
#include "sentry/fastpath/stub_cache.h"
#include "sentry/kernel/seccomp/profile.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/watch.h"

/* For larger reads, reading ahead costs more in copying than it saves in calls. */
#define SMALL_READ_BYTES (SLOT_AHEAD_BYTES / 4)

/* How long a file of the host's can stay open there after a deferred close, if no guest makes a call. */
#define HOST_CLOSE_DELAY (10 * MILLISECOND)

/* The one task whose stub may defer the close of a file of the host's. */
static struct task *host_closer;
static struct list caching_tasks = LIST_INIT(caching_tasks);
/* Whether any stub has been given a result, attributes or bytes since the last invalidation. */
static bool any_to_invalidate;

void stub_cache_invalidate_results(void)
{
    credits_recall_files();
    if (any_to_invalidate)
        list_for_each (task, &caching_tasks, struct task, cache.link)
            thread_invalidate_cache(&task->thread);
    any_to_invalidate = false;
}

static void track(struct task *task)
{
    if (list_empty(&task->cache.link))
        list_append(&caching_tasks, &task->cache.link);
}

static void note_cached_data(struct task *task)
{
    track(task);
    any_to_invalidate = true;
}

void stub_cache_settle(struct task *task)
{
    struct task_cache *cache = &task->cache;
    unsigned delegated = cache->delegated;
    if (host_closer == task)
        host_closer = NULL;
    if (!delegated)
        return;
    cache->delegated = 0;
    struct descriptor_uses uses = thread_recall_descriptors(&task->thread);
    struct file *reading = delegated & SLOT_MAY_READ ? cached_file_get(task, cache->reading) : NULL;
    off_t position = cache->start + MIN((off_t)uses.position, cache->end - cache->start);
    if (reading && position > reading->offset)
        reading->offset = position;
    task->caller.counts->reads += uses.reads;
    task->caller.counts->bytes_read += uses.bytes_read;
    if (delegated & SLOT_MAY_POST)
        posting_end(task, uses.posted);
    if (delegated & SLOT_MAY_CLOSE && uses.closed && cached_file_get(task, cache->latest))
        fd_table_close(task->files, cache->latest.fd);
}

void stub_cache_forget(struct task *task)
{
    stub_cache_settle(task);
    credits_forget(task);
    list_remove(&task->cache.link);
}

void stub_cache_settle_table(const struct task *task)
{
    if (task->files && task->files->latest_user)
        stub_cache_settle(task->files->latest_user);
}

void stub_cache_claim_table(struct task *task)
{
    struct task *before = task->files->latest_user;
    task->files->latest_user = task;
    task->cache.follows_own = before == task;
    if (before && before != task) {
        stub_cache_settle(before);
        posting_forget_descriptors(before);
    }
}

void stub_cache_leave_table(struct task *task)
{
    stub_cache_claim_table(task);
    stub_cache_forget(task);
    posting_forget_descriptors(task);
    task->files->latest_user = NULL;
}

void stub_cache_invalidate_all(void)
{
    cacheability_note_change();
    list_for_each_safe (task, &caching_tasks, struct task, cache.link)
        stub_cache_forget(task);
}

void stub_cache_begin_call(struct task *task, bool keeps_cache)
{
    stub_cache_claim_table(task);
    if (keeps_cache)
        stub_cache_settle(task);
    else
        stub_cache_invalidate_all();
    credits_collect(false);
    /* This call may tell the host of that close. */
    if (host_closer && thread_has_closed(&host_closer->thread))
        stub_cache_settle(host_closer);
    task->cache.opened = false;
    task->cache.wanted_ahead = 0;
    if (thread_repeats_lookup(&task->thread) && profile_always_allows(task->thread.call.number))
        cacheability_begin(&task->caller);
    else
        cacheability_forbid(&task->caller);
}

/* A regular file or directory that has no lock, lease, watch or other dependent. */
static bool is_plain(const struct file *file)
{
    const struct dentry *dentry = file->path.dentry;
    return (S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode)) && !(file->flags & O_PATH) &&
           !file->inode->attachments && list_empty(&file->dependents) && !dentry->unlinked &&
           !(dentry->parent && watches_of(dentry->parent->inode));
}

/* Whether only the sentry can change it. */
static bool is_own(const struct file *file)
{
    return cacheability_holds(file->path.dentry, ASPECT_CONTENTS);
}

void stub_cache_note_open(struct task *task, int fd, const struct file *file)
{
    task->cache.latest = (struct cached_file){fd, file->id};
    task->cache.opened = true;
}

void stub_cache_note_read(struct task *task, int fd, const struct file *file, off_t start, size_t size)
{
    struct task_cache *cache = &task->cache;
    if (!S_ISREG(file->inode->mode) || size > SMALL_READ_BYTES)
        return;
    /* The read-ahead doubles each time the thread reads past the end of it. */
    size_t before = (size_t)(cache->end - cache->start);
    size_t wanted = start + (off_t)size > cache->end ? 2 * MAX(before, size) : size;
    if (cache->reading.id == file->id && cache->generation == cacheability_generation() &&
        start >= cache->start && start <= cache->end)
        cache->wanted_ahead = MIN(MAX(wanted, PAGE_BYTES), SLOT_AHEAD_BYTES);
    cache->reading = (struct cached_file){fd, file->id};
    cache->start = start;
    cache->end = start + (off_t)size;
    cache->generation = cacheability_generation();
    cache->read_ahead = false;
}

/*
 * Reads ahead from where the latest read began, since programs come back to a file's header or to a page of
 * its index.
 */
static void read_ahead(struct task *task, struct file *file)
{
    struct task_cache *cache = &task->cache;
    if (cache->start > INT64_MAX - SLOT_AHEAD_BYTES)
        return;
    credits_recall_files();
    cacheability_begin(&task->caller);
    struct io io = io_for_local(thread_read_ahead_buffer(&task->thread), cache->wanted_ahead);
    ssize_t size = file->ops->read(&task->caller, file, &io, cache->start);
    if (!cacheability_end(&task->caller) || size <= 0)
        return;
    thread_cache_bytes(&task->thread, cache->start, (size_t)size, io.left);
    cache->end = cache->start + size;
    cache->read_ahead = true;
    note_cached_data(task);
}

static void choose_reading(struct task *task, struct cached_descriptors *chosen)
{
    struct task_cache *cache = &task->cache;
    struct file *file =
        cache->wanted_ahead || cache->read_ahead ? cached_file_get(task, cache->reading) : NULL;
    if (!file || !is_plain(file) || !is_own(file) || !profile_always_allows(SYS_read) ||
        !profile_always_allows(SYS_pread64))
        return;
    if (cache->wanted_ahead)
        read_ahead(task, file);
    cache->read_ahead &= cache->generation == cacheability_generation();
    if (!cache->read_ahead)
        return;
    chosen->what |= SLOT_MAY_PREAD;
    if (file->references > 1 || file->offset < cache->start || file->offset > cache->end)
        return;
    chosen->what |= SLOT_MAY_READ;
    chosen->position = (size_t)(file->offset - cache->start);
}

static void settle_host_closer(struct timer *unused)
{
    if (host_closer)
        stub_cache_settle(host_closer);
}

static void become_host_closer(struct task *task)
{
    static struct timer timer = {.expire = settle_host_closer};
    settle_host_closer(NULL);
    host_closer = task;
    if (!timer.armed)
        loop_arm(&timer, clock_now() + HOST_CLOSE_DELAY);
}

static void choose_close(struct task *task, const struct file *file, struct cached_descriptors *chosen)
{
    bool own = is_own(file);
    if ((!own && file_is_writable(file)) || !profile_always_allows(SYS_close))
        return;
    chosen->what |= SLOT_MAY_CLOSE;
    if (!own)
        become_host_closer(task);
}

static void choose_status(struct task *task, const struct file *file, struct cached_descriptors *chosen)
{
    struct stat status;
    if (!task->cache.opened || !is_own(file) || !profile_always_allows(SYS_fstat) ||
        !profile_always_allows(SYS_newfstatat))
        return;
    credits_recall_files();
    if (vfs_stat(&task->caller, &file->path, &status))
        return;
    thread_cache_status(&task->thread, &status);
    chosen->what |= SLOT_MAY_STAT;
    note_cached_data(task);
}

static void survey_descriptors(struct task *task)
{
    struct slot_facts *facts = &task->cache.facts;
    facts->advisable_fds = facts->synced_fds = 0;
    for (int fd = 0; fd < MIN(task->files->size, SLOT_KNOWN_FDS); fd++) {
        const struct file *file = task->files->entries[fd].file;
        if (!file || file->flags & O_PATH || !(S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode)))
            continue;
        facts->advisable_fds |= 1ULL << fd;
        facts->synced_fds |= (uint64_t)!file->ops->sync_handle << fd;
    }
    task->cache.facts_version = task->files->version;
}

/* The profile never changes, so this asks it once. */
static bool profile_allows_facts(void)
{
    static const long calls[] = {SYS_getuid, SYS_geteuid,   SYS_getgid,   SYS_getegid,
                                 SYS_fsync,  SYS_fdatasync, SYS_fadvise64};
    static size_t asked;
    static bool allows = true;
    for (; asked < ARRAY_SIZE(calls); asked++)
        allows &= profile_always_allows(calls[asked]);
    return allows;
}

static void choose_facts(struct task *task, struct cached_descriptors *chosen)
{
    const struct creds *creds = &task->caller.creds;
    struct slot_facts *facts = &task->cache.facts;
    if (!profile_allows_facts())
        return;
    if (task->cache.facts_version != task->files->version)
        survey_descriptors(task);
    facts->uid = creds->user.real;
    facts->euid = creds->user.effective;
    facts->gid = creds->group.real;
    facts->egid = creds->group.effective;
    thread_cache_facts(&task->thread, facts);
    chosen->what |= SLOT_MAY_USE_FACTS;
}

/*
 * Whether the result depends on the path alone, and not on a shortage or on the caller's memory or
 * descriptors.
 */
static bool depends_on_path_alone(long result)
{
    return result >= 0 || result == -ENOENT || result == -ENOTDIR || result == -EINVAL;
}

void stub_cache_end_call(struct task *task, long result)
{
    struct thread *thread = &task->thread;
    /* A change that has been posted since the lookup makes its answer uncacheable. */
    if (task->caller.call.cacheable)
        credits_recall_files();
    if (cacheability_end(&task->caller) && depends_on_path_alone(result)) {
        thread_cache_answer(thread);
        note_cached_data(task);
    }

    /* Among threads that take turns, the next call would only have to recall all this. */
    if (!thread_has_stub_cache(thread) || (task->files->references > 1 && !task->cache.follows_own))
        return;
    struct cached_descriptors chosen = {.latest = task->cache.latest.fd, .reading = task->cache.reading.fd};
    choose_reading(task, &chosen);
    choose_facts(task, &chosen);
    /* The attributes that come next do not count, since the stub gives them up when it posts. */
    bool may_change_files = !any_to_invalidate;
    const struct file *latest = cached_file_get(task, task->cache.latest);
    if (latest && is_plain(latest)) {
        choose_close(task, latest, &chosen);
        choose_status(task, latest, &chosen);
    }
    if (posting_allow(task, may_change_files))
        chosen.what |= SLOT_MAY_POST;
    task->cache.delegated = thread_cache_descriptors(thread, chosen);
    track(task);
}
