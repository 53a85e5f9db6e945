/*
 * Watched threads: those whose every system call stops in the sentry, the host's own calls included. Linux's
 * counterparts are syscall_trace_enter() and syscall_exit_work().
 *
 * A watched thread runs under PTRACE_SYSCALL and has no fast path. Watching only looks at a call, changes it
 * or skips it: whatever is then in the registers goes to the host's filter, and arrives as any call does.
 *
 * What csbx adds is left out: the stub's loading of a program, injected calls, the sleep of a parked call,
 * and the restart of a call that no signal has interrupted. So a thread that a guest traces has the stops
 * that Linux would give it. They are called traps here, to tell them from the host's ptrace stops. A trapped
 * thread is kept at some stop of the host's, and one such stop can serve for several traps in a row.
 */
#pragma once

#include <linux/seccomp.h>

#include "sentry/platform/thread.h"

enum watch_reason {
    WATCH_FILTER = 1, /* it has a seccomp filter of its own; children inherit this */
    WATCH_TRACED = 2, /* a guest traces it */
    /* Either of these makes its wait4 arrive at the sentry. New threads of its process inherit them. */
    WATCH_TRACER = 4,
    WATCH_CHILD_STATUS = 8, /* the host's wait status for one of its children needs correcting */
};

enum filter_verdict {
    FILTER_RUN,
    FILTER_SKIP,
    FILTER_TRACE,
    FILTER_KILL_THREAD,
    FILTER_KILL_PROCESS,
};

/* The comments give each trap's `value`. */
enum trap {
    TRAP_CALL_ENTRY,
    TRAP_CALL_EXIT,
    TRAP_SECCOMP, /* SECCOMP_RET_DATA */
    TRAP_CLONE,
    TRAP_VFORK_DONE,
    TRAP_EXEC,
    TRAP_EXIT,         /* the wait status */
    TRAP_FATAL_SIGNAL, /* a signal that is about to be delivered, and so may be fatal */
    TRAP_STEP,         /* a single step has ended with a call: the next instruction's address */
    TRAP_SIGNAL,       /* the signal */
    TRAP_GROUP_STOP,   /* the signal */
    TRAP_INTERRUPT,    /* after thread_request_trap(), or at the end of a group stop */
};

struct watch_callbacks {
    /*
     * Runs the thread's own filters, before `thread->call` is set. `*result` is the result for FILTER_SKIP
     * and the tracer's message for FILTER_TRACE. `after_trace` is set when it is asked again after that trap.
     */
    enum filter_verdict (*filter)(struct thread *thread, const struct seccomp_data *data, bool after_trace,
                                  long *result);
    /* Returns whether the thread is to stay there, until thread_untrap(). TRAP_SIGNAL has an `info`. */
    bool (*trapped)(struct thread *thread, enum trap trap, long value, const siginfo_t *info);
    /* A traced thread has made a child, which has not run yet. */
    void (*traced_clone)(struct thread *parent, struct thread *child);
};

void watch_install(const struct watch_callbacks *callbacks);

/* For a thread in any state: it runs no more of the guest's code unwatched. Returns 0 or -ENOMEM. */
int thread_watch(struct thread *thread, enum watch_reason reason);
void thread_unwatch(struct thread *thread, enum watch_reason reason);

/* Whether the thread may still be in a call of the host's that it began before thread_watch(). */
bool thread_may_be_in_unwatched_call(const struct thread *thread);

/* The rest is for traced threads. */

bool thread_is_trapped(const struct thread *thread);
/* Asks for TRAP_INTERRUPT, unless another trap comes first. A parked call has to be interrupted as well. */
void thread_request_trap(struct thread *thread);
bool thread_has_trap_request(const struct thread *thread);

enum untrap_flags {
    UNTRAP_STEP = 1,      /* for one instruction */
    UNTRAP_SKIP_CALL = 2, /* at TRAP_CALL_ENTRY */
    UNTRAP_LISTEN = 4,    /* at TRAP_GROUP_STOP or TRAP_INTERRUPT: it stays stopped until the next of these */
};

/*
 * Lets a trapped thread go on. After TRAP_SIGNAL and TRAP_STEP it takes `signal`, unless that is NULL, with
 * no further TRAP_SIGNAL.
 */
void thread_untrap(struct thread *thread, unsigned flags, const siginfo_t *signal);
/* Sends the thread a signal whose siginfo the host would not accept from the sentry. */
void thread_raise(struct thread *thread, const siginfo_t *info);
/* The AUDIT_ARCH_ value and the call of a trapped thread, as its registers now have it. */
struct seccomp_data thread_trapped_call(struct thread *thread);
