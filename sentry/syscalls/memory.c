/* The memory calls that the sentry has to check or translate before the host runs them. */
#include <sys/syscall.h>

#include "base/fd.h"
#include "protocol/mmap_flags.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/failure.h"
#include "sentry/kernel/memory/mappings.h"
#include "sentry/kernel/memory/shared_accounting.h"
#include "sentry/kernel/ptrace/memory.h"
#include "sentry/platform/fd_injection.h"
#include "sentry/platform/platform.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/access_time.h"

static int check_mapping(const struct file *file, const struct call *call)
{
    int protection = call->arg[2], flags = call->arg[3];
    if (!call->arg[1] || !(flags & (MAP_SHARED | MAP_PRIVATE)))
        return -EINVAL;
    if (flags & ~MMAP_FLAGS)
        return (flags & MAP_TYPE) == MAP_SHARED_VALIDATE ? -EOPNOTSUPP : -EINVAL;
    if (!file_is_readable(file) || (flags & MAP_SHARED && protection & PROT_WRITE && !file_is_writable(file)))
        return -EACCES;
    if (protection & PROT_EXEC && file->path.mount->flags & MS_NOEXEC)
        return -EPERM;
    return file->ops->map ? 0 : -ENODEV;
}

static bool needs_counted_file(const struct call *call)
{
    return (call->arg[3] & MAP_TYPE) == MAP_SHARED && shared_usage_is_counted();
}

/* For shared anonymous memory. */
static long map_counted_file(struct task *task, const struct call *call)
{
    AUTO_CLOSE int host_fd = shared_usage_create_file(call->arg[1]);
    struct call mmap = {
        SYS_mmap, {call->arg[0], call->arg[1], call->arg[2], call->arg[3] & ~(uint64_t)MAP_ANONYMOUS}, 0};
    return host_fd < 0 ? host_fd : thread_map_and_close(&task->thread, host_fd, mmap);
}

static long map(struct task *task, const struct call *call)
{
    if (call->arg[5] % PAGE_BYTES)
        return -EINVAL;
    if (call->arg[3] & MAP_ANONYMOUS)
        return needs_counted_file(call) ? map_counted_file(task, call) : task_pass_on(task, NULL);
    struct file *file = exec_loading_file(task, call->arg[4]) ?: task_file(task, call->arg[4]);
    int err = file ? check_mapping(file, call) : -EBADF;
    if (err)
        return err;
    access_time_touch_file(file);
    bool shared = call->arg[3] & MAP_SHARED;
    uint64_t id = file->ops->map_id ? file->ops->map_id(file, shared) : file->id;
    if (S_ISREG(file->inode->mode) && thread_has_injected_fd(&task->thread, id))
        return task_pass_on(task, NULL);

    int source = file->ops->map(&task->caller, file, shared);
    if (source == FILE_MAPS_ANONYMOUS && needs_counted_file(call))
        return map_counted_file(task, call);
    if (source == FILE_MAPS_ANONYMOUS) {
        struct call anonymous = {
            SYS_mmap,
            {call->arg[0], call->arg[1], call->arg[2], call->arg[3] | MAP_ANONYMOUS, INJECTED_MMAP_FD},
            0};
        anonymous.arg[3] &= ~(uint64_t)MAP_POPULATE;
        return thread_inject(&task->thread, &anonymous);
    }
    AUTO_CLOSE int host_fd = source;
    if (host_fd < 0)
        return host_fd == -EMFILE ? -ENFILE : host_fd;
    mappings_remember(&task->caller, file, host_fd);
    /* The mapping of a program or a library keeps the file open anyway. */
    bool lasting =
        !file_is_writable(file) && (exec_loading_file(task, call->arg[4]) || call->arg[3] & MAP_DENYWRITE);
    if (thread_inject_fd(&task->thread, host_fd, id, lasting))
        return task_pass_on(task, NULL);
    return thread_map(&task->thread, host_fd, *call);
}

long sys_mmap(struct task *task, const struct call *call)
{
    long result = map(task, call);
    /* The old program is gone, so the stub ends the process. */
    if (result < 0 && result > -ERESTARTSYS && task->thread.state != THREAD_LOST &&
        exec_loading_file(task, call->arg[4]))
        failure_report(task, "cannot map its program", (int)result);
    return result;
}

/* These touch only the caller's own memory, within the RLIMIT_MEMLOCK that the host enforces. */
#define PASSED_ON(name) \
    long sys_##name(struct task *task, const struct call *call) \
    { \
        return task_pass_on(task, NULL); \
    }

PASSED_ON(mincore)
PASSED_ON(mlock2)
PASSED_ON(munlock)
PASSED_ON(mlockall)
PASSED_ON(munlockall)

long sys_mlock(struct task *task, const struct call *call)
{
    return task_pass_on(task, &(struct call){SYS_mlock2, {call->arg[0], call->arg[1]}, 0});
}

static long copy_between(struct io *from, struct io *to)
{
    static char chunk[64 * KIB];
    long done = 0;
    while (from->left && to->left) {
        ssize_t taken = io_get(from, chunk, MIN(sizeof(chunk), to->left));
        ssize_t moved = taken < 0 ? taken : io_put(to, chunk, (size_t)taken);
        if (moved < 0)
            return done ? done : moved;
        done += moved;
        if (moved < taken)
            break;
    }
    return done;
}

static long copy_with_process(struct task *task, const struct call *call, enum guest_direction direction)
{
    struct guest_buffers own, other;
    int err = call->arg[5] ? -EINVAL : guest_buffers_vector(task, call->arg[1], call->arg[2], &own);
    if (!err && own.io.left)
        err = guest_buffers_foreign(task, call->arg[3], call->arg[4], &other);
    if (err || !own.io.left || !other.io.left)
        return err;
    struct task *target = task_find(call->arg[0]);
    if (!target)
        return -ESRCH;
    /* While a process execs, its memory may already be that of a more privileged program. */
    if (!task_may_attach(task, target->process) || target->process->execing || target->exec)
        return -EPERM;
    size_t reachable = ptrace_reachable_bytes(task, target, other.ranges, call->arg[4]);
    if (!reachable)
        return -EFAULT;
    other.io.left = MIN(other.io.left, reachable);
    other.io.context = target->caller.memory;
    return direction == TO_GUEST ? copy_between(&own.io, &other.io) : copy_between(&other.io, &own.io);
}

long sys_process_vm_readv(struct task *task, const struct call *call)
{
    return copy_with_process(task, call, FROM_GUEST);
}

long sys_process_vm_writev(struct task *task, const struct call *call)
{
    return copy_with_process(task, call, TO_GUEST);
}
