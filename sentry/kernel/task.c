#include "sentry/kernel/lifecycle.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/coredump/coredump.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/limits/usage.h"
#include "sentry/kernel/process.h"
#include "sentry/kernel/ptrace/tracee.h"
#include "sentry/kernel/seccomp/filter.h"
#include "sentry/kernel/signals.h"
#include "sentry/platform/platform.h"

#define DEFAULT_TIMER_SLACK (50 * MICROSECOND)

static struct map by_tid;

struct task *task_find(pid_t tid)
{
    return map_first(&by_tid, hash_number((uint64_t)tid), struct task, node);
}

static void free_task(struct task *task)
{
    fd_table_put(task->files);
    fs_context_put(task->caller.fs);
    creds_release(&task->caller.creds);
    filter_put(task->filter);
    memory_free(task->trace_line);
    memory_free(task);
}

static void enter(struct task *task, struct process *process, pid_t tid)
{
    task->process = process;
    task->tid = tid;
    task->caller.memory = &task->thread.memory;
    task->caller.limits = process->limits;
    task->caller.counts = &task->io_counts;
    task->caller.pid = process->pid;
    task->caller.is_task = true;
    call_init_task(task);
    map_insert(&by_tid, &task->node, hash_number((uint64_t)tid));
    list_append(&process->tasks, &task->link);
    struct shared_usage *usage = resource_limits_shared_usage();
    shared_usage_set(&usage->tasks, &usage->peak_tasks, ++kernel.task_count);
    kernel.forks++;
    kernel.last_pid = tid;
}

struct task *task_create_parentless(pid_t pid, pid_t host_pid, const struct creds *creds,
                                    const struct fs_context *fs, const struct rlimit limits[RLIM_NLIMITS])
{
    process_free_id(pid);
    struct task *task = memory_alloc(sizeof(*task));
    if (!task)
        return NULL;
    task->files = fd_table_create(NULL);
    task->caller.fs = fs_context_create(fs->root, fs->cwd, fs->umask);
    struct process *process = task->files && task->caller.fs ? process_create(NULL, pid, host_pid) : NULL;
    if (!process) {
        free_task(task);
        return NULL;
    }
    memcpy(process->limits, limits, sizeof(process->limits));
    creds_copy(&task->caller.creds, creds);
    task->timer_slack = task->default_timer_slack = DEFAULT_TIMER_SLACK;
    enter(task, process, pid);
    if (pid == 1)
        kernel.init = process_get(process);
    return task;
}

static size_t count_tasks_of_user(uid_t user)
{
    size_t count = 0;
    list_for_each (process, &kernel.processes, struct process, link) {
        count += process->zombie && process->last_creds.user.real == user && process_exists(process);
        list_for_each (task, &process->tasks, struct task, link)
            count += task->caller.creds.user.real == user;
    }
    return count;
}

/* The first count is the cheap one, and includes zombies that have been reaped. */
static bool is_at_task_limit(void)
{
    uint64_t limit = resource_limits_current()->tasks;
    size_t under_way = platform_clones_under_way();
    return kernel.task_count + kernel.zombie_count + under_way >= limit && usage_tasks() + under_way >= limit;
}

int task_check_clone(const struct task *task)
{
    const struct creds *creds = &task->caller.creds;
    rlim_t limit = task->process->limits[RLIMIT_NPROC].rlim_cur;
    if (kernel.task_count + kernel.zombie_count >= KERNEL_MAX_TASKS || ptrace_check_clone(task))
        return -EAGAIN;
    if (is_at_task_limit()) {
        audit_limit(&task->caller, AUDIT_PIDS);
        return -EAGAIN;
    }
    if (kernel.task_count + kernel.zombie_count < limit || !creds->user.real ||
        creds_capable(creds, CAP_SYS_RESOURCE) || creds_capable(creds, CAP_SYS_ADMIN))
        return 0;
    return count_tasks_of_user(creds->user.real) < limit ? 0 : -EAGAIN;
}

static bool inherit_resources(struct task *task, const struct task *parent, uint64_t flags)
{
    struct fs_context *fs = parent->caller.fs;
    task->files = flags & CLONE_FILES ? parent->files : fd_table_create(parent->files);
    task->caller.fs = flags & CLONE_FS ? fs : fs_context_create(fs->root, fs->cwd, fs->umask);
    if (flags & CLONE_FILES)
        parent->files->references++;
    if (flags & CLONE_FS)
        fs->references++;
    creds_copy(&task->caller.creds, &parent->caller.creds);
    task->caller.step = parent->caller.step;
    memcpy(task->name, parent->name, sizeof(task->name));
    task->personality = parent->personality;
    task->timer_slack = task->default_timer_slack = parent->timer_slack;
    task->io_priority = parent->io_priority;
    task->memory_policy = parent->memory_policy;
    task->filter = filter_get(parent->filter);
    return task->files && task->caller.fs;
}

struct task *task_create_child(struct task *parent, uint64_t flags, pid_t tid, pid_t host_tid)
{
    process_free_id(tid);
    struct task *task = memory_alloc(sizeof(*task));
    if (!task)
        return NULL;
    struct process *creator = parent->process, *process = NULL;
    if (inherit_resources(task, parent, flags))
        process = flags & CLONE_THREAD ? creator : process_create(creator, tid, host_tid);
    if (!process) {
        free_task(task);
        return NULL;
    }
    if (process != creator && flags & CLONE_PARENT)
        process_set_parent(process, creator->parent, creator->parent_tid);
    else if (process != creator)
        process_set_parent(process, creator, parent->tid);
    enter(task, process, tid);
    return task;
}

void task_become_leader(struct task *task)
{
    list_for_each (child, &task->process->children, struct process, sibling)
        child->parent_tid = task->process->pid;
    map_remove(&by_tid, &task->node);
    task->tid = task->process->pid;
    map_insert(&by_tid, &task->node, hash_number((uint64_t)task->tid));
}

/* PR_SET_PDEATHSIG is about the thread that made the child. Its children go to the leader. */
static void signal_children(const struct task *task)
{
    list_for_each (child, &task->process->children, struct process, sibling) {
        if (child->parent_tid != task->tid)
            continue;
        child->parent_tid = task->process->pid;
        list_for_each (thread, &child->tasks, struct task, link)
            if (thread->parent_death_signal)
                signal_send(child, thread->parent_death_signal);
    }
}

void task_add_io_counts(const struct task *task, struct io_counts *sum)
{
    sum->bytes_read += task->io_counts.bytes_read;
    sum->bytes_written += task->io_counts.bytes_written;
    sum->reads += task->io_counts.reads;
    sum->writes += task->io_counts.writes;
}

void task_exit(struct task *task, int wait_status)
{
    struct process *process = task->process;
    if (process->dumped_core && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGKILL)
        wait_status |= WCOREFLAG;
    coredump_note_exit(task);
    call_abandon(task);
    stub_cache_leave_table(task);
    if (process->execing == task)
        exec_failed(task);
    exec_discard(task);
    signal_children(task);
    ptrace_task_exited(task, wait_status);

    /* While the task is still in its process: closing a terminal, for one, sends signals. */
    fd_table_put(task->files);
    task->files = NULL;
    map_remove(&by_tid, &task->node);
    list_remove(&task->link);
    task_add_io_counts(task, &process->exited_io);
    resource_limits_shared_usage()->tasks = --kernel.task_count;
    if (list_empty(&process->tasks)) {
        creds_copy(&process->last_creds, &task->caller.creds);
        memcpy(process->last_name, task->name, sizeof(task->name));
        process->wait_status = wait_status;
        process_exit(process);
    }
    free_task(task);
}

static bool has_ptrace_access(const struct task *task, const struct process *target,
                              const struct creds *theirs, bool by_real_ids)
{
    const struct creds *own = &task->caller.creds;
    uid_t user = by_real_ids ? own->user.real : own->user.filesystem;
    gid_t group = by_real_ids ? own->group.real : own->group.filesystem;
    uint64_t capabilities = by_real_ids ? own->permitted : own->effective;
    /* Until its first exec a process from the spawner runs csbx's own code. */
    if (!target->zombie && !target->image.executable)
        return false;
    if (task->process == target || creds_capable(own, CAP_SYS_PTRACE))
        return true;
    return target->dumpable && ids_are_all(&theirs->user, user) && ids_are_all(&theirs->group, group) &&
           !(theirs->permitted & ~capabilities);
}

bool task_may_inspect(const struct task *task, const struct process *target)
{
    return has_ptrace_access(task, target, process_creds(target), false);
}

bool task_may_attach(const struct task *task, const struct process *target)
{
    return has_ptrace_access(task, target, process_creds(target), true);
}

bool task_may_trace(const struct task *task, const struct task *target)
{
    return has_ptrace_access(task, target->process, &target->caller.creds, true);
}
