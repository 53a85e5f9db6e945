/* What is done at a watched thread's stops: its filter, its traps, and following its call to the end. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sentry/platform/fastpath.h"
#include "sentry/platform/watch_state.h"

/* ERESTART_RESTARTBLOCK, which only the host's own calls give. */
#define RESTART_BY_BLOCK (-516)

static bool trap(struct thread *thread, enum trap kind, long value)
{
    struct watch *watch = thread->watch;
    if (!thread_is_traced(thread) ||
        !watch_callbacks->trapped(thread, kind, value, kind == TRAP_SIGNAL ? &watch->info : NULL))
        return false;
    watch->trap = kind;
    watch->trapped = true;
    watch->trap_requested = watch->listening = false;
    return true;
}

struct call watch_call_in(struct thread *thread, const registers *now)
{
    struct call call = registers_call(now);
    fast_stopped(thread, &call);
    return call;
}

static bool is_interrupted(const registers *now)
{
    long result = registers_result(now);
    return registers_call(now).number >= 0 && (is_restart_code(result) || result == RESTART_BY_BLOCK);
}

/* Whether the thread has been moved back to the instruction of its call. */
static bool is_about_to_repeat(struct thread *thread, const registers *now)
{
    const struct call *own = &thread->watch->call;
    registers entered = *now;
    registers_enter_call(&entered, 0);
    struct call call = watch_call_in(thread, &entered);
    return call.next_instruction == own->next_instruction &&
           (call.number == own->number || call.number == SYS_restart_syscall);
}

/* The filter reports such a refusal with a SIGSYS, and the sentry gives the result only then. */
static bool awaits_refusal(const struct thread *thread, const registers *now)
{
    const struct watch *watch = thread->watch;
    const struct call_policy *policy = syscall_policy(watch->call.number);
    return policy && policy->class == CALL_REFUSED && policy->watched && watch->arch == MACHINE_AUDIT_ARCH &&
           registers_call(now).number == watch->call.number && registers_result(now) == watch->call.number;
}

static bool is_vfork(const struct call *call)
{
    return call->number == SYS_vfork || (call->number == SYS_clone && call->arg[0] & CLONE_VFORK);
}

/* The sentry marks a call as over by dropping its number, which a tracer expects to find. */
static void end_call(struct thread *thread, registers *now)
{
    struct watch *watch = thread->watch;
    if (watch->skipped)
        registers_set_result(now, watch->result);
    if (thread_is_traced(thread) && (watch->call.number != SYS_rt_sigreturn || watch->skipped))
        registers_set_number(now, watch->call.number);
    if (is_vfork(&watch->call) && !watch->skipped && registers_result(now) > 0)
        watch->due |= DUE(ACTION_VFORK_DONE_TRAP);
    watch->due |= DUE(ACTION_RETURN_TRAP);
    watch->phase = PHASE_NONE;
    watch->skipped = false;
}

static void follow_call(struct thread *thread, registers *now)
{
    struct watch *watch = thread->watch;
    bool interrupted = !watch->skipped && is_interrupted(now);
    if (interrupted || (!watch->skipped && is_about_to_repeat(thread, now))) {
        watch->phase = PHASE_RESTARTING;
        watch->result = interrupted ? registers_result(now) : RESTART_ALWAYS;
    } else if (watch->skipped || !awaits_refusal(thread, now)) {
        end_call(thread, now);
    }
}

/* The tracer is to learn what has interrupted the call, and so first sees the call end. */
static void reveal_interruption(struct thread *thread, registers *now)
{
    struct watch *watch = thread->watch;
    if (!is_interrupted(now) && is_about_to_repeat(thread, now))
        registers_enter_call(now, watch->result);
    watch->phase = PHASE_NONE;
    if (!is_interrupted(now))
        return;
    long result = registers_result(now);
    if (thread->state == THREAD_INTERRUPTED && platform.callbacks->interrupted(thread, 0, &result))
        thread->state = THREAD_RUNNING;
    registers_set_result(now, result);
    watch->due |= DUE(ACTION_RETURN_TRAP);
}

/* Does the stub's last instructions for it, and leaves the registers as Linux's execve does. */
static void start_program(struct thread *thread, registers *now)
{
    struct watch *watch = thread->watch;
    registers_start_program(now, watch->program_entry, watch->program_stack);
    if (watch->load_masked)
        thread_ptrace(thread, PTRACE_SETSIGMASK, sizeof(watch->mask_before_load), &watch->mask_before_load);
    watch->program_entry = watch->program_stack = 0;
    watch->load_masked = false;
    watch->call.number = SYS_execve;
    watch->arch = MACHINE_AUDIT_ARCH;
    watch->due |= DUE(ACTION_EXEC_TRAP);
    end_call(thread, now);
}

/* A call that was under way when the watching began is not a new one when it restarts. */
static void adopt_call(struct thread *thread, const registers *now)
{
    struct watch *watch = thread->watch;
    if (watch->phase != PHASE_NONE || !is_interrupted(now))
        return;
    watch->call = watch_call_in(thread, now);
    watch->arch = MACHINE_AUDIT_ARCH;
    watch->phase = PHASE_RUNNING;
}

/* Between instructions: takes a newly watched thread out of csbx's code, and finds what became of its call.
 */
static void settle(struct thread *thread)
{
    struct watch *watch = thread->watch;
    bool shows_cause = watch->due & (DUE(ACTION_EVENT_TRAP) | DUE(ACTION_SIGNAL_TRAP));
    if (!watch->unsettled && watch->phase != PHASE_RUNNING && !shows_cause)
        return;
    if (watch->unsettled)
        fast_leave(thread, thread_is_traced(thread));
    registers found, now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &found))
        return;
    now = found;
    if (watch->program_stack)
        start_program(thread, &now);
    else if (watch->unsettled)
        adopt_call(thread, &now);
    watch->unsettled = false;
    if (watch->phase == PHASE_RUNNING)
        follow_call(thread, &now);
    if (watch->phase == PHASE_RESTARTING && shows_cause)
        reveal_interruption(thread, &now);
    if (memcmp(&now, &found, sizeof(now)) != 0)
        thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
}

static struct seccomp_data describe_call(const struct call *call, uint32_t arch)
{
    struct seccomp_data data = {
        .nr = (int)call->number, .arch = arch, .instruction_pointer = call->next_instruction};
    memcpy(data.args, call->arg, sizeof(data.args));
    return data;
}

/* A call of another architecture has its arguments in other registers, and the host refuses it anyway. */
static struct call call_as_changed(struct thread *thread, const registers *now)
{
    struct call call = watch_call_in(thread, now);
    if (thread->watch->arch != MACHINE_AUDIT_ARCH)
        memcpy(call.arg, thread->watch->call.arg, sizeof(call.arg));
    return call;
}

struct seccomp_data thread_trapped_call(struct thread *thread)
{
    registers now = {0};
    thread_ptrace(thread, PTRACE_GETREGS, 0, &now);
    struct call call = call_as_changed(thread, &now);
    return describe_call(&call,
                         thread->watch->phase == PHASE_RUNNING ? thread->watch->arch : MACHINE_AUDIT_ARCH);
}

/* A tracer may have changed the call. It skips one by a negative number, and leaves the result in its place.
 */
static void read_changed_call(struct thread *thread)
{
    struct watch *watch = thread->watch;
    registers now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    long number = watch->call.number;
    watch->call = call_as_changed(thread, &now);
    watch->skipped |= watch->call.number < 0 && watch->call.number != number;
    watch->result = registers_result(&now);
}

static void kill_by_filter(struct thread *thread, bool with_process)
{
    thread->watch->due = 0;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &thread->registers))
        return;
    thread->state = thread->watch->stop == HOST_AT_ENTRY ? THREAD_STOPPED : THREAD_BORROWED;
    thread_kill_by_seccomp(thread, with_process);
}

/* Returns whether the thread is to go no further. */
static bool filter(struct thread *thread, bool after_trace)
{
    struct watch *watch = thread->watch;
    /* Even a tracer that has gone since may have changed the call. */
    if (watch->was_trapped_at_entry)
        read_changed_call(thread);
    watch->due |= DUE(ACTION_EXIT_TRAP);
    if (watch->skipped || !(watch->reasons & WATCH_FILTER))
        return false;
    struct seccomp_data data = describe_call(&watch->call, watch->arch);
    long result = 0;
    enum filter_verdict verdict = watch_callbacks->filter(thread, &data, after_trace, &result);
    if (verdict == FILTER_RUN || (verdict == FILTER_TRACE && after_trace))
        return false;
    if (verdict == FILTER_KILL_THREAD || verdict == FILTER_KILL_PROCESS) {
        kill_by_filter(thread, verdict == FILTER_KILL_PROCESS);
        return true;
    }
    if (verdict == FILTER_TRACE && trap(thread, TRAP_SECCOMP, result)) {
        watch->was_trapped_at_entry = true;
        watch->due |= DUE(ACTION_FILTER_AGAIN);
        return true;
    }
    watch->skipped = true;
    watch->result = verdict == FILTER_TRACE ? -ENOSYS : result;
    return false;
}

static bool is_about_to_run(const struct watch *watch, long number)
{
    return watch->call.number == number && watch->arch == MACHINE_AUDIT_ARCH && !watch->skipped;
}

/* Sets the call's number for the host's filter: the one that was judged, whatever a tracer has set since. */
static void launch(struct thread *thread)
{
    struct watch *watch = thread->watch;
    bool at_entry = watch->stop == HOST_AT_ENTRY, was_trapped = watch->was_trapped_at_entry;
    watch->was_trapped_at_entry = false;
    watch->diverted =
        at_entry && watch->reasons & (WATCH_TRACER | WATCH_CHILD_STATUS) && is_about_to_run(watch, SYS_wait4);
    registers now;
    if (!(was_trapped || watch->skipped || watch->diverted) ||
        !thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    registers_set_number(&now, watch->skipped ? -1 : watch->diverted ? SYS_waitid : watch->call.number);
    /* watch_leave_call_stop() has taken it past the entry. */
    if (!at_entry && !watch->skipped)
        registers_repeat(&now, &watch->call);
    if (!at_entry)
        watch->due |= DUE(ACTION_SETTLE);
    thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
}

static bool trap_at_entry(struct thread *thread, enum trap kind, long value)
{
    bool trapped = trap(thread, kind, value);
    thread->watch->was_trapped_at_entry |= trapped;
    return trapped;
}

static bool trap_at_return(struct thread *thread)
{
    registers now;
    if (!thread->watch->stepping)
        return trap(thread, TRAP_CALL_EXIT, 0);
    return thread_ptrace(thread, PTRACE_GETREGS, 0, &now) &&
           trap(thread, TRAP_STEP, (long)registers_instruction(&now));
}

bool watch_has_event(const struct thread *thread)
{
    return thread->watch->trap_requested || thread->watch->group_stop_reported != thread->in_group_stop;
}

static bool trap_at_event(struct thread *thread)
{
    struct watch *watch = thread->watch;
    if (!watch_has_event(thread))
        return false;
    watch->group_stop_reported = thread->in_group_stop;
    watch->trap_requested = false;
    return trap(thread, thread->in_group_stop ? TRAP_GROUP_STOP : TRAP_INTERRUPT, watch->event_signal);
}

static void deliver(struct thread *thread)
{
    struct watch *watch = thread->watch;
    int signal = watch->info.si_signo;
    if (!signal)
        return;
    if (watch->stop != HOST_AT_SIGNAL) {
        watch_raise(thread, &watch->info, true);
        return;
    }
    watch->signal = tracer_prepare_delivery(thread, &watch->info, true);
    /* A tracer can let a thread run in a stopped process. It then has the next stop signal stop it anew. */
    if (signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU)
        watch->group_stop_reported = false;
}

/* Returns whether the thread is to go no further. */
static bool run_action(struct thread *thread, enum watch_action action)
{
    struct watch *watch = thread->watch;
    switch (action) {
    case ACTION_SETTLE:
        settle(thread);
        return false;
    case ACTION_ENTRY_TRAP:
        return trap_at_entry(thread, TRAP_CALL_ENTRY, 0);
    case ACTION_FILTER:
    case ACTION_FILTER_AGAIN:
        return filter(thread, action == ACTION_FILTER_AGAIN);
    case ACTION_EXIT_TRAP:
        return (is_about_to_run(watch, SYS_exit) || is_about_to_run(watch, SYS_exit_group)) &&
               trap_at_entry(thread, TRAP_EXIT, W_EXITCODE((uint8_t)watch->call.arg[0], 0));
    case ACTION_LAUNCH:
        launch(thread);
        return false;
    case ACTION_CLONE_TRAP:
        return trap(thread, TRAP_CLONE, 0);
    case ACTION_EXEC_TRAP:
        return trap(thread, TRAP_EXEC, 0);
    case ACTION_VFORK_DONE_TRAP:
        return trap(thread, TRAP_VFORK_DONE, 0);
    case ACTION_RETURN_TRAP:
        return trap_at_return(thread);
    case ACTION_EVENT_TRAP:
        return trap_at_event(thread);
    case ACTION_SIGNAL_TRAP:
        return trap(thread, TRAP_SIGNAL, watch->info.si_signo);
    case ACTION_FATAL_TRAP:
        return watch->info.si_signo && watch->stop == HOST_AT_SIGNAL &&
               trap(thread, TRAP_FATAL_SIGNAL, watch->info.si_signo);
    case ACTION_DELIVER:
        deliver(thread);
        return false;
    }
    return false;
}

bool watch_run_actions(struct thread *thread)
{
    struct watch *watch = thread->watch;
    while (watch->due && thread->state != THREAD_LOST) {
        enum watch_action action = (enum watch_action)__builtin_ctz(watch->due);
        watch->due &= ~DUE(action);
        if (run_action(thread, action))
            return false;
    }
    return thread->state != THREAD_LOST;
}
