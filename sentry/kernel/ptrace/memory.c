#include "sentry/kernel/ptrace/memory.h"

#include <errno.h>
#include <sys/syscall.h>

#include "sentry/kernel/call.h"
#include "sentry/platform/inspect.h"

/* A forced copy takes host calls for each word, during which the sentry serves nobody. */
#define MAX_FORCED_BYTES (64 * KIB)

/* The host forces a copy only through a thread that is at a ptrace stop. */
static int stop_any_thread(struct task *task, struct process *process, struct thread **out)
{
    if (task->process == process) {
        *out = &task->thread;
        long result = thread_is_at_stop(*out) ? 0 : thread_inject(*out, &(struct call){.number = SYS_getpid});
        return result >= 0 ? 0 : result == -ERESTARTSYS ? -ERESTARTSYS : -EIO;
    }
    list_for_each (other, &process->tasks, struct task, link) {
        *out = &other->thread;
        if (thread_is_at_stop(*out))
            return 0;
    }
    /* The leader comes last, since it may have exited unnoticed. */
    struct task *newest = container_of(process->tasks.previous, struct task, link);
    *out = &newest->thread;
    call_interrupt(newest);
    return thread_stop_briefly(*out) ? 0 : -EIO;
}

int ptrace_restore_code(struct task *task, struct task *target, struct guest_range range)
{
    struct thread *stopped;
    if (!thread_has_rewritten_code(&target->thread, range))
        return 0;
    int err = stop_any_thread(task, target->process, &stopped);
    if (!err)
        thread_restore_code(stopped);
    return err;
}

size_t ptrace_reachable_bytes(struct task *task, struct task *target, const struct guest_range *ranges,
                              size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        struct guest_range own = {ranges[i].start, thread_program_bytes(&target->thread, ranges[i])};
        if (own.size && task->process != target->process && ptrace_restore_code(task, target, own))
            break;
        total += own.size;
        if (own.size < ranges[i].size)
            break;
    }
    return total;
}

ssize_t ptrace_copy(struct task *task, struct task *target, enum guest_direction direction,
                    guest_address address, struct iovec local)
{
    struct guest_range range = {address, local.iov_len};
    local.iov_len = range.size = thread_program_bytes(&target->thread, range);
    int err = range.size ? ptrace_restore_code(task, target, range) : -EIO;
    if (err)
        return err;
    size_t done =
        (size_t)MAX(target->thread.memory.copy(&target->thread.memory, direction, local, &range, 1), 0);
    if (done == range.size)
        return (ssize_t)done;
    struct thread *stopped;
    err = stop_any_thread(task, target->process, &stopped);
    if (!err)
        done += thread_force_copy(
            stopped, direction, address + done,
            (struct iovec){(char *)local.iov_base + done, MIN(range.size - done, MAX_FORCED_BYTES)});
    return done ? (ssize_t)done : err ?: -EIO;
}
