/* The host's stops of a watched thread, and how it is resumed from them. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/held.h"
#include "sentry/platform/watch_state.h"

const struct watch_callbacks *watch_callbacks;

void watch_install(const struct watch_callbacks *callbacks)
{
    watch_callbacks = callbacks;
}

static bool begin(struct thread *thread, unsigned reasons)
{
    if (!thread->watch && !(thread->watch = memory_alloc(sizeof(*thread->watch))))
        return false;
    if (!thread->watched)
        *thread->watch = (struct watch){.stop = thread_is_stopped(thread) ? HOST_IN_CALL : HOST_AFTER_CALL};
    thread->watched = thread->watch->unsettled = true;
    thread->watch->reasons |= reasons;
    return true;
}

/* The same as PTRACE_INTERRUPT, for a thread that may be dying unnoticed. */
static void interrupt(struct thread *thread)
{
    if (thread->state != THREAD_LOST)
        ptrace(PTRACE_INTERRUPT, thread->host_tid, 0, NULL);
}

int thread_watch(struct thread *thread, enum watch_reason reason)
{
    if (thread->idle || (thread->watched && thread->watch->reasons & reason))
        return 0;
    if (!begin(thread, reason))
        return -ENOMEM;
    interrupt(thread);
    return 0;
}

bool thread_may_be_in_unwatched_call(const struct thread *thread)
{
    return thread->watched && thread->watch->unsettled && thread->state == THREAD_RUNNING &&
           !thread_waits_for_vfork(thread);
}

/* The thread stays `watched` until it is next resumed outside a call. */
void thread_unwatch(struct thread *thread, enum watch_reason reason)
{
    struct watch *watch = thread->watch;
    if (!thread->watched)
        return;
    watch->reasons &= ~reason;
    if (reason != WATCH_TRACED)
        return;
    /* Without a tracer, it is stopped exactly if its process is. */
    if (thread->in_group_stop || watch->listening)
        interrupt(thread);
    watch->stepping = watch->listening = watch->trap_requested = watch->group_stop_reported = false;
}

void watch_release(struct thread *thread)
{
    memory_free(thread->watch);
    thread->watch = NULL;
    thread->watched = false;
}

bool watch_inherit(struct thread *child, struct thread *parent, bool same_process)
{
    if (!parent->watched)
        return true;
    unsigned reasons = parent->watch->reasons & (same_process ? ~WATCH_TRACED : WATCH_FILTER);
    if (reasons && !begin(child, reasons))
        return false;
    if (thread_is_traced(parent)) {
        watch_callbacks->traced_clone(parent, child);
        parent->watch->due |= DUE(ACTION_CLONE_TRAP);
    }
    if (child->watched)
        child->watch->stop = HOST_AT_EVENT;
    return true;
}

static void set_call_number(struct thread *thread, long number)
{
    registers now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    registers_set_number(&now, number);
    thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
}

void watch_note_stop(struct thread *thread, int status)
{
    struct watch *watch = thread->watch;
    int event = status >> 16;
    if (event)
        watch->stop = event == PTRACE_EVENT_STOP ? HOST_AT_EVENT : HOST_IN_CALL;
    else
        watch->stop = WSTOPSIG(status) == SYSCALL_STOP ? HOST_AFTER_CALL : HOST_AT_SIGNAL;
    if (watch->diverted && event == PTRACE_EVENT_SECCOMP)
        set_call_number(thread, SYS_wait4);
    watch->diverted = false;
}

/* A tracer must not find the thread in the stub, so signals wait until the program is loaded. */
void watch_note_exec(struct thread *thread)
{
    struct watch *watch = thread->watch;
    uint64_t all = UINT64_MAX;
    watch->stop = HOST_IN_CALL;
    watch->load_masked = thread_is_traced(thread) &&
                         thread_ptrace(thread, PTRACE_GETSIGMASK, sizeof(all), &watch->mask_before_load) &&
                         thread_ptrace(thread, PTRACE_SETSIGMASK, sizeof(all), &all);
}

void thread_note_loaded(struct thread *thread, guest_address entry, guest_address stack)
{
    thread->loading = false;
    if (!thread->watched)
        return;
    thread->watch->program_entry = entry;
    thread->watch->program_stack = stack;
    thread->watch->unsettled = true;
    interrupt(thread);
}

static bool is_restart_of(const struct call *call, const struct call *interrupted)
{
    return !memcmp(call, interrupted, sizeof(*call)) ||
           (call->number == SYS_restart_syscall && call->next_instruction == interrupted->next_instruction);
}

static void enter_call(struct thread *thread, const struct __ptrace_syscall_info *info)
{
    struct watch *watch = thread->watch;
    struct call call = {.number = (int)info->entry.nr, .next_instruction = info->instruction_pointer};
    memcpy(call.arg, info->entry.args, sizeof(call.arg));
    fast_stopped(thread, &call);
    if (watch->phase != PHASE_RESTARTING || info->arch != watch->arch ||
        !is_restart_of(&call, &watch->call)) {
        watch->due |= DUE(ACTION_ENTRY_TRAP) | DUE(ACTION_FILTER);
        watch->call = call;
        watch->arch = info->arch;
    }
    watch->due |= DUE(ACTION_LAUNCH);
    watch->phase = PHASE_RUNNING;
    watch->skipped = watch->steps_call = false;
}

/* The host skips the call that a single step has run into. The thread makes it again, to be watched. */
static void repeat_stepped_call(struct thread *thread)
{
    registers now;
    if (!thread_ptrace(thread, PTRACE_GETREGS, 0, &now))
        return;
    struct call call = registers_call(&now);
    registers_repeat(&now, &call);
    thread_ptrace(thread, PTRACE_SETREGS, 0, &now);
    thread->watch->steps_call = true;
}

void watch_take_call_stop(struct thread *thread)
{
    struct __ptrace_syscall_info info;
    if (thread->state == THREAD_LOST ||
        ptrace(PTRACE_GET_SYSCALL_INFO, thread->host_tid, sizeof(info), &info) < 0)
        return;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        thread->watch->stop = HOST_AT_ENTRY;
        if (thread->watch->calls_emulated)
            repeat_stepped_call(thread);
        else
            enter_call(thread, &info);
    } else if (thread->state == THREAD_REDIRECTED) {
        tracer_end_redirected_call(thread);
    } else {
        thread_set_cloning(thread, false);
        tracer_leave_sleep(thread);
    }
    thread_resume(thread, PTRACE_CONT, 0);
}

void watch_take_event_stop(struct thread *thread, int signal)
{
    thread->watch->event_signal = signal;
    if (!thread->loading && watch_has_event(thread))
        thread->watch->due |= DUE(ACTION_EVENT_TRAP);
    thread_resume(thread, PTRACE_CONT, 0);
}

static struct raised_signal *raised_for(struct watch *watch, int signal)
{
    return signal == SIGSTOP ? &watch->raised_stop : &watch->raised_other;
}

void watch_raise(struct thread *thread, const siginfo_t *info, bool untrapped)
{
    *raised_for(thread->watch, info->si_signo) = (struct raised_signal){*info, untrapped};
    if (thread->state != THREAD_LOST)
        tgkill(thread->host_pid, thread->host_tid, info->si_signo);
}

void thread_raise(struct thread *thread, const siginfo_t *info)
{
    watch_raise(thread, info, false);
}

/* Turns the host's siginfo into the guest's. Returns whether the tracer has seen the signal already. */
static bool describe(struct thread *thread, siginfo_t *info)
{
    struct raised_signal *raised = raised_for(thread->watch, info->si_signo), before = *raised;
    if (before.info.si_signo == info->si_signo)
        raised->info.si_signo = 0;
    if (before.info.si_signo != info->si_signo || info->si_code != SI_TKILL || info->si_pid) {
        platform.callbacks->describe_signal(thread, info);
        return false;
    }
    *info = before.info;
    return before.untrapped;
}

void watch_defer_stop(struct thread *thread)
{
    siginfo_t info;
    if (!thread_ptrace(thread, PTRACE_GETSIGINFO, 0, &info))
        return;
    bool untrapped = describe(thread, &info);
    thread->watch->raised_stop = (struct raised_signal){info, untrapped};
    thread->watch->must_resend_stop = true;
}

void watch_take_signal(struct thread *thread, siginfo_t *info)
{
    struct watch *watch = thread->watch;
    if (thread->loading && info->si_signo == SIGSTOP) {
        watch_defer_stop(thread);
    } else {
        bool untrapped = describe(thread, info) || thread->loading;
        watch->info = *info;
        watch->due |= DUE(ACTION_DELIVER) | (untrapped ? 0 : DUE(ACTION_SIGNAL_TRAP));
        watch->due |= thread->loading ? 0 : DUE(ACTION_FATAL_TRAP);
    }
    tracer_settle_call(thread, 0);
    thread_resume(thread, PTRACE_CONT, 0);
}

static enum __ptrace_request choose_request(const struct watch *watch)
{
    if (watch->listening)
        return PTRACE_LISTEN;
    /* A plain single step would run a call without its entry stop. */
    if (watch->stepping && watch->phase == PHASE_NONE && !watch->steps_call)
        return PTRACE_SYSEMU_SINGLESTEP;
    return PTRACE_SYSCALL;
}

/* `request` is what an unwatched thread would be resumed with. */
static bool resume_on_host(struct thread *thread, enum __ptrace_request request)
{
    struct watch *watch = thread->watch;
    int signal = watch->signal;
    watch->signal = 0;
    if (thread->loading)
        return thread_run(thread, request, signal);
    if (watch->must_resend_stop)
        watch_raise(thread, &watch->raised_stop.info, watch->raised_stop.untrapped);
    watch->must_resend_stop = false;
    /* Any stop uses up an interrupt. The host acts on a restart code only on its way to a signal or a stop.
     */
    if (watch->unsettled || watch->trap_requested || (platform.holding && request == PTRACE_CONT) ||
        (watch->phase == PHASE_RESTARTING && watch->stop == HOST_AFTER_CALL))
        interrupt(thread);
    thread->watched = watch->reasons || watch->unsettled || watch->phase == PHASE_RUNNING;
    if (thread->watched)
        request = choose_request(watch);
    watch->calls_emulated = request == PTRACE_SYSEMU_SINGLESTEP;
    return thread_run(thread, request, signal);
}

static bool proceed(struct thread *thread, enum __ptrace_request request)
{
    return watch_run_actions(thread) ? resume_on_host(thread, request) : thread->state != THREAD_LOST;
}

bool watch_resume(struct thread *thread, enum __ptrace_request request, int signal)
{
    struct watch *watch = thread->watch;
    if (watch->lent)
        return thread_run(thread, request, signal);
    watch->signal = signal;
    if (watch->stop >= HOST_AFTER_CALL && !thread->loading)
        watch->due |= DUE(ACTION_SETTLE);
    return proceed(thread, request);
}

bool thread_is_trapped(const struct thread *thread)
{
    return thread->watched && thread->watch->trapped && thread->state != THREAD_LOST;
}

void thread_request_trap(struct thread *thread)
{
    thread->watch->trap_requested = true;
    if (!thread->watch->trapped)
        interrupt(thread);
}

bool thread_has_trap_request(const struct thread *thread)
{
    return thread->watched && thread->watch->trap_requested;
}

void thread_untrap(struct thread *thread, unsigned flags, const siginfo_t *signal)
{
    struct watch *watch = thread->watch;
    watch->trapped = watch->steps_call = false;
    watch->stepping = flags & UNTRAP_STEP;
    watch->listening = flags & UNTRAP_LISTEN;
    if (watch->trap == TRAP_CALL_ENTRY)
        watch->skipped = flags & UNTRAP_SKIP_CALL;
    else if (watch->trap == TRAP_SIGNAL)
        watch->info = signal ? *signal : (siginfo_t){0};
    else if (watch->trap == TRAP_STEP && signal)
        watch_raise(thread, signal, true);
    proceed(thread, thread->state == THREAD_REDIRECTED ? PTRACE_SYSCALL : PTRACE_CONT);
}

void watch_leave_call_stop(struct thread *thread)
{
    struct watch *watch = thread->watch;
    registers own;
    bool at_entry = watch->stop == HOST_AT_ENTRY;
    if (watch->stop >= HOST_AFTER_CALL || !thread_ptrace(thread, PTRACE_GETREGS, 0, &own))
        return;
    if (at_entry)
        set_call_number(thread, -1);
    if (!thread_ptrace(thread, PTRACE_SYSCALL, 0, NULL) || inject_await_stop(thread) < 0)
        return;
    if (at_entry)
        thread_ptrace(thread, PTRACE_SETREGS, 0, &own);
    else
        watch->due |= DUE(ACTION_SETTLE);
    if (thread->state == THREAD_REDIRECTED)
        tracer_end_redirected_call(thread);
}
