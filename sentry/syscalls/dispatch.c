#include "sentry/syscalls/dispatch.h"

#include "base/log.h"
#include "sentry/kernel/seccomp/profile.h"

#define SENTRY(name, ...) [SYS_##name] = sys_##name,
#define CHECKED SENTRY
#define HOST_OR_CHECKED SENTRY
#define HOST(name, ...)
#define REFUSED HOST
#define MISSING HOST

static syscall_handler *const handlers[CALL_NUMBERS] = {
#include "protocol/calls.def"
};

syscall_handler *syscall_handler_of(long number)
{
    return syscall_find(number) ? handlers[number] : NULL;
}

static long run_handler(struct task *task, const struct call *call)
{
    long result = handlers[call->number](task, call);
    /* From a wait for a child, that same code asks for a restart at once. */
    if (call->number == SYS_wait4 || call->number == SYS_waitid)
        return result;
    return result == FILE_BUSY ? task_wait(task, &file_busy_queue, EVENTS_ALL, result) : result;
}

long syscall_dispatch(struct task *task)
{
    static bool reported[CALL_NUMBERS];
    const struct call *call = &task->thread.call;
    const struct syscall *syscall = syscall_find(call->number);
    stub_cache_begin_call(task, syscall && syscall->keeps_cache);
    if (!syscall)
        return -ENOSYS;
    long refusal;
    if (!profile_admits(task, syscall->name, &refusal))
        return refusal;
    if (handlers[call->number])
        return run_handler(task, call);
    if (syscall->policy.class == CALL_REFUSED)
        return -syscall->policy.error;
    /*
     * A call of the host's comes here only if it is watched (protocol/calls.h), or under --strict. The filter
     * has accepted its arguments.
     */
    if (syscall->policy.class == CALL_HOST)
        return task_pass_on(task, NULL);
    if (!reported[call->number])
        log_debug("the system call %s is not implemented", syscall->name);
    reported[call->number] = true;
    return -ENOSYS;
}
