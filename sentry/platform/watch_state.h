/*
 * What the platform keeps for a watched thread (watch.h), and where the rest of the platform hands over to
 * it. watch.c follows the host's stops, and watch_actions.c does what is due at them.
 */
#pragma once

#include "sentry/platform/internal.h"
#include "sentry/platform/watch.h"

/* The host's stop at which the thread is, or last was. From HOST_AFTER_CALL on it is between instructions. */
enum host_stop {
    HOST_AT_ENTRY,
    HOST_IN_CALL, /* a seccomp, clone or exec event */
    HOST_AFTER_CALL,
    HOST_AT_EVENT,
    HOST_AT_SIGNAL,
};

/* The call as the guest knows it, which can span several of the host's. */
enum call_phase {
    PHASE_NONE,
    PHASE_RUNNING,
    PHASE_RESTARTING, /* interrupted, and nobody has been told */
};

/* What can be due at a stop, in the order in which it is done. */
enum watch_action {
    ACTION_SETTLE,
    ACTION_ENTRY_TRAP,
    ACTION_FILTER,
    ACTION_FILTER_AGAIN,
    ACTION_EXIT_TRAP,
    ACTION_LAUNCH,
    ACTION_CLONE_TRAP,
    ACTION_EXEC_TRAP,
    ACTION_VFORK_DONE_TRAP,
    ACTION_RETURN_TRAP,
    ACTION_EVENT_TRAP,
    ACTION_SIGNAL_TRAP,
    ACTION_FATAL_TRAP,
    ACTION_DELIVER,
};
#define DUE(action) (1U << (action))

/* A signal that the sentry has sent with tgkill, and the siginfo that it stands for. */
struct raised_signal {
    siginfo_t info; /* `si_signo` is 0 if there is none */
    bool untrapped; /* the tracer has seen it already */
};

struct watch {
    unsigned reasons;
    enum host_stop stop;
    unsigned due;
    bool trapped;
    enum trap trap;
    bool unsettled; /* it has to stop between instructions before it runs any: see ACTION_SETTLE */
    bool lent;      /* to thread_use_held() */

    enum call_phase phase;
    struct call call;
    uint32_t arch;
    bool was_trapped_at_entry, skipped;
    bool diverted; /* its wait4 passes the host's filter as a waitid, which stops */
    long result;   /* of a skipped call, or the restart code of an interrupted one */

    bool stepping;
    bool calls_emulated; /* it runs under PTRACE_SYSEMU_SINGLESTEP */
    bool steps_call;     /* the instruction to step is a call, which runs under PTRACE_SYSCALL */

    siginfo_t info; /* of the signal that it is stopped for */
    int signal;     /* to resume it with */
    struct raised_signal raised_stop, raised_other;
    bool must_resend_stop;

    int event_signal; /* of its latest PTRACE_EVENT_STOP */
    bool event_postponed, group_stop_reported, trap_requested, listening;

    guest_address program_entry, program_stack; /* from the end of a load until it has settled */
    uint64_t mask_before_load;
    bool load_masked;
};

extern const struct watch_callbacks *watch_callbacks;

static inline bool thread_is_traced(const struct thread *thread)
{
    return thread->watched && thread->watch->reasons & WATCH_TRACED;
}

/* watch.c. All but the first two need `thread->watched`. */
void watch_release(struct thread *thread);
/* Returns false without memory. */
bool watch_inherit(struct thread *child, struct thread *parent, bool same_process);
/* Sees each stop first, even one at which the thread is then held. */
void watch_note_stop(struct thread *thread, int status);
void watch_note_exec(struct thread *thread);
/* These take the place of the usual handling: of a SYSCALL_STOP, and of a traced thread's other stops. */
void watch_take_call_stop(struct thread *thread);
void watch_take_event_stop(struct thread *thread, int signal);
void watch_take_signal(struct thread *thread, siginfo_t *info);
/* At a traced thread's stop for SIGSTOP in code of csbx's: has it sent again once that is over. */
void watch_defer_stop(struct thread *thread);
/* thread_resume(), after whatever is due. That may leave the thread trapped. */
bool watch_resume(struct thread *thread, enum __ptrace_request request, int signal);
/* Brings a trapped thread to a stop at which calls can be injected. */
void watch_leave_call_stop(struct thread *thread);
void watch_raise(struct thread *thread, const siginfo_t *info, bool untrapped);

/* watch_actions.c */
/* Does what is due. Returns false if that has left the thread trapped, or has ended it. */
bool watch_run_actions(struct thread *thread);
/* Is there a group stop, its end or an interrupt for the tracer to learn of? */
bool watch_has_event(const struct thread *thread);
/* The call in these registers, as if no site were rewritten. */
struct call watch_call_in(struct thread *thread, const registers *now);
