#include "sentry/kernel/seccomp/profile.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "sentry/arch/machine.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/park.h"
#include "sentry/kernel/seccomp/bpf.h"
#include "sentry/kernel/signals.h"

static struct seccomp_data describe(const struct call *call)
{
    struct seccomp_data data = {(int)call->number, MACHINE_AUDIT_ARCH, call->next_instruction, {0}};
    memcpy(data.args, call->arg, sizeof(data.args));
    return data;
}

uint32_t profile_action(const struct call *call)
{
    const struct profile_entry *entry = &profile.calls[call->number];
    if (!entry->restricted)
        return SECCOMP_RET_ALLOW;
    if (entry->action != PROFILE_CONDITIONAL)
        return entry->action;
    struct seccomp_data data = describe(call);
    return bpf_run(&profile.program, &data);
}

/* Once for each call, so that a guest cannot fill the log. */
static void log_call(const struct task *task, const char *name, bool allowed)
{
    static bool logged[CALL_NUMBERS][2];
    bool *done = &logged[task->thread.call.number][allowed];
    if (!*done)
        log_debug("linux.seccomp: %s %s to %d", allowed ? "allowed" : "refused", name, task->tid);
    *done = true;
}

static long carry_out(struct task *task, uint32_t action)
{
    struct seccomp_data data = describe(&task->thread.call);
    if ((action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO)
        return -(long)(action & SECCOMP_RET_DATA);
    /* No guest has a tracer of its own. */
    if (action == SECCOMP_RET_TRACE)
        return -ENOSYS;
    /* Linux leaves the registers of a trapped call as they were, and so its number for its result. */
    if (action == SECCOMP_RET_TRAP && signal_trap_call(task, &data, 0))
        return task->thread.call.number;
    thread_kill_by_seccomp(&task->thread, action != SECCOMP_RET_KILL_THREAD);
    return CALL_PASSED_ON;
}

bool profile_admits(struct task *task, const char *name, long *result)
{
    const struct call *call = &task->thread.call;
    /* Nothing but the stub runs while a program is being loaded, and no guest can reach its memory. */
    if (profile_always_allows(call->number) || task->state.profile_passed ||
        exec_loading_file(task, STUB_PROGRAM))
        return true;

    uint32_t action = profile_action(call);
    bool allowed = action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
    bool denied = profile.calls[call->number].denied;
    if (action == SECCOMP_RET_LOG || (!allowed && profile.logs_refusals))
        log_call(task, name, allowed);
    if (denied)
        audit_refusal(&task->caller, AUDIT_DENY_SYSCALL, AUDIT_CALL, name, NULL);

    task->state.profile_passed = allowed && !denied;
    if (!task->state.profile_passed)
        *result = allowed ? -EPERM : carry_out(task, action);
    return task->state.profile_passed;
}
