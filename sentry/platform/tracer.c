/* What each ptrace event means. Unless a thread is watched, only the calls that the filter picks stop it. */
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arch/cpu.h"
#include "sentry/arch/cycles.h"
#include "sentry/arch/registers.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/watch_state.h"

static struct list held_threads = LIST_INIT(held_threads);

static void resume(struct thread *thread, int signal)
{
    thread_resume(thread, thread->state == THREAD_REDIRECTED ? PTRACE_SYSCALL : PTRACE_CONT, signal);
}

static bool read_call(struct thread *thread, struct call *call)
{
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &thread->registers))
        return false;
    *call = registers_call(&thread->registers);
    fast_stopped(thread, call);
    return true;
}

/* Puts the guest's own call back into the registers, in place of the one that the host ran for it. */
static void restore_call(struct thread *thread, const struct call *own)
{
    registers now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    registers_set_call(&now, own);
    thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
}

void tracer_end_redirected_call(struct thread *thread)
{
    registers now;
    if (thread->rewritten)
        restore_call(thread, &thread->call);
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    thread->state = THREAD_RUNNING;
    thread_set_cloning(thread, false);
    long result = platform.callbacks->returned(thread, registers_result(&now));
    if (result != registers_result(&now))
        thread_set_result(thread, result);
}

static void on_call_stop(struct thread *thread)
{
    if (thread->watched && !thread->loading) {
        watch_take_call_stop(thread);
        return;
    }
    tracer_end_redirected_call(thread);
    resume(thread, 0);
}

static void leave_stub_wait(struct thread *thread)
{
    long result = platform.callbacks->woken(thread);
    if (thread->state != THREAD_POLLED)
        return;
    if (is_restart_code(result)) {
        fast_request_notification(thread);
    } else {
        fast_answer(thread, result);
        thread->state = THREAD_RUNNING;
    }
}

static void end_sleep(struct thread *thread)
{
    long result = platform.callbacks->woken(thread);
    if (!is_restart_code(result))
        fast_answer(thread, result);
    thread_set_result(thread, result);
}

void tracer_leave_sleep(struct thread *thread)
{
    if (fast_is_waiting(thread))
        leave_stub_wait(thread);
    else if (thread->state == THREAD_SLEEPING)
        end_sleep(thread);
    else if (thread->state == THREAD_WAKING)
        thread_set_result(thread, thread->result);
}

/* A signal arrived while the notification was still waiting to be received: the call has not begun. */
static bool is_unreceived(const registers *now)
{
    return registers_result(now) == RESTART_IF_ALLOWED && platform.options.notify &&
           syscall_may_notify(registers_call(now).number);
}

static bool is_in_interrupted_call(const struct thread *thread, const registers *now)
{
    struct call call = registers_call(now);
    return thread->state == THREAD_INTERRUPTED && !memcmp(&call, &thread->call, sizeof(call)) &&
           is_restart_code(registers_result(now));
}

void tracer_settle_call(struct thread *thread, int signal)
{
    registers now = {0};
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    /* On its way back into an interrupted call it is still in it, or a handler would lose the progress. */
    registers found = now, entered = now;
    registers_enter_call(&entered, RESTART_ALWAYS);
    if (signal && is_in_interrupted_call(thread, &entered))
        now = entered;
    long result = registers_result(&now);
    if (is_in_interrupted_call(thread, &now)) {
        if (signal && platform.callbacks->interrupted(thread, signal, &result))
            thread->state = THREAD_RUNNING;
    } else if (is_unreceived(&now)) {
        result = RESTART_ALWAYS;
    }
    registers_set_result(&now, result);
    if (memcmp(&now, &found, sizeof(now)) != 0)
        thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
}

/*
 * Passes to the kernel a call that the filter has refused with SIGSYS, and that rules or the audit must see
 * (`watched`). A guest can forge the signal, but only the registers count, and a refused call has no handler.
 * Through its slot a guest can also pass for interrupted while it runs.
 */
static bool take_refusal(struct thread *thread, const siginfo_t *info)
{
    struct call call;
    if (info->si_signo != SIGSYS || info->si_code <= 0 || info->si_errno != FILTER_REFUSAL_MARK ||
        (thread->state != THREAD_RUNNING && thread->state != THREAD_INTERRUPTED) || !read_call(thread, &call))
        return false;
    const struct call_policy *policy = syscall_policy(call.number);
    if (!policy || policy->class != CALL_REFUSED || !policy->watched)
        return false;
    thread_enter_call(thread, &call, THREAD_BORROWED);
    return true;
}

int tracer_prepare_delivery(struct thread *thread, siginfo_t *info, bool edited)
{
    const siginfo_t before = *info;
    int signal = platform.callbacks->signalled(thread, info) ? info->si_signo : 0;
    if (signal && (edited || info->si_code != before.si_code))
        thread_ptrace(thread, PTRACE_SETSIGINFO, 0, info);
    tracer_settle_call(thread, signal);
    return signal;
}

static void on_signal(struct thread *thread, int signal)
{
    siginfo_t info;
    tracer_leave_sleep(thread);
    /* A call that is being served from a slot cannot be interrupted, so the signal waits for its end. */
    if (thread->state == THREAD_POLLED) {
        thread->postponed_signal = signal;
        return;
    }
    if (!thread_ptrace(thread, PTRACE_GETSIGINFO, 0, &info) || take_refusal(thread, &info))
        return;
    if (fast_unwind(thread, &info)) {
        tracer_settle_call(thread, 0);
        resume(thread, 0);
    } else if (thread_is_traced(thread)) {
        watch_take_signal(thread, &info);
    } else {
        const siginfo_t host = info;
        platform.callbacks->describe_signal(thread, &info);
        bool edited =
            info.si_code != host.si_code || info.si_pid != host.si_pid || info.si_uid != host.si_uid;
        resume(thread, tracer_prepare_delivery(thread, &info, edited));
    }
}

/* A group stop or its end, a thread's first stop, or the sentry's own interrupt. */
static void on_event_stop(struct thread *thread, int signal)
{
    bool was_stopped = thread->in_group_stop;
    tracer_leave_sleep(thread);
    /* A newly watched thread can be taken out of the stub only once its call is over. */
    if (thread->watched && thread->state == THREAD_POLLED) {
        thread->postponed_signal = signal;
        thread->watch->event_postponed = true;
        return;
    }
    thread->in_group_stop = signal != SIGTRAP;
    if (thread_is_traced(thread))
        watch_take_event_stop(thread, signal);
    else if (thread->in_group_stop)
        thread_ptrace(thread, PTRACE_LISTEN, 0, NULL);
    else
        resume(thread, 0);
    if (thread->in_group_stop || was_stopped)
        platform.callbacks->job_changed(thread, thread->in_group_stop);
}

void tracer_resume_postponed(struct thread *thread)
{
    int signal = thread->postponed_signal;
    if (!signal)
        return;
    thread->postponed_signal = 0;
    bool is_event = thread->watched && thread->watch->event_postponed;
    if (thread->watched) {
        thread->watch->event_postponed = false;
        thread->watch->stop = is_event ? HOST_AT_EVENT : HOST_AT_SIGNAL;
    }
    if (is_event)
        on_event_stop(thread, signal);
    else
        on_signal(thread, signal);
}

static void adopt_child(struct thread *parent, pid_t host_tid)
{
    /* At a ptrace event the siginfo has the thread's tid as it sees it itself. */
    siginfo_t info;
    int status = events_await_stop(host_tid);
    if (status < 0 || !trace_or_kill(PTRACE_GETSIGINFO, host_tid, 0, &info))
        return;
    struct thread *child = platform.callbacks->cloned(parent, info.si_pid, host_tid);
    if (!child) {
        thread_kill_for(host_tid, "the sentry has no memory left for it", 0);
        return;
    }
    uint64_t flags = parent->call.number == SYS_clone ? parent->call.arg[0] : 0;
    thread_register(child, host_tid, flags & CLONE_THREAD ? parent->host_pid : host_tid);
    child->scratch = parent->scratch;
    child->stub_start = parent->stub_start;
    child->stub = parent->stub;
    if (flags & CLONE_VFORK || parent->call.number == SYS_vfork) {
        child->vfork_parent = parent->host_tid;
        parent->vfork_child = host_tid;
    }
    placement_inherit(child, parent);
    fd_injection_inherit(child, parent, flags & CLONE_FILES);
    fast_inherit(child, parent, flags & CLONE_VM || parent->call.number == SYS_vfork);
    if (!(flags & CLONE_THREAD))
        scheduling_hints_forked(parent, child);
    if (parent->rewritten)
        restore_call(child, &parent->call);
    if (watch_inherit(child, parent, flags & CLONE_THREAD))
        on_event_stop(child, WSTOPSIG(status));
    else
        thread_kill_for(host_tid, "the sentry has no memory left for it", 0);
}

static void on_clone(struct thread *parent)
{
    unsigned long host_tid;
    if (thread_ptrace(parent, PTRACE_GETEVENTMSG, 0, &host_tid))
        adopt_child(parent, (pid_t)host_tid);
    thread_set_cloning(parent, false);
    resume(parent, 0);
}

static void end_thread(struct thread *thread, int status)
{
    thread->state = THREAD_LOST;
    thread_set_cloning(thread, false);
    thread_unregister(thread);
    fd_injection_release(thread);
    fast_release(thread);
    watch_release(thread);
    platform.callbacks->exited(thread, status);
}

/*
 * The thread that has taken over this leader's tid in an exec, or NULL. Its own tid is never reported again.
 */
static struct thread *find_execing_thread(const struct thread *leader)
{
    struct thread *execing = thread_find(leader->exec_tid);
    return execing && execing != leader && execing->host_pid == leader->host_tid ? execing : NULL;
}

/* A leader's exit is reported after all its threads'. One that is left was killed before its exec's event. */
static void on_exit_event(struct thread *thread, int status)
{
    struct thread *execing = find_execing_thread(thread);
    end_thread(thread, status);
    if (execing)
        end_thread(execing, status);
}

/* The event comes under the leader's tid, whichever thread called exec. */
static void on_exec(struct thread *leader)
{
    pid_t tid = leader->host_tid;
    struct thread *thread = find_execing_thread(leader) ?: leader;
    if (thread != leader) {
        end_thread(leader, 0);
        thread_renumber(thread, tid);
    }
    list_remove(&thread->held_link);
    fast_release(thread);
    thread->vfork_parent = 0;
    thread->state = thread->idle ? THREAD_STOPPED : THREAD_RUNNING;
    if (thread->idle)
        return;

    registers now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    thread->loading = true;
    if (thread->watched)
        watch_note_exec(thread);
    thread->stub_start = registers_instruction(&now);
    thread->scratch = registers_stack(&now) - THREAD_SCRATCH_BYTES;
    registers_set_stack(&now, platform.callbacks->execed(thread, registers_stack(&now), thread->scratch));
    fd_injection_reset(thread);
    if (thread_ptrace(thread, PTRACE_SETREGS, 0, &now))
        resume(thread, 0);
}

/*
 * During a hold, keeps the thread at an interrupt or seccomp stop. Every other stop is handled as usual, and
 * leads to one of these two before any guest code runs.
 */
static bool hold_at_stop(struct thread *thread, int status)
{
    if (!platform.holding || (status >> 16 != PTRACE_EVENT_STOP && status >> 16 != PTRACE_EVENT_SECCOMP))
        return false;
    thread->held_status = status;
    list_remove(&thread->held_link);
    list_append(&held_threads, &thread->held_link);
    return true;
}

/* Where notifications are in use, the fast path leaves alone the few calls that stop. */
static void on_seccomp_stop(struct thread *thread)
{
    registers now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    struct call call = registers_call(&now);
    if (thread_restarts_sleep(thread, call.number)) {
        /* This stop has used up the interrupt that was to wake it. */
        if (thread->state == THREAD_WAKING)
            thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL);
        resume(thread, 0);
        return;
    }
    thread->registers = now;
    if (platform.options.notify)
        fast_stopped(thread, &call);
    else if (fast_take_call(thread, &call, THREAD_STOPPED))
        return;
    thread_enter_call(thread, &call, THREAD_STOPPED);
}

void tracer_handle_event(pid_t host_tid, int status)
{
    struct thread *thread = thread_find(host_tid);
    int event = status >> 16, signal = WSTOPSIG(status);
    if (thread && thread->watched && WIFSTOPPED(status))
        watch_note_stop(thread, status);
    if (thread && hold_at_stop(thread, status))
        return;
    /* The spawner is left stopped, so this is its end. */
    if (host_tid == platform.spawner)
        platform.spawner = 0;
    else if (!thread)
        events_hold_unclaimed(host_tid, status);
    else if (!WIFSTOPPED(status))
        on_exit_event(thread, status);
    else if (event == PTRACE_EVENT_EXEC)
        on_exec(thread);
    else if (event == PTRACE_EVENT_STOP)
        on_event_stop(thread, signal);
    else if (event && event != PTRACE_EVENT_SECCOMP)
        on_clone(thread);
    else if (signal == SYSCALL_STOP)
        on_call_stop(thread);
    else if (!event)
        on_signal(thread, signal);
    else
        on_seccomp_stop(thread);
}

int platform_init(const struct platform_options *options, const struct platform_callbacks *callbacks,
                  const int injection_sockets[2])
{
    platform.options = *options;
    platform.callbacks = callbacks;
    if (options->strict || options->report_results || !cpu_has_fast_path())
        platform.options.fast_path = FAST_PATH_OFF;
    cycles_calibrate();
    placement_init();
    notify_listen(true);
    int err = fd_injection_init(injection_sockets);
    return err ? err : events_start();
}

void platform_hold(void)
{
    platform.holding = true;
    notify_listen(false);
}

void platform_release(void)
{
    platform.holding = false;
    notify_listen(true);
    /* A held call can begin the next hold. */
    for (struct thread *thread;
         !platform.holding && (thread = list_first(&held_threads, struct thread, held_link));) {
        list_remove(&thread->held_link);
        tracer_handle_event(thread->host_tid, thread->held_status);
    }
}
