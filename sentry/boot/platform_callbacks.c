#include "sentry/boot/platform_callbacks.h"

#include "sentry/fs/devices.h"
#include "sentry/fs/pipe.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/exec/allowed_programs.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/failure.h"
#include "sentry/kernel/fast_path.h"
#include "sentry/kernel/leases.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/memory/headroom.h"
#include "sentry/kernel/ptrace/tracee.h"
#include "sentry/kernel/seccomp/filter.h"
#include "sentry/kernel/signals.h"
#include "sentry/platform/platform.h"
#include "sentry/syscalls/process.h"
#include "sentry/syscalls/strace.h"
#include "sentry/vfs/callbacks.h"

static struct task *task_for(struct thread *thread)
{
    return container_of(thread, struct task, thread);
}

static void on_call(struct thread *thread, bool again)
{
    strace_unfinished(task_for(thread));
    call_arrived(task_for(thread), again);
}

static long on_returned(struct thread *thread, long result)
{
    return call_returned(task_for(thread), result);
}

static long on_woken(struct thread *thread)
{
    return call_woken(task_for(thread));
}

static bool on_interrupted(struct thread *thread, int signal, long *result)
{
    return call_interrupted(task_for(thread), signal, result);
}

static void describe_signal(struct thread *thread, siginfo_t *info)
{
    signal_correct_info(task_for(thread), info);
}

static bool on_signalled(struct thread *thread, siginfo_t *info)
{
    return signal_prepare_delivery(task_for(thread), info);
}

static void on_job_changed(struct thread *thread, bool stopped)
{
    signal_note_job_change(task_for(thread), stopped);
}

static struct thread *on_cloned(struct thread *parent, pid_t tid, pid_t host_tid)
{
    struct task *child = clone_complete(task_for(parent), tid, host_tid);
    return child ? &child->thread : NULL;
}

static guest_address on_execed(struct thread *thread, guest_address host_stack, guest_address free_stack)
{
    guest_address stack = exec_commit(task_for(thread), host_stack, free_stack);
    if (task_for(thread)->trace_line)
        strace_finished(task_for(thread), 0);
    return stack;
}

static void on_exited(struct thread *thread, int status)
{
    strace_unfinished(task_for(thread));
    task_exit(task_for(thread), status);
}

static void on_failed(struct thread *thread, const char *cause, int err)
{
    failure_report(task_for(thread), cause, err);
}

static void on_losing_slot(struct thread *thread)
{
    stub_cache_forget(task_for(thread));
}

static void keep_program_code(struct thread *thread, guest_address *addresses, size_t count)
{
    fast_path_keep_program_code(task_for(thread), addresses, count);
}

static enum filter_verdict run_filters(struct thread *thread, const struct seccomp_data *data,
                                       bool after_trace, long *result)
{
    return filter_judge(task_for(thread), data, after_trace, result);
}

static bool on_trapped(struct thread *thread, enum trap trap, long value, const siginfo_t *info)
{
    return ptrace_trapped(task_for(thread), trap, value, info);
}

static void on_traced_clone(struct thread *parent, struct thread *child)
{
    ptrace_cloned(task_for(parent), task_for(child));
}

static void raise_in_caller(struct caller *caller, int signal)
{
    signal_raise(task_of(caller), signal);
}

int platform_callbacks_install(const struct sentry_plan *plan)
{
    static const struct platform_callbacks callbacks = {
        .call = on_call,
        .returned = on_returned,
        .woken = on_woken,
        .interrupted = on_interrupted,
        .describe_signal = describe_signal,
        .signalled = on_signalled,
        .job_changed = on_job_changed,
        .cloned = on_cloned,
        .execed = on_execed,
        .exited = on_exited,
        .failed = on_failed,
        .losing_slot = on_losing_slot,
        .collect_posted = credits_collect,
        .before_copy = headroom_make,
        .keep_program_code = keep_program_code,
        .processor_supply = fast_path_processor_supply,
    };
    static const struct watch_callbacks for_watched = {
        .filter = run_filters,
        .trapped = on_trapped,
        .traced_clone = on_traced_clone,
    };
    watch_install(&for_watched);
    vfs_callbacks_install(&(struct vfs_callbacks){
        .open_fifo = pipe_open_fifo,
        .open_device = device_open,
        .break_leases = lease_break,
        .raise = raise_in_caller,
        .audit = audit_vfs_record,
        .logs_audit = plan->logs_audit,
        .file_rewritten = programs_note_rewritten,
        .invalidate_caches = stub_cache_invalidate_results,
        .revoke_credits = credits_revoke,
    });
    struct platform_options options = {plan->options.notify, plan->options.strict, plan->options.fast_path,
                                       plan->strace >= 0};
    return platform_init(&options, &callbacks, plan->injection_sockets);
}
