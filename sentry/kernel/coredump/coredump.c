#include "sentry/kernel/coredump/coredump.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/coredump/child_status.h"
#include "sentry/kernel/coredump/elf_core.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/signals.h"
#include "sentry/platform/freeze.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"

#define CORE_NAME "core"
#define CORE_SIGNALS \
    (SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) | \
     SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGXCPU) | \
     SIGNAL_BIT(SIGXFSZ) | SIGNAL_BIT(SIGSYS))
/* What one turn of the loop copies. */
#define PIECE_BYTES (256 * KIB)
/* How long to wait for threads to stop: the process's own, which are otherwise left out, and its parent's. */
#define FREEZE_TIMEOUT SECOND

struct core_dump {
    struct task *task;
    int signal;
    enum core_cause cause;
    struct file *file;
    uint64_t room; /* what RLIMIT_CORE has left. As on Linux, holes do not count. */
    struct buffer head;
    size_t head_written;
    size_t segment;
    uint64_t segment_done;
    int64_t parent_deadline;
    struct timer timer;
};

static void free_dump(struct core_dump *dump)
{
    dump->task->process->core_dump = NULL;
    loop_disarm(&dump->timer);
    file_put(dump->file);
    buffer_free(&dump->head);
    memory_free(dump);
}

void coredump_note_exit(struct task *task)
{
    if (task->process->core_dump && task->process->core_dump->task == task)
        free_dump(task->process->core_dump);
}

static bool has_default_action(const struct task *task, int signal)
{
    struct signal_sets sets = host_read_signals(task);
    return !((sets.caught | sets.ignored | sets.blocked) & SIGNAL_BIT(signal));
}

static void end_process(struct timer *timer)
{
    struct core_dump *dump = container_of(timer, struct core_dump, timer);
    struct task *task = dump->task;
    if (!child_status_is_watched(task->process->parent) && clock_now() < dump->parent_deadline) {
        loop_arm(timer, clock_now() + MILLISECOND);
        return;
    }
    if (dump->cause == CORE_AT_CALL)
        thread_kill_frozen_by_seccomp(&task->thread);
    else if (task->process == kernel.init)
        signal_kill_init(dump->signal);
    else if (has_default_action(task, dump->signal))
        thread_deliver_frozen(&task->thread, dump->signal);
    else /* a sibling changed the action before it stopped */
        signal_send_from_outside(task->process, SIGKILL);
    free_dump(dump);
}

/* Returns 0 or -errno. */
static int write_bytes(struct core_dump *dump, char *bytes, size_t size, off_t offset)
{
    struct io io = io_for_local(bytes, MIN(size, dump->room));
    while (io.left) {
        ssize_t written = file_write(&dump->task->caller, dump->file, &io, &offset);
        if (written <= 0)
            return written ? (int)written : -EIO;
        io.continues = true;
    }
    dump->room -= io.done;
    return io.done == size ? 0 : -EFBIG;
}

static bool is_zero_page(const char *page)
{
    return !*page && !memcmp(page, page + 1, PAGE_BYTES - 1);
}

/* Leaves a hole for each page of zeroes, but for the last of a segment, which gives the file its size. */
static int write_pages(struct core_dump *dump, char *pages, size_t size, off_t offset, bool ends_segment)
{
    int err = 0;
    for (size_t start = 0, end = 0; !err && start < size; start = end += PAGE_BYTES) {
        while (end < size && (!is_zero_page(pages + end) || (ends_segment && end + PAGE_BYTES == size)))
            end += PAGE_BYTES;
        err = write_bytes(dump, pages + start, end - start, offset + (off_t)start);
    }
    return err;
}

static int write_memory(struct core_dump *dump, const struct core_segment *segment)
{
    static char pages[PIECE_BYTES];
    uint64_t done = dump->segment_done, left = segment->memory.size - done;
    size_t size = MIN(left, sizeof(pages));
    for (size_t at = 0; at < size;) {
        ssize_t moved =
            thread_read_frozen(&dump->task->thread, segment->memory.start + done + at, pages + at, size - at);
        if (moved < 0)
            return (int)moved;
        if (!moved)
            memset(pages + at, 0, PAGE_BYTES);
        at += moved ? (size_t)moved : PAGE_BYTES;
    }
    int err = write_pages(dump, pages, size, segment->offset + (off_t)done, size == left);
    if (!err) {
        dump->segment += size == left;
        dump->segment_done = size == left ? 0 : done + size;
    }
    return err;
}

static int write_head(struct core_dump *dump)
{
    size_t done = dump->head_written, size = MIN(dump->head.size - done, PIECE_BYTES);
    int err = write_bytes(dump, dump->head.data + done, size, (off_t)done);
    dump->head_written += err ? 0 : size;
    return err;
}

static void write_piece(struct timer *timer)
{
    struct core_dump *dump = container_of(timer, struct core_dump, timer);
    struct core_segment segment;
    int err = -ENODATA;
    caller_begin(&dump->task->caller);
    if (dump->head_written < dump->head.size)
        err = write_head(dump);
    else if (dump->head_written && core_segment_at(&dump->head, dump->segment, &segment))
        err = write_memory(dump, &segment);
    dump->task->caller.call.began = 0;
    if (err && err != FILE_BUSY) {
        timer->expire = end_process;
        dump->parent_deadline = clock_now() + FREEZE_TIMEOUT;
        child_status_update_watch(dump->task->process->parent);
    }
    loop_arm(timer, clock_now() + (err == FILE_BUSY ? MILLISECOND : 1));
}

/* A file that has the name is replaced, and never written through: it may be a link, or somebody else's. */
static int create_file(struct caller *caller, struct file **out)
{
    const struct location name = {NULL, CORE_NAME, 0};
    caller_begin(caller);
    vfs_unlink(caller, &name);
    int err = vfs_open(caller, &name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR, out);
    caller->call.began = 0;
    return err;
}

/* The host reports a leader's exit only after that of its last sibling. */
static bool has_exited(const struct task *task)
{
    return task->tid == task->process->pid && host_read_signals(task).blocked == UINT64_MAX;
}

static void freeze_and_describe(struct core_dump *dump, const siginfo_t *info)
{
    AUTO_BUFFER struct buffer notes = CORE_NOTES_BUFFER;
    struct task *task = dump->task;
    struct list *tasks = &task->process->tasks;
    list_for_each (other, tasks, struct task, link) {
        call_abandon(other);
        if (other != task)
            thread_begin_freeze(&other->thread);
    }
    int64_t deadline = clock_now() + FREEZE_TIMEOUT;
    core_note_thread(&notes, task, dump->signal);
    core_note_signal(&notes, info);
    list_for_each (other, tasks, struct task, link)
        if (other != task && !has_exited(other) && thread_await_freeze(&other->thread, deadline))
            core_note_thread(&notes, other, dump->signal);
    if (core_build_head(task, &notes, &dump->head))
        buffer_truncate(&dump->head, 0);
    list_for_each (other, tasks, struct task, link)
        thread_finish_freeze(&other->thread);
}

static bool may_dump(const struct task *task, int signal, enum core_cause cause)
{
    const struct process *process = task->process;
    if (process->limits[RLIMIT_CORE].rlim_cur < PAGE_BYTES || !(SIGNAL_BIT(signal) & CORE_SIGNALS))
        return false;
    /* During an exec the memory is the stub's. */
    if (!process->dumpable || process->core_dump || process->dumped_core || process->execing || task->exec ||
        !process->image.executable)
        return false;
    return cause == CORE_AT_CALL || has_default_action(task, signal);
}

bool coredump_begin(struct task *task, const siginfo_t *info, enum core_cause cause)
{
    struct process *process = task->process;
    struct core_dump *dump = may_dump(task, info->si_signo, cause) ? memory_alloc(sizeof(*dump)) : NULL;
    if (!dump)
        return false;
    *dump = (struct core_dump){task,
                               info->si_signo,
                               cause,
                               .room = process->limits[RLIMIT_CORE].rlim_cur,
                               .head = CORE_HEAD_BUFFER,
                               .timer.expire = write_piece};
    if (create_file(&task->caller, &dump->file)) {
        memory_free(dump);
        return false;
    }
    process->core_dump = dump;
    process->dumped_core = true;
    freeze_and_describe(dump, info);
    loop_arm(&dump->timer, clock_now());
    return true;
}
