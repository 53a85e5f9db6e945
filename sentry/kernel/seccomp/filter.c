#include "sentry/kernel/seccomp/filter.h"

#include <errno.h>
#include <string.h>

#include "base/bpf.h"
#include "base/memory.h"
#include "sentry/kernel/coredump/coredump.h"
#include "sentry/kernel/seccomp/bpf.h"
#include "sentry/kernel/seccomp/profile.h"
#include "sentry/kernel/signals.h"

/* Linux's bound on a thread's filters together, in which each counts for a few instructions more. */
#define MAX_INSTRUCTIONS 32768
#define FILTER_OVERHEAD 4
#define MAX_ERRNO 4095

struct seccomp_filter {
    unsigned references;
    struct seccomp_filter *previous;
    unsigned depth;     /* this and the previous ones */
    size_t total_count; /* their instructions and overhead */
    size_t count;       /* zero for strict mode */
    struct sock_filter code[];
};

struct seccomp_filter *filter_get(struct seccomp_filter *filter)
{
    if (filter)
        filter->references++;
    return filter;
}

void filter_put(struct seccomp_filter *filter)
{
    while (filter && !--filter->references) {
        struct seccomp_filter *previous = filter->previous;
        memory_free(filter);
        filter = previous;
    }
}

static bool is_strict(const struct seccomp_filter *filter)
{
    return filter && !filter->count;
}

int filter_mode(const struct task *task)
{
    if (!task || !task->filter)
        return profile.has_filter ? SECCOMP_MODE_FILTER : SECCOMP_MODE_DISABLED;
    return is_strict(task->filter) ? SECCOMP_MODE_STRICT : SECCOMP_MODE_FILTER;
}

unsigned filter_count(const struct task *task)
{
    return profile.has_filter + (task && task->filter ? task->filter->depth : 0);
}

int filter_enter_strict_mode(struct task *task)
{
    if (filter_mode(task) != SECCOMP_MODE_DISABLED)
        return -EINVAL;
    struct seccomp_filter *strict = memory_alloc(sizeof(*strict));
    if (!strict || thread_watch(&task->thread, WATCH_FILTER)) {
        memory_free(strict);
        return -ENOMEM;
    }
    strict->references = 1;
    task->filter = strict;
    return 0;
}

static bool is_among(const struct seccomp_filter *filter, const struct seccomp_filter *stack)
{
    while (stack && stack != filter)
        stack = stack->previous;
    return stack == filter;
}

/* Makes sure that a task can take `task`'s filters. Returns as filter_install() does. */
static long prepare_receiver(const struct task *task, struct task *receiver)
{
    return is_among(receiver->filter, task->filter) ? thread_watch(&receiver->thread, WATCH_FILTER)
                                                    : receiver->tid;
}

static void give(struct task *receiver, struct seccomp_filter *filter, bool no_new_privileges)
{
    filter_get(filter);
    filter_put(receiver->filter);
    receiver->filter = filter;
    receiver->caller.creds.no_new_privileges |= no_new_privileges;
}

long filter_install(struct task *task, const struct sock_filter *code, size_t count, bool for_all_threads)
{
    struct seccomp_filter *previous = task->filter;
    if (!bpf_is_valid_for_seccomp(code, count) || is_strict(previous))
        return -EINVAL;
    size_t total_count = count + (previous ? previous->total_count + FILTER_OVERHEAD : 0);
    if (total_count > MAX_INSTRUCTIONS)
        return -ENOMEM;
    list_for_each (receiver, &task->process->tasks, struct task, link) {
        long err = for_all_threads || receiver == task ? prepare_receiver(task, receiver) : 0;
        if (err)
            return err;
    }
    struct seccomp_filter *filter = memory_alloc(sizeof(*filter) + count * sizeof(*code));
    if (!filter)
        return -ENOMEM;
    *filter = (struct seccomp_filter){0, filter_get(previous), previous ? previous->depth + 1 : 1,
                                      total_count, count};
    memcpy(filter->code, code, count * sizeof(*code));
    list_for_each (receiver, &task->process->tasks, struct task, link)
        if (for_all_threads || receiver == task)
            give(receiver, filter, task->caller.creds.no_new_privileges);
    return 0;
}

/* The action with the lowest signed value wins, and among equals that of the latest filter. */
static uint32_t run_filters(const struct seccomp_filter *filter, const struct seccomp_data *data)
{
    uint32_t action = SECCOMP_RET_ALLOW;
    for (; filter; filter = filter->previous) {
        uint32_t own = bpf_run_code(filter->code, filter->count, data);
        if ((int32_t)(own & SECCOMP_RET_ACTION_FULL) < (int32_t)(action & SECCOMP_RET_ACTION_FULL))
            action = own;
    }
    return action;
}

static bool is_only_thread(const struct task *task)
{
    return task->process->tasks.next == task->process->tasks.previous;
}

static enum filter_verdict judge_strictly(struct task *task, const struct seccomp_data *data, long *result)
{
    if (data->arch == MACHINE_AUDIT_ARCH && (data->nr == SYS_read || data->nr == SYS_write ||
                                             data->nr == SYS_exit || data->nr == SYS_rt_sigreturn))
        return FILTER_RUN;
    if (!is_only_thread(task))
        return FILTER_KILL_THREAD;
    signal_send_from_outside(task->process, SIGKILL);
    *result = -ENOSYS;
    return FILTER_SKIP;
}

static enum filter_verdict kill_process(struct task *task, const struct seccomp_data *data, int reason)
{
    siginfo_t info = signal_describe_trap(data, reason);
    coredump_begin(task, &info, CORE_AT_CALL);
    return FILTER_KILL_PROCESS;
}

enum filter_verdict filter_judge(struct task *task, const struct seccomp_data *data, bool after_trace,
                                 long *result)
{
    if (is_strict(task->filter))
        return judge_strictly(task, data, result);
    uint32_t action = run_filters(task->filter, data);
    int reason = (int)(action & SECCOMP_RET_DATA);
    switch (action & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return FILTER_RUN;
    case SECCOMP_RET_ERRNO:
        *result = -MIN(reason, MAX_ERRNO);
        return FILTER_SKIP;
    case SECCOMP_RET_USER_NOTIF: /* as with no listener */
        *result = -ENOSYS;
        return FILTER_SKIP;
    case SECCOMP_RET_TRACE:
        *result = reason;
        return after_trace ? FILTER_RUN : FILTER_TRACE;
    case SECCOMP_RET_TRAP:
        /* Linux leaves the registers of a trapped call as they were, and so its number for its result. */
        *result = data->nr;
        return signal_trap_call(task, data, reason) ? FILTER_SKIP : kill_process(task, data, reason);
    case SECCOMP_RET_KILL_THREAD:
        return is_only_thread(task) ? kill_process(task, data, reason) : FILTER_KILL_THREAD;
    default:
        return kill_process(task, data, reason);
    }
}
